"""A study's tables describe its pooled predictions, whatever its design."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as oracle

from analysis_helpers import (
    aggregate_directly,
    assign_folds,
    draw_cohort,
    draw_predictions,
    write_cross_validation,
    write_study,
)
from fundusflow.common.errors import UserError
from fundusflow.evaluation.study_tables import (
    SETTINGS_FILE,
    TABLES,
    recompute_tables,
    write_statistics,
)
from fundusflow.evaluation.table_files import read_statistics_table
from fundusflow.scoring.targets import TARGETS
from fundusflow.tables.csv_files import write_table


def draw_design(generator, patient_count):
    """Return each patient's fold in each repeat: a holdout, unequal sites or repeated folds."""
    kind = generator.integers(3)
    if kind == 0:
        return [
            np.where(np.arange(patient_count) < generator.integers(3, patient_count // 2), 0, -1)
        ]
    if kind == 1:
        site_count = generator.integers(2, 12)
        shares = generator.dirichlet(np.full(site_count, 0.3))
        return [np.append([0, 1], generator.choice(site_count, patient_count - 2, p=shares))]
    return [generator.permutation(patient_count) % 3 for _ in range(generator.integers(1, 3))]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(24))
def test_headline_metrics_equal_direct_values_and_lie_within_their_intervals(tmp_path, seed):
    generator = np.random.default_rng(seed)
    target, unit = ["referable", "grade"][seed % 2], ["image", "eye", "patient"][seed % 3]
    patient_count = generator.integers(10, 120)
    cohort = draw_cohort(generator, patient_count, generator.uniform(0.02, 0.9), target)
    design = draw_design(generator, patient_count)
    splits = assign_folds(cohort, [folds[cohort["number"]] for folds in design])
    predictions = draw_predictions(generator, splits, "m", generator.choice([0.01, 0.5, 3]), target)
    analysis = write_study(tmp_path, cohort, splits, predictions, target, analysis_unit=unit)

    rows = aggregate_directly(pd.read_csv(tmp_path / "predictions.csv"), cohort, unit)
    is_diseased = rows["truth"] >= TARGETS[target].first_referred
    auc_name = "auc" if target == "referable" else "referable_auc"
    expected = {
        "referral_sensitivity": rows["refer"][is_diseased].mean(),
        "referral_specificity": 1 - rows["refer"][~is_diseased].mean(),
        auc_name: oracle.roc_auc_score(is_diseased, rows["score"]),
    }
    if unit == "image" and rows["truth"].nunique() > 1:
        expected["accuracy"] = oracle.accuracy_score(rows["truth"], rows["predicted"])
        expected["qwk"] = oracle.cohen_kappa_score(
            rows["truth"], rows["predicted"], weights="quadratic", labels=range(5)
        )
    estimates = TABLES["estimates.csv"](analysis).set_index("metric")
    screening = TABLES["screening.csv"](analysis).iloc[0]
    for metric, value in expected.items():
        assert estimates["value"][metric] == pytest.approx(value, nan_ok=True), metric
        assert analysis.leaderboard[metric][0] == pytest.approx(value, nan_ok=True), metric
    for rate in ("sensitivity", "specificity"):
        interval = list(estimates.loc[f"referral_{rate}", ["value", "low", "high"]])
        columns = [rate, f"{rate}_low", f"{rate}_high"]
        assert list(screening[columns]) == pytest.approx(interval, nan_ok=True)
    for row in estimates.drop("calibration_error").dropna(subset="value").itertuples():
        lowest = -1 if row.Index == "qwk" else 0
        assert lowest <= row.low <= row.value <= row.high <= 1, row
        assert row.low < row.high, row


def test_one_large_site_outweighs_four_tiny_ones(tmp_path):
    generator = np.random.default_rng(0)
    cohort = draw_cohort(generator, 100)
    splits = assign_folds(cohort, [(cohort["number"] // 2).clip(upper=4)])
    predictions = draw_predictions(generator, splits, "m", noise=0.01)
    is_missed = (predictions["fold"] == 4) & (np.arange(len(predictions)) % 2 == 0)
    predictions.loc[is_missed, "refer"] = 0.0
    analysis = write_study(tmp_path, cohort, splits, predictions)
    summary = TABLES["fold_summary.csv"](analysis).set_index("metric")
    assert summary["mean"]["referral_sensitivity"] > 0.75
    assert 0.45 < analysis.leaderboard["referral_sensitivity"][0] < 0.6


def test_metric_that_most_folds_lack_is_ranked_pooled_and_never_averaged(tmp_path):
    generator = np.random.default_rng(0)
    cohort = draw_cohort(generator, 60)
    splits = assign_folds(cohort, [cohort["number"]])
    models = [draw_predictions(generator, splits, *model) for model in (("bad", 5), ("good", 0.3))]
    analysis = write_study(tmp_path, cohort, splits, pd.concat(models), ranking={"metric": "qwk"})
    summary = TABLES["fold_summary.csv"](analysis).set_index(["metric", "model"])
    assert summary["mean"]["qwk"].isna().all()
    assert summary["mean"]["accuracy"].notna().all()
    assert TABLES["clusters.csv"](analysis).empty
    assert analysis.leaderboard[["model", "cluster"]].to_numpy().tolist() == [
        ["good", 1],
        ["bad", 2],
    ]
    expected = oracle.cohen_kappa_score(models[1]["truth"], models[1]["predicted"])
    assert analysis.leaderboard["qwk"][0] == pytest.approx(expected)


def test_unit_whose_ids_are_missing_is_rejected(tmp_path):
    cohort = draw_cohort(np.random.default_rng(0), 12)
    cohort.loc[3, "patient"] = ""
    analysis, _ = write_cross_validation(tmp_path, cohort, analysis_unit="patient")
    with pytest.raises(UserError, match=r"analysis_unit: patient needs .* for 1 of \d+: i00003"):
        TABLES["leaderboard.csv"](analysis)


def test_external_and_held_out_sets_get_every_table_and_recompute_from_files(tmp_path):
    generator = np.random.default_rng(0)
    cohort = draw_cohort(generator, 120).assign(camera=lambda rows: rows["number"] % 2)
    cohort["reader"] = cohort["grade"]
    internal, external_cohort, held_out = (
        cohort[cohort["number"] // 40 == part] for part in range(3)
    )

    def predict(splits, models):
        return pd.concat(draw_predictions(generator, splits, model, 0.5) for model in models)

    external = predict(external_cohort.assign(fold=0, role="test"), "ab").assign(dataset="far")
    write_table(external, tmp_path / "external.csv")
    held_out_predictions = predict(held_out.assign(fold=0, role="test"), "b")
    write_table(held_out_predictions, tmp_path / "held_out_predictions.csv")
    write_table(held_out.drop(columns="number"), tmp_path / "held_out_cohort.csv")
    splits = assign_folds(internal, [internal["number"] % 2])
    images = pd.concat([internal, external_cohort.assign(role="external", patient="")])
    settings = {"reference": "a", "subgroups": ["camera"], "readers": ["reader"]}
    analysis = write_study(
        tmp_path, images, splits, predict(splits, "ab"), analysis_unit="patient", **settings
    )
    outputs = {name.partition(".")[0]: tmp_path / name for name in (*TABLES, SETTINGS_FILE)}
    write_statistics(analysis.inputs, analysis.settings, outputs)

    units = {"clinic": "patient", "held_out_test": "patient", "far": "image"}
    for name in ("estimates", "screening", "subgroups", "readers", "curves", "confusion"):
        rows = read_statistics_table(tmp_path / f"{name}.csv").drop_duplicates("dataset")
        assert dict(zip(rows["dataset"], rows["analysis_unit"], strict=True)) == units, name
    assert set(pd.read_csv(tmp_path / "comparisons.csv")["dataset"]) == {"clinic", "far"}
    for name, table in recompute_tables(tmp_path).items():
        write_table(table, tmp_path / "recomputed.csv")
        assert (tmp_path / "recomputed.csv").read_text() == (tmp_path / name).read_text(), name
