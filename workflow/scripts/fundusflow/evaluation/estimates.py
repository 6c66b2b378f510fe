"""One model's pooled metrics, each with its 95% confidence interval."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from fundusflow.common.arrays import Array
from fundusflow.evaluation.metric_tables import Predictions, compute_pooled_metrics
from fundusflow.evaluation.resampling import compute_variance
from fundusflow.scoring.intervals import (
    Estimate,
    count_effective_groups,
    count_groups_in_rarer_class,
    estimate_auc,
    estimate_from_variance,
    estimate_kappa,
    estimate_proportion,
)
from fundusflow.scoring.targets import Target


def estimate_metrics(
    rows: pd.DataFrame, target: Target, resampled_metrics: Mapping[str, Array]
) -> dict[str, Estimate]:
    """Estimate every metric of one model's `rows`.

    Proportions and two-way AUCs have a variance in closed form. The others take theirs from
    `resampled_metrics`. The calibration error is biased upwards, and gets no interval.
    """
    predictions, groups = Predictions.from_rows(rows, target), number_groups(rows)
    closed_form = _estimate_in_closed_form(predictions, groups)
    estimates = {}
    for metric, value in compute_pooled_metrics(rows, target).items():
        if np.isnan(value) or metric == "calibration_error":
            estimates[metric] = Estimate(value)
        elif metric in closed_form:
            interval = closed_form[metric]
            estimates[metric] = Estimate(value, interval.low, interval.high)
        else:
            estimate = estimate_kappa if metric == "qwk" else estimate_from_variance
            group_count = count_informative_groups(metric, predictions, groups)
            variance = compute_variance(resampled_metrics[metric])
            estimates[metric] = estimate(value, variance, group_count)
    return estimates


def estimate_referral_rates(rows: pd.DataFrame, target: Target) -> dict[str, Estimate]:
    """Estimate the `sensitivity` and `specificity` at the threshold, and the `auc` for referral."""
    is_diseased, groups = rows["truth"].to_numpy() >= target.first_referred, number_groups(rows)
    rates = estimate_binary_rates(is_diseased, rows["refer"].to_numpy(float), groups)
    return {
        "sensitivity": rates["sensitivity"],
        "specificity": rates["specificity"],
        "auc": estimate_auc(is_diseased, rows["score"].to_numpy(float), groups),
    }


def estimate_binary_rates(
    is_positive: Array, decision: Array, groups: Array
) -> dict[str, Estimate]:
    """Estimate the rates of a 2x2 table. All are undefined if any `decision` is NaN."""
    is_called = decision == 1
    is_correct = is_called == is_positive
    denominators = {
        "accuracy": np.full(len(decision), True),
        "sensitivity": is_positive,
        "specificity": ~is_positive,
        "precision": is_called,
        "npv": ~is_called,
    }
    if np.isnan(decision).any():
        return dict.fromkeys(denominators, Estimate())
    return {
        name: estimate_proportion(is_correct[is_counted], groups[is_counted])
        for name, is_counted in denominators.items()
    }


def count_units(rows: pd.DataFrame, target: Target, repeats: float) -> dict[str, float]:
    """Count one model's units and their groups. A unit that is tested again counts once."""
    is_diseased = rows["truth"] >= target.first_referred
    return {
        "n": round(len(rows) / repeats),
        "positive_count": round(is_diseased.sum() / repeats),
        "group_count": rows["group"].nunique(),
        "positive_group_count": rows["group"][is_diseased].nunique(),
        "negative_group_count": rows["group"][~is_diseased].nunique(),
    }


def count_informative_groups(metric: str, predictions: Predictions, groups: Array) -> float:
    """Return the effective number of groups that limits the precision of `metric`."""
    is_diseased = predictions.is_diseased
    is_two_way = len(predictions.target.classes) == 2 or metric.startswith("referral_")
    if metric == "accuracy":
        return count_effective_groups(groups)
    if is_two_way and metric.endswith("sensitivity"):
        return count_effective_groups(groups[is_diseased])
    if is_two_way and metric.endswith("specificity"):
        return count_effective_groups(groups[~is_diseased])
    if class_suffix := re.search(r"_(\d+)$", metric):
        return count_groups_in_rarer_class(predictions.truth == int(class_suffix[1]), groups)
    return count_groups_in_rarer_class(is_diseased, groups)


def number_groups(rows: pd.DataFrame) -> Array:
    """Return each row's group as an integer, which is faster to sort than its name."""
    return pd.factorize(rows["group"])[0]


def _estimate_in_closed_form(predictions: Predictions, groups: Array) -> dict[str, Estimate]:
    truth, predicted, target = predictions.truth, predictions.predicted, predictions.target
    referral = estimate_binary_rates(predictions.is_diseased, predictions.refer, groups)
    estimates = {f"referral_{name}": rate for name, rate in referral.items()}
    screens = {f"{name}_": first for name, first in target.screens.items()} or {"": 1}
    for prefix, first_positive in screens.items():
        is_positive = truth >= first_positive
        rates = estimate_binary_rates(is_positive, predicted >= first_positive, groups)
        rates["auc"] = estimate_auc(is_positive, predictions.score, groups)
        estimates |= {prefix + name: rate for name, rate in rates.items()}
    if target.screens:
        estimates["accuracy"] = estimate_proportion(truth == predicted, groups)
        for label in range(len(target.classes)):
            rates = estimate_binary_rates(truth == label, predicted == label, groups)
            estimates |= {f"{name}_{label}": rate for name, rate in rates.items()}
    return estimates
