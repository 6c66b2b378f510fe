"""`imported` reads a predictions.csv that a study wrote."""

import numpy as np
import pandas as pd
import pytest

from fundusflow.common.errors import UserError
from fundusflow.fitting.head import build_prediction_columns, build_referral_columns
from fundusflow.fitting.imported import read_imported_predictions
from fundusflow.fitting.predictions import build_prediction_rows
from fundusflow.scoring.targets import TARGETS
from fundusflow.tables.csv_files import write_table

COHORT = pd.DataFrame({"image_id": ["a", "-b"], "path": ["x/a.jpg", "x/-b.jpg"]})
TEST_ROWS = pd.DataFrame({"image_id": ["a", "-b", "a"], "fold": [0, 1, 2], "truth": [0, 1, 0]})
SCORES = {"resnet50+svm": [0.1, 0.9, 0.4], "resnet50+knn": [0.6, 0.2, 0.8]}


@pytest.fixture
def predictions_path(tmp_path):
    tables = []
    for model, values in SCORES.items():
        scores = np.array(values)
        columns = build_prediction_columns(
            (scores > 0.5).astype(int), np.column_stack([1 - scores, scores])
        )
        tables.append(
            build_prediction_rows(model, TEST_ROWS, columns | build_referral_columns(scores - 0.3))
        )
    write_table(pd.concat(tables), tmp_path / "predictions.csv")
    return tmp_path / "predictions.csv"


@pytest.mark.parametrize("model", SCORES)
def test_named_model_is_read_with_each_folds_own_score(predictions_path, model):
    rows, unknown_images = read_imported_predictions(
        "earlier", predictions_path, TEST_ROWS, COHORT, TARGETS["referable"], source_model=model
    )
    assert list(rows["score"]) == pytest.approx(SCORES[model])
    assert list(rows["refer"]) == [score >= 0.3 for score in SCORES[model]]
    assert set(rows["model"]) == {"earlier"}
    assert unknown_images == []


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (None, "predictions of 2 models.*Choose one"),
        ("resnet50+svn", "Did you mean 'resnet50.svm'"),
    ],
)
def test_missing_or_unknown_model_name_is_rejected(predictions_path, model, message):
    with pytest.raises(UserError, match=message):
        read_imported_predictions(
            "earlier", predictions_path, TEST_ROWS, COHORT, TARGETS["referable"], model
        )
