"""What a report says in words, for made-up predictions with a known outcome."""

import io
import re

import numpy as np
import pandas as pd
import pytest

from analysis_helpers import assign_folds, draw_cohort, draw_predictions, write_study
from fundusflow.config.study import Study
from fundusflow.evaluation.study_tables import SETTINGS_FILE, TABLES, write_statistics
from fundusflow.report import theme, verdicts
from fundusflow.report.comparison import build_reference_tests
from fundusflow.report.files import StudyFiles
from fundusflow.report.results import Results
from fundusflow.tables.csv_files import write_table


def build_cohort(patient_count, positive_count):
    """Every photograph of the first `positive_count` patients is referable."""
    cohort = draw_cohort(np.random.default_rng(0), patient_count)
    return cohort.assign(truth=1 * (cohort["number"] < positive_count))


def predict(cohort, splits, missed_patients=()):
    """Return a model that is right on all but the photographs of `missed_patients`."""
    is_missed = splits["image_id"].isin(cohort["image_id"][cohort["number"].isin(missed_patients)])
    apparent = splits.assign(truth=splits["truth"].mask(is_missed, 0))
    rows = draw_predictions(np.random.default_rng(0), apparent, "m", noise=0.01)
    return rows.assign(truth=splits["truth"][splits["role"] == "test"].to_numpy())


def build_results(directory, cohort, splits, predictions, unit="patient", **study_settings):
    analysis = write_study(directory, cohort, splits, predictions, analysis_unit=unit)
    outputs = {name.partition(".")[0]: directory / name for name in (*TABLES, SETTINGS_FILE)}
    write_statistics(analysis.inputs, analysis.settings, outputs)
    clearance = directory / "external_clearance.csv"
    files = StudyFiles.model_construct(
        statistics=list(outputs.values()),
        splits=directory / "splits.csv",
        external_clearance=clearance if clearance.is_file() else None,
    )
    study = Study(dataset="clinic", backbones=["pixels"], classifiers=["svm"], **study_settings)
    return Results(study, [], files)


def judge_cross_validation(directory, cohort, missed_patients=(), unit="patient"):
    splits = assign_folds(cohort, [cohort["group"].str[-1].astype(int) % 2])
    results = build_results(
        directory, cohort, splits, predict(cohort, splits, missed_patients), unit
    )
    [verdict] = verdicts.judge_own_set(results)
    return verdict.words


@pytest.mark.parametrize(
    ("positive_count", "missed_count", "expected"),
    [
        (60, 1, "It missed 1 of the 60 patients with referable DR. Per patient, it reaches"),
        (20, 1, "it is not shown to meet .* its intervals start at 75.1% and 91.2%"),
        (20, 4, "it falls short of .* with 80.0% and 100.0%"),
        (2, 0, "The sample is too small: the number of patients with referable DR is 2"),
    ],
)
def test_trial_endpoints_use_the_patient_level_lower_bound(
    tmp_path, positive_count, missed_count, expected
):
    cohort = build_cohort(positive_count + 40, positive_count)
    assert re.search(expected, judge_cross_validation(tmp_path, cohort, range(missed_count)))


def test_without_patient_ids_photographs_are_counted_and_no_trial_claim_is_made(tmp_path):
    cohort = build_cohort(120, 60).assign(patient="")
    words = judge_cross_validation(tmp_path, cohort, unit="image")
    assert f"It missed 0 of the {cohort['truth'].sum()} photographs" in words
    assert "cannot be compared" in words


def test_site_with_only_diseased_eyes_can_be_the_weakest(tmp_path):
    cohort = build_cohort(70, 30)
    fold_numbers = np.where(cohort["number"] < 10, 0, 1 + cohort["number"] % 2)
    splits = assign_folds(cohort, [fold_numbers])
    splits["test_value"] = splits["fold"].map({0: "hospital", 1: "north", 2: "south"})
    predictions = predict(cohort, splits, missed_patients=range(10))
    results = build_results(tmp_path, cohort, splits, predictions, split={"by": "site"})
    [verdict] = verdicts.judge_weakest_site(results)
    assert verdict.words.startswith(
        "On its weakest site, hospital (10 patients), it refers 0 (0 to 31) of 100 patients with"
    )
    assert verdict.style == "poor"


def test_every_external_set_gets_a_verdict_and_its_missed_count(tmp_path):
    internal_cohort = build_cohort(40, 20)
    outcomes = {"good": (30, 1), "middling": (30, 6), "poor": (30, 20), "inconclusive": (3, 0)}
    cohorts, predictions = [internal_cohort], []
    for name, (positive_count, missed_count) in outcomes.items():
        images = build_cohort(positive_count + 30, positive_count)
        images = images.assign(image_id=name + images["image_id"], role="external")
        rows = predict(images, images.assign(fold=0, role="test"), range(missed_count))
        cohorts.append(images)
        predictions.append(rows.assign(dataset=name))
    write_table(pd.concat(predictions), tmp_path / "external.csv")
    clearance = {"dataset": ["good"], "image_count": 99, "unfamiliar_count": 99, "cleared_count": 0}
    write_table(pd.DataFrame(clearance), tmp_path / "external_clearance.csv")
    splits = assign_folds(internal_cohort, [internal_cohort["number"] % 2])
    results = build_results(tmp_path, pd.concat(cohorts), splits, predict(internal_cohort, splits))
    words = {rows.name: verdicts.judge_other_set(results, rows).words for rows in results.sets[1:]}
    for name, (positive_count, missed_count) in outcomes.items():
        assert f"the result is {name}" in words[name]
        assert f"missed {missed_count} of the {positive_count} patients" in words[name]
        assert ("would clear nobody there" in words[name]) == (name == "good")


def test_report_states_which_differences_are_significant():
    table = pd.DataFrame({"model": list("abcd"), "difference": [0.1, -0.1, 0.1, 0.5]})
    table = table.assign(reference="r", metric="auc", low=0, high=0, p=[0.001, 0.002, 0.03, np.nan])
    table["p_adjusted"] = [0.003, 0.004, 0.06, np.nan]
    text, shown = build_reference_tests(table, alpha=0.05, name="comparisons")
    assert text.words.startswith("Better than r in AUC: a. Worse than r in AUC: b. No other")
    assert [row["Verdict"] for row in shown.rows] == [
        "Better",
        "Worse",
        "Not shown",
        "Not testable",
    ]


def test_pdfs_embed_truetype_fonts():
    axis = theme.create_axis(1)
    axis.set_title("ROC")
    pdf = io.BytesIO()
    theme.finish_figure({"roc": axis}, "").panels[0].save_pdf(pdf)
    assert b"/FontFile2" in pdf.getvalue()
    assert b"/Type3" not in pdf.getvalue()
