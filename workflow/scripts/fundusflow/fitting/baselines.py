"""The `baselines` rule: models that do not look at the retina."""

from pathlib import Path

import numpy as np
import pandas as pd

from fundusflow.classifiers.base import TrainingSet
from fundusflow.fitting.fit import fit_uncalibrated
from fundusflow.fitting.head import Head, PredictionColumns, build_prediction_columns
from fundusflow.fitting.predictions import build_prediction_rows, split_by_role
from fundusflow.scoring.baselines import MAJORITY, SHORTCUT
from fundusflow.scoring.metrics import compute_headline_metrics
from fundusflow.scoring.targets import Target
from fundusflow.splits.settings import FINAL
from fundusflow.tables.csv_files import read_table, write_table

_SHORTCUT_KIND = "random_forest"
_SHORTCUT_PARAMS = {"n_estimators": 30, "min_samples_leaf": 10}


def fit_baselines(cohort: Path, folds: Path, target: Target, scores: Path, metrics: Path) -> None:
    """Score the most frequent class, and a forest on image size, aspect ratio and brightness.

    `scores` gets their predictions, and `metrics` their accuracy and AUC over all test folds.
    """
    images = read_table(cohort).set_index("image_id")
    properties = images[["width", "height", "brightness"]]
    properties = properties.assign(aspect=images["width"] / images["height"])
    tables = []
    for _, fold_rows in read_table(folds).groupby("fold"):
        train, test = split_by_role(fold_rows)
        if test.empty:
            continue
        majority_columns = _predict_majority(train, len(test), target)
        tables.append(build_prediction_rows(MAJORITY, test, majority_columns))
        shortcut_columns = _predict_from_properties(properties, train, test, target)
        tables.append(build_prediction_rows(SHORTCUT, test, shortcut_columns))
    write_table(pd.concat(tables), scores)
    # Reading the file back gives the metrics the same rounded scores as the leaderboard.
    write_table(_compute_metrics(read_table(scores), target), metrics)


def _compute_metrics(predictions: pd.DataFrame, target: Target) -> pd.DataFrame:
    probability_columns = [f"p{label}" for label in range(len(target.classes))]
    records = []
    for model, rows in predictions[predictions["fold"] != FINAL].groupby("model"):
        values = compute_headline_metrics(
            truth=rows["truth"].to_numpy(),
            predicted=rows["predicted"].to_numpy(float),
            score=rows["score"].to_numpy(float),
            probabilities=rows[probability_columns].to_numpy(float),
        )
        records.append({"model": model, "accuracy": values["accuracy"][0], "auc": values["auc"][0]})
    return pd.DataFrame(records, columns=["model", "accuracy", "auc"])


def _predict_majority(train: pd.DataFrame, row_count: int, target: Target) -> PredictionColumns:
    frequencies = np.bincount(train["truth"], minlength=len(target.classes)) / len(train)
    # One row is repeated, so that the scores tie exactly and the AUC is 0.5.
    single_row = build_prediction_columns(np.array([frequencies.argmax()]), frequencies[None])
    return {name: column.repeat(row_count) for name, column in single_row.items()}


def _predict_from_properties(
    properties: pd.DataFrame, train: pd.DataFrame, test: pd.DataFrame, target: Target
) -> PredictionColumns:
    training_set = TrainingSet(
        features=properties.loc[train["image_id"]].to_numpy("float32"),
        truth=train["truth"].to_numpy(),
        grade=train["grade"].to_numpy(),
        group=train["group"].to_numpy(),
        is_original=np.ones(len(train), bool),
        target=target,
    )
    result = fit_uncalibrated(_SHORTCUT_KIND, _SHORTCUT_PARAMS, training_set, seed=0)
    head = Head(_SHORTCUT_KIND, result.state)
    return head.predict_batch(properties.loc[test["image_id"]].to_numpy("float32"))
