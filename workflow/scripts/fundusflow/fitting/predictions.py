"""Rows of the predictions table, which every kind of model writes."""

import pandas as pd

from fundusflow.common.arrays import Array
from fundusflow.fitting.head import Head, PredictionColumns

HELD_OUT = ""
"""In a fit's scores, the `image_id` of the rows from which the fold's threshold is chosen."""


def build_prediction_rows(
    model: str, test: pd.DataFrame, columns: PredictionColumns
) -> pd.DataFrame:
    """Join a model's prediction columns to the rows of the splits table that they belong to."""
    identifiers = {name: test[name].to_numpy() for name in ("fold", "image_id", "truth")}
    return pd.DataFrame({"model": model, **identifiers, **columns})


def score_fold(
    model: str, fold: int, head: Head, test: pd.DataFrame, features: Array
) -> pd.DataFrame:
    """Return a fold's predictions for its test rows, then its held-out scores, unthresholded."""
    tables = []
    if len(test):
        tables.append(build_prediction_rows(model, test, head.predict_batch(features)))
    scores, truth = head.held_out
    held_out = {"model": model, "fold": fold, "image_id": HELD_OUT, "truth": truth, "score": scores}
    tables.append(pd.DataFrame(held_out | {"predicted": 0}))
    return pd.concat(tables)


def split_by_role(fold_rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the training rows and the test rows of one fold."""
    return fold_rows[fold_rows["role"] == "train"], fold_rows[fold_rows["role"] == "test"]
