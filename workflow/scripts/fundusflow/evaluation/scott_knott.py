"""Scott-Knott clustering of models by their mean score."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from fundusflow.common.arrays import Array
from fundusflow.evaluation.settings import Design
from fundusflow.scoring.metrics import compute_defined_mean

TOLERANCE = 1e-12
"""Means that differ by no more than this are equal."""

SplitTest = Callable[[Array, Array], bool]
"""Takes models' indices and their descending means; returns whether they differ significantly."""


class ErrorTerm(NamedTuple):
    """The variance of a model's mean over the folds."""

    variance: float
    degrees_of_freedom: int


def estimate_error_term(scores: Array, design: Design, test_ratio: float) -> ErrorTerm:
    """Run the analysis of variance on `scores`, which is models x folds."""
    model_count, fold_count = scores.shape
    residuals = scores - scores.mean(axis=1, keepdims=True)
    degrees_of_freedom = model_count * (fold_count - 1)
    if design != "oneway":
        residuals = residuals - residuals.mean(axis=0)
        degrees_of_freedom -= fold_count - 1
    # Nadeau and Bengio add the ratio of test to training size.
    factor = 1 / fold_count + (test_ratio if design == "corrected" else 0)
    return ErrorTerm(float((residuals**2).sum() / degrees_of_freedom * factor), degrees_of_freedom)


def build_fold_test(error: ErrorTerm, alpha: float) -> SplitTest:
    """Return Scott and Knott's own test, with one error term for all models."""

    def is_significant(_: Array, means: Array) -> bool:
        sum_of_squares = means.var() * len(means) + error.degrees_of_freedom * error.variance
        pooled_variance = sum_of_squares / (len(means) + error.degrees_of_freedom)
        best_split = _compute_between_squares(means).max()
        statistic = math.pi / (2 * (math.pi - 2)) * best_split / pooled_variance
        return bool(statistic > chdtri(len(means) / (math.pi - 2), alpha))

    return is_significant


def build_bootstrap_test(resampled: Array, variance_inflation: float, alpha: float) -> SplitTest:
    """Return a test of the best split against the best splits of the paired resampling errors.

    `resampled` is models x resamples. Models whose errors are correlated stay so in it.
    """
    errors = np.nan_to_num(resampled - compute_defined_mean(resampled, axis=1)[:, None]).T

    @cache
    def compute_critical_value(models: frozenset[int]) -> float:
        chance_splits = _compute_between_squares(np.sort(errors[:, list(models)])).max(axis=1)
        return variance_inflation * float(np.quantile(chance_splits, 1 - alpha, method="higher"))

    def is_significant(models: Array, means: Array) -> bool:
        critical_value = compute_critical_value(frozenset(models.tolist()))
        return bool(_compute_between_squares(means).max() > critical_value)

    return is_significant


def cluster_models(means: Array, models: Array, tests: Sequence[SplitTest]) -> list[Array]:
    """Split `models`, which index `means`, while all `tests` agree. The best come first."""
    models = models[np.argsort(-means[models], kind="stable")]
    descending = means[models]
    are_equal = descending[0] - descending[-1] <= TOLERANCE
    if are_equal or not all(test(models, descending) for test in tests):
        return [models]
    squares = _compute_between_squares(descending) * (-np.diff(descending) > TOLERANCE)
    split = np.argmax(squares >= squares.max() * (1 - 1e-9)) + 1  # The highest of equal splits.
    upper, lower = models[:split], models[split:]
    return cluster_models(means, upper, tests) + cluster_models(means, lower, tests)


def _compute_between_squares(means: Array) -> Array:
    """Return the sum of squares between the two sides of each split of sorted `means`."""
    count = means.shape[-1]
    deviations = means - means.mean(axis=-1, keepdims=True)
    upper_counts = np.arange(1, count)
    factors = count / (upper_counts * (count - upper_counts))
    return np.asarray(deviations.cumsum(-1)[..., :-1] ** 2 * factors)
