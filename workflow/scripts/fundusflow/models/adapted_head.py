"""Fit a head on a few dozen local labels: the model's own score, corrected by its features."""

import numpy as np
from scipy.special import stdtrit

from fundusflow.classifiers.base import HeldOut, classify_by_cutoffs
from fundusflow.classifiers.scaling import standardise_features
from fundusflow.common.arrays import Array
from fundusflow.fitting.calibration import compute_probabilities, compute_score, fit_calibration
from fundusflow.fitting.head import Head
from fundusflow.model_directory.metadata import ADAPTED_HEAD_KIND
from fundusflow.scoring.cutoffs import fit_cutoffs
from fundusflow.scoring.targets import Target

# The ridge's prior variances, in units of the noise variance.
_SCORE_VARIANCE = 0.5
_TOTAL_FEATURE_VARIANCE = 3.0
_INTERCEPT_VARIANCE = 100.0
_REFERRAL_GAP = 2
"""Added to every referable grade, because that boundary matters most."""
_ENOUGH_SPECIFICITY = 0.85
"""Specificity beyond this is traded for sensitivity."""


def fit_adapted_head(
    features: Array, grades: Array, groups: Array, target: Target, sensitivity: float
) -> Head:
    """Fit a ridge regression on `features`, whose first column is the model's score.

    The cut-offs, calibration and threshold come from each group's values when it is left out.
    """
    truth = target.map_grades_to_classes(grades)
    responses = _build_grade_responses(target)[grades]
    spread = features.std(axis=0) + 1e-12
    spread[1:] += 0.3 * spread[1:].mean()  # In a small sample some features are nearly constant.
    state = {"centre": features.mean(axis=0), "spread": spread}
    inputs = standardise_features(state, features).astype(float)
    priors = np.full(inputs.shape[1], _TOTAL_FEATURE_VARIANCE / (inputs.shape[1] - 1))
    priors[0] = _SCORE_VARIANCE
    kernel = (inputs * priors) @ inputs.T + _INTERCEPT_VARIANCE
    inverse = np.linalg.inv(kernel + np.eye(len(responses)))
    duals = inverse @ responses
    held_out = responses.copy()
    for group in np.unique(groups):
        rows = groups == group
        held_out[rows] -= np.linalg.solve(inverse[np.ix_(rows, rows)], duals[rows])

    cutoffs = _fit_finite_cutoffs(held_out, truth, target)
    state |= {
        "weights": priors * (duals @ inputs),
        "level": np.array(_INTERCEPT_VARIANCE * duals.sum()),
        "cutoffs": cutoffs,
    }
    state |= fit_calibration(HeldOut(classify_by_cutoffs(held_out, cutoffs).logits, truth), target)
    is_positive = truth >= target.first_referred
    referral_limit = _compute_referral_limit(held_out, is_positive, groups, sensitivity)
    limit_logits = classify_by_cutoffs(np.array([referral_limit]), cutoffs).logits
    threshold = compute_score(compute_probabilities(state, limit_logits))
    return Head(ADAPTED_HEAD_KIND, state | {"threshold": threshold.reshape(())})


def _compute_referral_limit(
    values: Array, is_positive: Array, groups: Array, sensitivity: float
) -> float:
    """Use Student's prediction limit, which varies less in a small sample than a quantile does."""
    positives = values[is_positive]
    patient_count = max(2, len(np.unique(groups[is_positive])))
    deviations = stdtrit(patient_count - 1, sensitivity) * np.sqrt(1 + 1 / patient_count)
    limit = positives.mean() - deviations * positives.std(ddof=1)
    return float(min(limit, np.quantile(values[~is_positive], _ENOUGH_SPECIFICITY)))


def _build_grade_responses(target: Target) -> Array:
    """Return the value that the ridge regression is fitted to for each grade."""
    is_referred = np.array(target.class_of_grade) >= target.first_referred
    return np.asarray(np.arange(len(is_referred)) + _REFERRAL_GAP * is_referred, float)


def _fit_finite_cutoffs(values: Array, truth: Array, target: Target) -> Array:
    """Fit cut-offs. A first or last class without labels gets one midway to its response."""
    responses = _build_grade_responses(target)
    midpoints = ((responses[:-1] + responses[1:]) / 2)[np.diff(target.class_of_grade) > 0]
    cutoffs = fit_cutoffs(values, truth, len(target.classes))
    finite = cutoffs[np.isfinite(cutoffs)]
    cutoffs = np.where(cutoffs == -np.inf, np.minimum(midpoints, finite.min()), cutoffs)
    return np.where(cutoffs == np.inf, np.maximum(midpoints, finite.max()), cutoffs)
