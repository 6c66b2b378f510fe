"""The fit of the pretrained grader, and its figures on left-out cameras."""

import pandas as pd
import pytest
import safetensors.numpy

from fundusflow import builtin
from fundusflow.builtin_training.card import format_builtin_card
from fundusflow.builtin_training.left_out import (
    allows_clearing_unfamiliar,
    measure_left_out_cameras,
)
from fundusflow.builtin_training.photographs import drop_conflicts
from fundusflow.model_directory.reading import read_metadata


@pytest.fixture(scope="module")
def rows():
    return safetensors.numpy.load_file(builtin.HEAD_ROWS)


@pytest.fixture(scope="module")
def metrics(rows):
    return measure_left_out_cameras(rows)


def test_shipped_card_and_clearing_rule_follow_from_the_shipped_rows(metrics):
    shipped_card = (builtin.MODEL_DIRECTORY / "README.md").read_text("utf-8")
    for auc in metrics["auc"]:
        assert f"| {auc:.3f} |" in shipped_card
    card = format_builtin_card(metrics, threshold=0)
    assert shipped_card.partition("## On your")[2] == card.partition("## On your")[2]
    may_clear = read_metadata(builtin.MODEL_DIRECTORY).may_clear_unfamiliar
    assert may_clear == allows_clearing_unfamiliar(metrics)


def test_labels_of_the_left_out_camera_do_not_change_its_scores(rows, metrics):
    is_first_camera = rows["cameras"] == 0
    reversed_grades = rows["grades"].copy()
    reversed_grades[is_first_camera] = 4 * (rows["grades"][is_first_camera] < 2)
    reversed_metrics = measure_left_out_cameras(rows | {"grades": reversed_grades})
    assert reversed_metrics["auc"][0] == pytest.approx(1 - metrics["auc"][0])
    assert reversed_metrics["sensitivity"][0] == pytest.approx(1 - metrics["specificity"][0])


@pytest.mark.parametrize(("cleared_count", "expected"), [(2, True), (3, False)])
def test_the_worst_camera_decides_on_clearing(cleared_count, expected):
    counts = {"severe_count": [100, 1000], "severe_cleared_count": [cleared_count, 0]}
    assert allows_clearing_unfamiliar(pd.DataFrame(counts)) == expected


def test_all_copies_of_a_photograph_with_conflicting_grades_are_dropped():
    manifest = pd.DataFrame(
        {"image_id": list("abcdef"), "grade": [0, 0, 4, 2, 2, 1], "sha256": list("ABCDDF")}
    )
    duplicates = pd.DataFrame({"image_id": list("abd"), "image_id_duplicate": list("bce")})
    assert drop_conflicts(manifest, duplicates)["image_id"].tolist() == ["d", "f"]
