"""Standardise features for ridge regression."""

from fundusflow.classifiers.base import State
from fundusflow.common.arrays import Array

_MAX_DEVIATIONS = 5


def fit_scaling(features: Array) -> State:
    """Return each feature's mean and standard deviation, the latter kept above zero."""
    deviations = features.std(axis=0)
    return {
        "centre": features.mean(axis=0),
        "spread": deviations + 1e-3 * deviations.mean() + 1e-12,
    }


def standardise_features(state: State, features: Array) -> Array:
    """Return z-scores, clipped so that no single feature decides a grade on a new camera."""
    inputs: Array = features - state["centre"]
    inputs /= state["spread"]
    return inputs.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS, out=inputs)
