"""95% confidence intervals for rows that are correlated within groups, such as patients.

Every interval is a Clopper-Pearson interval at an effective sample size (Korn and Graubard, 1998).
It contains its estimate, stays within the metric's range, and never has zero width.
"""

import math
from dataclasses import dataclass

import numpy as np

from fundusflow.common.arrays import Array

TAIL_PROBABILITY = 0.025
PRIOR_GROUP_COUNT = 0.5
"""Every variance includes this many extra groups that are wrong as a whole. A sample with few
errors or none cannot show how errors cluster, and would otherwise get too narrow an interval."""
MIN_RELIABLE_GROUPS = 10
"""A rate that rests on fewer groups than this is reported as coming from too small a sample."""


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% confidence interval. NaN means undefined."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    effective_size: float = math.nan
    """The number of independent observations that would give the same precision."""

    def to_columns(self, name: str) -> dict[str, float]:
        """Return the table columns `name`, `name_low` and `name_high`."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}

    def rescale(self, scale: float, offset: float = 0.0) -> "Estimate":
        """Return the estimate of `scale * value + offset`."""
        low, high = sorted([scale * self.low + offset, scale * self.high + offset])
        return Estimate(scale * self.value + offset, low, high, self.effective_size)


def count_effective_groups(groups: Array) -> float:
    """Return the number of groups, reduced for unequal sizes (Kish). `groups` labels each row."""
    if not len(groups):
        return 0.0
    group_sizes = np.unique(groups, return_counts=True)[1]
    return float(group_sizes.sum() ** 2 / (group_sizes**2).sum())


def count_groups_in_rarer_class(is_positive: Array, groups: Array) -> float:
    """Return the effective number of groups on the smaller side of a two-way comparison."""
    return min(
        count_effective_groups(groups[is_positive]), count_effective_groups(groups[~is_positive])
    )


def estimate_from_variance(
    value: float, variance: float, group_count: float, max_size: float = math.inf
) -> Estimate:
    """Return the interval of a `value` between 0 and 1 that rests on `group_count` groups.

    The effective sample size is at most `max_size`. For a value of 0 or 1 it is `group_count`.
    """
    from scipy.special import betaincinv

    if math.isnan(value):
        return Estimate()
    if math.isnan(variance) or not group_count:
        return Estimate(value, 0.0, 1.0)
    prior_share = PRIOR_GROUP_COUNT / group_count
    size = (value * (1 - value) + prior_share) / (variance + prior_share / group_count)
    size = min(size, max_size)
    successes, failures = value * size, (1 - value) * size
    low = betaincinv(successes, failures + 1, TAIL_PROBABILITY) if value > 0 else 0.0
    high = betaincinv(successes + 1, failures, 1 - TAIL_PROBABILITY) if value < 1 else 1.0
    return Estimate(value, float(low), float(high), size)


def estimate_proportion(is_success: Array, groups: Array) -> Estimate:
    """Estimate the mean of booleans, or of numbers between 0 and 1. `groups` labels each row.

    With one boolean in each group, the interval is exactly Clopper and Pearson's.
    """
    outcomes = np.asarray(is_success, float)
    if not len(outcomes):
        return Estimate()
    proportion = float(outcomes.mean())
    variance = compute_group_variance((outcomes - proportion) / len(outcomes), groups)
    max_size = len(outcomes) if np.isin(outcomes, (0, 1)).all() else math.inf
    return estimate_from_variance(proportion, variance, count_effective_groups(groups), max_size)


def estimate_auc(is_positive: Array, scores: Array, groups: Array) -> Estimate:
    """Estimate the area under the ROC curve, with DeLong's variance summed by group."""
    positive_scores, negative_scores = scores[is_positive], scores[~is_positive]
    if not len(positive_scores) or not len(negative_scores) or np.isnan(scores).any():
        return Estimate()
    positive_wins = _compute_share_below(positive_scores, negative_scores)
    negative_losses = 1 - _compute_share_below(negative_scores, positive_scores)
    area = float(positive_wins.mean())
    influences = np.empty(len(scores))
    influences[is_positive] = (positive_wins - area) / len(positive_scores)
    influences[~is_positive] = (negative_losses - area) / len(negative_scores)
    variance = compute_group_variance(influences, groups)
    return estimate_from_variance(area, variance, count_groups_in_rarer_class(is_positive, groups))


def estimate_kappa(kappa: float, variance: float, group_count: float) -> Estimate:
    """Return the interval of a kappa, which lies between -1 and 1."""
    unit_estimate = estimate_from_variance((kappa + 1) / 2, variance / 4, group_count)
    interval = unit_estimate.rescale(scale=2, offset=-1)
    return Estimate(kappa, interval.low, interval.high, interval.effective_size)


def compute_group_variance(influences: Array, groups: Array) -> float:
    """Return the cluster-robust variance of a statistic from each row's influence on it."""
    group_indices = np.unique(groups, return_inverse=True)[1]
    return float((np.bincount(group_indices, weights=influences) ** 2).sum())


def add_estimates(first: Estimate, second: Estimate) -> Estimate:
    """Estimate the sum of two independent quantities (Zou and Donner's MOVER, 2008)."""
    total = first.value + second.value
    below = math.hypot(first.value - first.low, second.value - second.low)
    above = math.hypot(first.high - first.value, second.high - second.value)
    return Estimate(total, total - below, total + above)


def estimate_share(part: Estimate, rest: Estimate) -> Estimate:
    """Estimate `part / (part + rest)` for two independent quantities that are not negative.

    The interval is MOVER on the logarithm of their ratio. If either is 0 and so has no logarithm,
    it joins the least favourable ends of their intervals.
    """
    if not part.value + rest.value > 0:
        return Estimate()
    share = part.value / (part.value + rest.value)
    if min(part.low, rest.low) == 0:
        low, high = part.low / (part.low + rest.high), part.high / (part.high + rest.low)
        return Estimate(share, low, high)
    log_odds = add_estimates(_take_logarithm(part), _take_logarithm(rest).rescale(-1))
    return Estimate(share, 1 / (1 + math.exp(-log_odds.low)), 1 / (1 + math.exp(-log_odds.high)))


def _take_logarithm(estimate: Estimate) -> Estimate:
    return Estimate(math.log(estimate.value), math.log(estimate.low), math.log(estimate.high))


def _compute_share_below(scores: Array, other_scores: Array) -> Array:
    """Return the share of `other_scores` below each of `scores`. A tie counts half."""
    ordered = np.sort(other_scores)
    counts = np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")
    return np.asarray(counts / (2 * len(ordered)))
