"""Calibrate a classifier's logits on held-out rows of its training set."""

import numpy as np

from fundusflow.classifiers.base import HeldOut, State
from fundusflow.common.arrays import Array
from fundusflow.scoring.targets import Target

_MIN_SCALE = 1e-3


def compute_softmax(logits: Array) -> Array:
    """Return the probabilities of each row of `logits`."""
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def compute_probabilities(state: State, logits: Array) -> Array:
    """Return class probabilities, calibrated if `state` contains a calibration."""
    return compute_softmax(logits * state.get("sharpness", 1.0) + state.get("offsets", 0.0))


def compute_score(probabilities: Array) -> Array:
    """Return the expected class: the probability of disease, or the expected grade."""
    return np.asarray(probabilities @ np.arange(probabilities.shape[1]))


def fit_calibration(held_out: HeldOut, target: Target) -> State:
    """Return the calibration, and the calibrated scores from which a threshold is chosen.

    The result is empty if the held-out rows lack either healthy or diseased images.
    """
    is_referred = held_out.truth >= target.first_referred
    if is_referred.all() or not is_referred.any():
        return {}
    state = _fit_scale_and_offsets(held_out)
    scores = compute_score(compute_probabilities(state, held_out.logits))
    return state | {"held_out_scores": scores, "held_out_truth": held_out.truth}


def _fit_scale_and_offsets(held_out: HeldOut) -> State:
    """Fit one positive scale and an offset per class, which keeps the order of the scores."""
    from scipy.optimize import minimize

    logits = held_out.logits - held_out.logits.max(axis=1, keepdims=True)
    row_count, class_count = logits.shape
    # Label smoothing keeps the scale finite when the classes are separable.
    one_hot = np.eye(class_count)[held_out.truth]
    labels = (one_hot * row_count + 1 / class_count) / (row_count + 1)

    def compute_loss_and_gradient(parameters: Array) -> tuple[float, Array]:
        scale, offsets = parameters[0], parameters[1:]
        probabilities = compute_softmax(logits * scale + offsets)
        errors = probabilities - labels
        loss = -(labels * np.log(probabilities + 1e-300)).sum()
        gradient = np.append((errors * logits).sum(), errors.sum(axis=0))
        return loss / row_count, gradient / row_count

    initial = np.append(1.0, np.zeros(class_count))
    bounds = [(_MIN_SCALE, None)] + [(None, None)] * class_count
    optimum = minimize(compute_loss_and_gradient, initial, jac=True, bounds=bounds).x
    return {"sharpness": np.array(optimum[0]), "offsets": optimum[1:]}
