"""No model is ranked on images that its bundled backbone was trained on."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from analysis_helpers import assign_folds, draw_cohort, draw_predictions, write_study
from fundusflow.common.errors import UserError
from fundusflow.config.models import list_models
from fundusflow.config.study import Study
from fundusflow.evaluation.study_tables import (
    SETTINGS_FILE,
    TABLES,
    recompute_tables,
)
from fundusflow.evaluation.training_overlap import find_overlaps, read_excluded_image_ids
from fundusflow.tables.csv_files import write_table

OVERFITTED, HONEST = "lesions+svm", "resnet50+svm"
PATIENT_COUNT = 60


def write_overlapping_study(directory, seen_patient_count, models=(OVERFITTED, HONEST), **extra):
    """The overfitted model is perfect on the images that it has seen, and poor on the others."""
    generator = np.random.default_rng(0)
    cohort = draw_cohort(generator, PATIENT_COUNT)
    splits = assign_folds(cohort, [cohort["number"] % 3])
    seen = cohort.loc[cohort["number"] < seen_patient_count, ["image_id"]]
    write_table(seen.assign(backbone="lesions", match="photograph"), directory / "seen.csv")
    tested_ids = splits.loc[splits["role"] == "test", "image_id"]
    noise = {OVERFITTED: np.where(tested_ids.isin(seen["image_id"]), 0.01, 1.0), HONEST: 0.5}
    predictions = pd.concat(
        draw_predictions(generator, splits, name, noise[name]) for name in models
    )
    analysis = write_study(
        directory,
        cohort,
        splits,
        predictions,
        hybrids={name: tuple(name.split("+")) for name in models},
        bundled_backbones={OVERFITTED: ["lesions"]},
        **extra,
    )
    return analysis, predictions, set(seen["image_id"])


def test_all_models_are_scored_on_unseen_images_if_half_remain(tmp_path):
    analysis, predictions, seen_ids = write_overlapping_study(tmp_path, seen_patient_count=25)
    leaderboard = analysis.leaderboard.set_index("model")
    for model, rows in predictions[~predictions["image_id"].isin(seen_ids)].groupby("model"):
        expected = roc_auc_score(rows["truth"], rows["score"])
        assert leaderboard["auc"][model] == pytest.approx(expected)
    overlap = TABLES["training_overlap.csv"](analysis)
    assert overlap[["kind", "seen_count", "action"]].to_numpy().tolist() == [
        ["own", len(seen_ids), "images_excluded"]
    ]
    write_table(overlap, tmp_path / "overlap.csv")
    assert read_excluded_image_ids(tmp_path / "seen.csv", tmp_path / "overlap.csv") == seen_ids


def test_model_is_in_no_recomputed_table_if_most_images_are_seen(tmp_path):
    analysis, predictions, _ = write_overlapping_study(tmp_path, 50)
    (tmp_path / SETTINGS_FILE).write_text(analysis.settings.model_dump_json())
    tables = recompute_tables(tmp_path)
    overlap = tables.pop("training_overlap.csv")
    assert overlap[["action", "models"]].to_numpy().tolist() == [["models_excluded", OVERFITTED]]
    assert [name for name, table in tables.items() if OVERFITTED in table.to_csv()] == []
    rows = predictions[predictions["model"] == HONEST]
    expected = roc_auc_score(rows["truth"], rows["score"])
    assert list(tables["leaderboard.csv"]["auc"]) == [pytest.approx(expected)]


def test_study_without_any_rankable_model_is_rejected(tmp_path):
    analysis, _, _ = write_overlapping_study(tmp_path, 50, models=[OVERFITTED])
    with pytest.raises(UserError, match=r"No model can be ranked.*`lesions` was trained on"):
        TABLES["leaderboard.csv"](analysis)


def test_excluded_model_is_rejected_as_the_reference(tmp_path):
    analysis, _, _ = write_overlapping_study(tmp_path, 50, reference=OVERFITTED)
    with pytest.raises(UserError, match=r"reference: lesions\+svm cannot be compared"):
        TABLES["leaderboard.csv"](analysis)


def test_each_external_dataset_is_decided_separately(tmp_path):
    _, predictions, seen_ids = write_overlapping_study(tmp_path, seen_patient_count=20)
    is_seen = predictions["image_id"].isin(seen_ids)
    external = predictions.assign(fold=0, dataset=np.where(is_seen, "seen", "new"))
    write_table(external, tmp_path / "external.csv")
    analysis, _, _ = write_overlapping_study(tmp_path, seen_patient_count=20)
    models_by_set = {test.name: set(test.rows_by_model) for test in analysis.evaluation_sets}
    assert models_by_set == {
        "clinic": {OVERFITTED, HONEST},
        "new": {OVERFITTED, HONEST},
        "seen": {HONEST},
    }


@pytest.mark.parametrize(
    ("seen_ids", "expected_actions"),
    [
        ({"a": range(5), "b": []}, {"a": "images_excluded"}),
        ({"a": range(6), "b": []}, {"a": "models_excluded"}),
        ({"a": range(3), "b": range(2, 5)}, {"a": "images_excluded", "b": "images_excluded"}),
        ({"a": range(4), "b": range(4, 7)}, {"a": "models_excluded", "b": "images_excluded"}),
    ],
)
def test_backbones_together_exclude_at_most_half_of_ten_images(seen_ids, expected_actions):
    predictions = pd.DataFrame({"model": np.repeat(["m", "n"], 10), "image_id": [*range(10)] * 2})
    rows = [(image_id, backbone) for backbone, ids in seen_ids.items() for image_id in ids]
    seen = pd.DataFrame(rows, columns=["image_id", "backbone"])
    overlaps = find_overlaps(predictions, seen, {"m": ["a"], "n": ["b"]})
    assert {overlap.backbone: overlap.action for overlap in overlaps} == expected_actions


def test_ensemble_inherits_its_members_backbones():
    study = Study(
        dataset="d",
        backbones=["lesions", "resnet50"],
        classifiers=["svm"],
        ensembles={"both": {"method": "average"}},
    )
    assert list_models(study).bundled_by_model == {"both": ("lesions",), OVERFITTED: ("lesions",)}
