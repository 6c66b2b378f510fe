"""The order and the counts of misclassifications.csv."""

import numpy as np
import pandas as pd
import pytest

from fundusflow.evaluation.misclassifications import COLUMNS, list_misclassifications

COHORT = pd.DataFrame(
    [
        ("confident", "a", "", 0),
        ("consistent", "b", "left", 0),
        ("consistent-2", "b", "left", 0),
        ("conflicting", "c", "left", 0),
        ("conflicting-2", "c", "left", 1),
        ("conflicting-3", "c", "right", 0),
        ("disputed", "d", "", 1),
    ],
    columns=["image_id", "group", "eye", "truth"],
).assign(role="train")


def build_predictions(model, scores, fold=0):
    scores = np.array(scores, float)
    return COHORT[["image_id", "truth"]].assign(
        model=model, fold=fold, score=scores, predicted=scores.round(), p0=1 - scores, p1=scores
    )


def test_confident_errors_come_first_and_then_labels_that_conflict_within_an_eye():
    predictions = pd.concat(
        [
            build_predictions("best", [0.92, 0.85, 0, 0.7, 1, 0, 0.9]),
            build_predictions("second", [0.98, 0.85, 0, 0.6, 1, 0, 0.3]),
            build_predictions("majority", [0] * 7),
        ]
    )
    table = list_misclassifications(predictions, COHORT, ["best", "second", "majority"], 2)
    assert list(table["image_id"]) == ["confident", "conflicting", "consistent", "disputed"]
    assert list(table["misclassification_count"]) == [2, 2, 2, 1]
    assert list(table["all_confident"]) == [1, 0, 0, 0]
    assert list(table["model"]) == ["best", "best", "best", "second"]
    assert list(table["score"]) == [0.92, 0.7, 0.85, 0.3]
    assert list(table["model_disagreement"]) == pytest.approx([0.95, 0.65, 0.85, 0.4])
    expected = [np.nan, (1 / 2 + 1) / 2, 0, np.nan]
    assert list(table["patient_disagreement"]) == pytest.approx(expected, nan_ok=True)


def test_cohort_without_any_known_eye_is_listed():
    predictions = build_predictions("best", [0, 0, 0, 0.7, 1, 0, 1])
    table = list_misclassifications(predictions, COHORT.assign(eye=""), ["best"], 2)
    assert list(table["patient_disagreement"]) == [0.5]


def test_repeats_count_once_and_a_model_without_classes_is_ignored():
    correct_scores = COHORT["truth"].to_numpy()
    repeats = [[1, 1, *correct_scores[2:]], [1, *correct_scores[1:]], correct_scores]
    tables = [build_predictions("model", scores, fold) for fold, scores in enumerate(repeats)]
    tables.append(build_predictions("imported", [np.nan] * 7))
    table = list_misclassifications(pd.concat(tables), COHORT, ["imported", "model"], 2)
    assert table[["image_id", "misclassification_count", "model_count"]].to_numpy().tolist() == [
        ["confident", 1, 1]
    ]


def test_perfect_model_gives_an_empty_table_with_its_header():
    predictions = build_predictions("model", COHORT["truth"])
    table = list_misclassifications(predictions, COHORT, ["model"], 2)
    assert table.empty
    assert list(table.columns) == COLUMNS
