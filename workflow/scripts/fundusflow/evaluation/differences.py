"""Paired differences between two models on the same test data, with intervals and p values."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from fundusflow.common.arrays import Array
from fundusflow.evaluation.estimates import count_informative_groups, number_groups
from fundusflow.evaluation.evaluation_set import EvaluationSet
from fundusflow.evaluation.metric_tables import Predictions, can_average_folds
from fundusflow.evaluation.resampling import compute_variance
from fundusflow.scoring.baselines import BASELINES
from fundusflow.scoring.intervals import PRIOR_GROUP_COUNT, TAIL_PROBABILITY
from fundusflow.scoring.wording import REFERRAL, get_referral_auc_name

DIFFERENCE_COLUMNS = ["model", "reference", "metric", "difference", "low", "high", "p"]
MIN_TESTED_GROUPS = 5
"""With fewer informative groups, no p is given, and the interval is the metric's whole range."""


@dataclass(frozen=True)
class Difference:
    """One pooled value minus another, with its 95% interval and two-sided p."""

    difference: float = np.nan
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan


class PairedTests:
    """Paired t tests on one metric between any two models of `evaluation_set`."""

    def __init__(self, evaluation_set: EvaluationSet, metric: str) -> None:
        self._set, self._metric = evaluation_set, metric
        rows = next(iter(evaluation_set.rows_by_model.values()))
        predictions = Predictions.from_rows(rows, evaluation_set.target)
        self._group_count = count_informative_groups(metric, predictions, number_groups(rows))
        self._fold_sizes = rows.groupby("fold").size().to_numpy()
        fold_metrics = evaluation_set.fold_metrics
        self._by_fold = fold_metrics.pivot(index="fold", columns="model", values=metric)
        self._can_average_folds = can_average_folds(fold_metrics, metric)

    def compare(self, model: str, reference: str) -> Difference:
        """Return the pooled metric of `model` minus that of `reference`."""
        pooled, resampled = self._set.pooled_metrics[self._metric], self._set.resampled_metrics
        difference = float(pooled[model] - pooled[reference])
        if np.isnan(difference):
            return Difference()
        limit = 2.0 if self._metric == "qwk" else 1.0
        resampled_differences = resampled[model][self._metric] - resampled[reference][self._metric]
        group_variance = compute_variance(resampled_differences)
        if round(self._group_count) < MIN_TESTED_GROUPS or np.isnan(group_variance):
            return Difference(difference, low=-limit, high=limit)
        group_variance *= self._set.shape.variance_inflation
        # Two models that never disagree on a small sample are not known to be equal.
        group_variance += PRIOR_GROUP_COUNT / self._group_count**2
        # Sites and training runs can differ by more than their patients explain. Few folds measure
        # that excess, so it takes degrees of freedom away (Satterthwaite).
        fold_variance, fold_freedom = self._compute_fold_variance(model, reference)
        excess_variance = max(fold_variance - group_variance, 0)
        variance = group_variance + excess_variance
        degrees_of_freedom = variance**2 / (
            group_variance**2 / (self._group_count - 1) + excess_variance**2 / fold_freedom
        )
        standard_error = np.sqrt(variance)
        half_width = float(stdtrit(degrees_of_freedom, 1 - TAIL_PROBABILITY) * standard_error)
        return Difference(
            difference=difference,
            low=max(difference - half_width, -limit),
            high=min(difference + half_width, limit),
            p=float(2 * stdtr(degrees_of_freedom, -abs(round(difference, 12)) / standard_error)),
        )

    def _compute_fold_variance(self, model: str, reference: str) -> tuple[float, float]:
        """Return the variance of the folds' size-weighted mean difference, and its freedom."""
        differences = (self._by_fold[model] - self._by_fold[reference]).to_numpy()
        is_defined = ~np.isnan(differences)
        fold_count = int(is_defined.sum())
        if fold_count < 2 or not self._can_average_folds:
            return 0.0, 1
        shares = self._fold_sizes[is_defined] / self._fold_sizes[is_defined].sum()
        residuals = differences[is_defined] - shares @ differences[is_defined]
        # A large fold pulls the mean towards itself, which shrinks its residual and leaves fewer
        # folds to measure the variance. For equal folds this is the usual variance of a mean.
        variance = ((shares * residuals) ** 2 / (1 - shares)).sum()
        degrees_of_freedom = max(1 / (shares**2).sum() - 1, 1)
        return float(variance * (1 + fold_count * self._set.shape.test_ratio)), degrees_of_freedom


def tabulate_differences(
    evaluation_set: EvaluationSet, pairs: Iterable[tuple[str, str]], metrics: Iterable[str]
) -> pd.DataFrame:
    """Return a row for each of `metrics` and each pair of a model and its reference."""
    pairs, records = list(pairs), []
    for metric in dict.fromkeys(metrics) if pairs else ():
        tests = PairedTests(evaluation_set, metric)
        for model, reference in pairs:
            names = {"model": model, "reference": reference, "metric": metric}
            records.append(names | asdict(tests.compare(model, reference)))
    return pd.DataFrame(records, columns=DIFFERENCE_COLUMNS)


def compare_with_reference(
    evaluation_set: EvaluationSet, reference: str, ranking_metric: str
) -> pd.DataFrame:
    """Test every model but the baselines against `reference`. Holm's adjustment counts all rows.

    The metrics are `ranking_metric`, the AUC for referral, and both rates at the threshold.
    """
    models = [name for name in evaluation_set.rows_by_model if name not in (reference, *BASELINES)]
    metrics = [ranking_metric, get_referral_auc_name(evaluation_set.target), *REFERRAL]
    table = tabulate_differences(evaluation_set, [(model, reference) for model in models], metrics)
    return table.assign(p_adjusted=adjust_by_holm(table["p"].to_numpy(float)))


def adjust_by_holm(p_values: Array) -> Array:
    """Return Holm's adjusted p values. Undefined ones stay undefined, and do not count."""
    test_count = int((~np.isnan(p_values)).sum())
    order = np.argsort(p_values)[:test_count]
    adjusted = np.full(len(p_values), np.nan)
    multiplied = p_values[order] * np.arange(test_count, 0, -1)
    adjusted[order] = np.maximum.accumulate(multiplied).clip(max=1)
    return adjusted
