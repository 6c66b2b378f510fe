"""A model as a screening test: its 2x2 table at the threshold, and its calibration."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, logit, stdtrit

from fundusflow.common.arrays import Array
from fundusflow.evaluation.estimates import count_units, estimate_binary_rates, number_groups
from fundusflow.evaluation.metric_tables import Predictions
from fundusflow.scoring.intervals import (
    MIN_RELIABLE_GROUPS,
    TAIL_PROBABILITY,
    Estimate,
    add_estimates,
    compute_group_variance,
    count_groups_in_rarer_class,
    estimate_proportion,
    estimate_share,
)
from fundusflow.scoring.targets import Target

UNGRADABLE_PREFIX = "with_ungradable_"
"""Starts the columns in which a unit that fails the quality gate counts as referred."""
_MIN_PROBABILITY = 1e-6


def summarize_screening(
    rows: pd.DataFrame, target: Target, prevalence: float | None, repeats: float
) -> dict[str, float]:
    """Return one row of screening.csv for one model's `rows`.

    Predictive values and referrals are at `prevalence`, or else at that of `rows`. Counts are
    divided by `repeats`, so that they add up to the number of units.
    """
    predictions, groups = Predictions.from_rows(rows, target), number_groups(rows)
    is_diseased, is_ungradable = predictions.is_diseased, rows["is_ungradable"].to_numpy(bool)
    gated_refer = np.maximum(predictions.refer, is_ungradable)
    scored = _summarize_decisions(is_diseased, predictions.refer, groups, prevalence, repeats)
    gated = _summarize_decisions(is_diseased, gated_refer, groups, prevalence, repeats)
    brier_score = estimate_proportion((predictions.risk - is_diseased) ** 2, groups)
    slope = estimate_calibration_slope(is_diseased, predictions.risk, groups)
    return {
        **count_units(rows, target, repeats),
        "prevalence": prevalence or float(is_diseased.mean()),
        **scored,
        **brier_score.to_columns("brier_score"),
        **slope.to_columns("calibration_slope"),
        "ungradable_count": _divide_count(is_ungradable, repeats),
        **{UNGRADABLE_PREFIX + name: value for name, value in gated.items()},
    }


def estimate_calibration_slope(is_diseased: Array, risk: Array, groups: Array) -> Estimate:
    """Regress the outcome on the logit of `risk`, with a cluster-robust interval.

    The slope is undefined where the risks of the two classes do not overlap. Its interval is
    undefined on too few groups.
    """
    log_odds = logit(risk.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY))
    diseased, healthy = log_odds[is_diseased], log_odds[~is_diseased]
    if not len(diseased) or not len(healthy):
        return Estimate()
    if not (diseased.min() < healthy.max() and healthy.min() < diseased.max()):
        return Estimate()
    design = np.column_stack([np.ones(len(risk)), log_odds - log_odds.mean()])

    def compute_loss(coefficients: Array) -> tuple[float, Array]:
        logits = design @ coefficients
        loss = (np.logaddexp(0, logits) - is_diseased * logits).sum()
        return loss, design.T @ (expit(logits) - is_diseased)

    def compute_hessian(coefficients: Array) -> Array:
        fitted = expit(design @ coefficients)
        return np.asarray((design.T * fitted * (1 - fitted)) @ design)

    fit = minimize(compute_loss, np.zeros(2), jac=True, hess=compute_hessian, method="trust-exact")
    slope = float(fit.x[1])
    group_count = count_groups_in_rarer_class(is_diseased, groups)
    if group_count < MIN_RELIABLE_GROUPS:
        return Estimate(slope)
    residuals = is_diseased - expit(design @ fit.x)
    influences = residuals * (design @ np.linalg.pinv(compute_hessian(fit.x))[1])
    standard_error = np.sqrt(compute_group_variance(influences, groups))
    half_width = float(stdtrit(group_count - 1, 1 - TAIL_PROBABILITY) * standard_error)
    return Estimate(slope, slope - half_width, slope + half_width)


def _summarize_decisions(
    is_diseased: Array, refer: Array, groups: Array, prevalence: float | None, repeats: float
) -> dict[str, float]:
    """Return the 2x2 table and its rates. All are NaN for a model that makes no decision."""
    is_referred = refer == 1
    cells = {
        "tp": is_diseased & is_referred,
        "fn": is_diseased & ~is_referred,
        "fp": ~is_diseased & is_referred,
        "tn": ~is_diseased & ~is_referred,
    }
    columns = {name: _divide_count(is_in_cell, repeats) for name, is_in_cell in cells.items()}
    if np.isnan(refer).any():
        columns = dict.fromkeys(cells, np.nan)
    rates = estimate_binary_rates(is_diseased, refer, groups)
    sensitivity, specificity = rates["sensitivity"], rates["specificity"]
    if prevalence is None:
        ppv, npv = rates["precision"], rates["npv"]
        referred_share = estimate_proportion(refer, groups)
    else:
        true_positives = sensitivity.rescale(prevalence)
        false_negatives = sensitivity.rescale(-prevalence, offset=prevalence)
        true_negatives = specificity.rescale(1 - prevalence)
        false_positives = specificity.rescale(-(1 - prevalence), offset=1 - prevalence)
        ppv = estimate_share(true_positives, false_positives)
        npv = estimate_share(true_negatives, false_negatives)
        referred_share = add_estimates(true_positives, false_positives)
    return {
        **columns,
        **sensitivity.to_columns("sensitivity"),
        **specificity.to_columns("specificity"),
        **ppv.to_columns("ppv"),
        **npv.to_columns("npv"),
        **referred_share.rescale(1000).to_columns("referrals_per_1000"),
    }


def _divide_count(is_counted: Array, repeats: float) -> float:
    count = int(is_counted.sum())
    return count if repeats == 1 else count / repeats
