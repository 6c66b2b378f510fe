"""Compute every metric from rows of the predictions table."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from fundusflow.common.arrays import Array
from fundusflow.scoring.metrics import (
    compute_auc_metrics,
    compute_calibration_error,
    compute_class_metrics,
    compute_headline_metrics,
    compute_referral_metrics,
    count_confusion,
)
from fundusflow.scoring.targets import Target
from fundusflow.scoring.wording import REFERRAL


def list_probability_columns(target: Target) -> list[str]:
    """Return the names of the columns that hold the class probabilities."""
    return [f"p{label}" for label in range(len(target.classes))]


@dataclass(frozen=True)
class Predictions:
    """One model's rows of the predictions table, as arrays."""

    target: Target
    truth: Array
    predicted: Array
    score: Array
    refer: Array
    probabilities: Array

    @classmethod
    def from_rows(cls, rows: pd.DataFrame, target: Target) -> Self:
        """Take the columns of `rows`. What an imported model does not give is NaN."""
        probabilities = [rows[name].to_numpy(float) for name in list_probability_columns(target)]
        return cls(
            target=target,
            truth=rows["truth"].to_numpy(),
            predicted=rows["predicted"].to_numpy(float),
            score=rows["score"].to_numpy(float),
            refer=rows["refer"].to_numpy(float),
            probabilities=np.column_stack(probabilities),
        )

    @property
    def is_diseased(self) -> Array:
        """Whether each row should be referred."""
        return self.truth >= self.target.first_referred

    @property
    def risk(self) -> Array:
        """The model's probability that each row should be referred."""
        return np.asarray(self.probabilities[:, self.target.first_referred :].sum(axis=1))

    def compute_metrics(self, weights: Array | None = None) -> dict[str, Array]:
        """Return every metric, with one value for each row of `weights`."""
        metrics = compute_headline_metrics(
            self.truth, self.predicted, self.score, self.probabilities, weights, self.target.screens
        )
        metrics |= compute_referral_metrics(self.is_diseased, self.refer, weights)
        metrics["calibration_error"] = compute_calibration_error(
            self.is_diseased, self.risk, weights
        )
        return metrics

    def compute_ranking_metric(self, metric: str, weights: Array) -> Array:
        """Return one of the metrics that can rank, without the cost of the others."""
        if metric in REFERRAL:
            return compute_referral_metrics(self.is_diseased, self.refer, weights)[metric]
        if metric == "auc":
            areas = compute_auc_metrics(self.truth, self.score, self.probabilities, weights, {})
            return areas[metric]
        counts = count_confusion(self.truth, self.predicted, len(self.target.classes), weights)
        return compute_class_metrics(counts, screens={})[metric]


def compute_pooled_metrics(rows: pd.DataFrame, target: Target) -> dict[str, float]:
    """Return every metric of one model's `rows`, with all folds together."""
    metrics = Predictions.from_rows(rows, target).compute_metrics()
    return {name: float(values[0]) for name, values in metrics.items()}


def compute_metrics_by(rows: pd.DataFrame, keys: list[str], target: Target) -> pd.DataFrame:
    """Return a table with every metric for each combination of the columns `keys`."""
    records = [
        dict(zip(keys, values, strict=True)) | compute_pooled_metrics(part, target)
        for values, part in rows.groupby(keys)
    ]
    return pd.DataFrame(records) if records else pd.DataFrame(columns=keys)


def can_average_folds(fold_metrics: pd.DataFrame, metric: str) -> bool:
    """Return whether `metric` is defined, for some model, in at least half of the folds."""
    is_defined = fold_metrics[metric].notna().groupby(fold_metrics["fold"]).any()
    return bool(is_defined.mean() >= 0.5)


def summarize_folds(fold_metrics: pd.DataFrame) -> pd.DataFrame:
    """Return each model's mean and spread over the folds, for each metric.

    They are empty for a metric that most folds cannot have.
    """
    metrics = list(fold_metrics.columns.drop(["model", "fold"]))
    values = fold_metrics.melt("model", metrics, var_name="metric").groupby(["model", "metric"])
    aggregates = values["value"].agg(
        fold_count="count", mean="mean", median="median", sd="std", minimum="min", maximum="max"
    )
    summary = aggregates.reset_index()
    averaged_metrics = [metric for metric in metrics if can_average_folds(fold_metrics, metric)]
    statistics = ["mean", "median", "sd", "minimum", "maximum"]
    summary.loc[~summary["metric"].isin(averaged_metrics), statistics] = np.nan
    return summary
