"""Mamdani inference for many images at once: minimum for AND, maximum to aggregate, and centroid.

It uses scikit-fuzzy's membership functions, and the tests compare it with `skfuzzy.control`.
"""

import numpy as np

from fundusflow.common.arrays import Array
from fundusflow.fuzzy.rulebook import INPUTS, Condition, Rulebook

_STAGE_GRID = np.linspace(0, 100, 401)


def compute_statistics(features: Array) -> Array:
    """Return rows x `INPUTS`: the four statistics of each feature vector, before scaling."""
    columns = [
        features.mean(axis=1),
        features.max(axis=1),
        features.std(axis=1),
        features.min(axis=1),
    ]
    return np.column_stack(columns).astype(float)


def scale_statistics(rulebook: Rulebook, statistics: Array) -> Array:
    """Map each statistic from its range in `rulebook` to the interval from 0 to 100."""
    start, end = np.array([rulebook.ranges[name] for name in INPUTS], float).T
    # A constant statistic, such as the minimum after a ReLU, maps to the middle.
    fractions = np.full(statistics.shape, 0.5)
    np.divide(statistics - start, end - start, out=fractions, where=end != start)
    return np.asarray(100 * fractions.clip(0, 1))


def compute_strengths(rulebook: Rulebook, inputs: Array) -> Array:
    """Return rules x images: the firing strength of each rule."""
    memberships = {}
    for input_name, column in zip(INPUTS, inputs.T, strict=True):
        for set_name, corners in rulebook.inputs[input_name].items():
            memberships[Condition(input_name, set_name)] = _compute_membership(column, corners)
    strengths = []
    for rule in rulebook.rules:
        strengths.append(np.min([memberships[condition] for condition in rule.conditions], axis=0))
    return np.array(strengths)


def compute_stages(rulebook: Rulebook, strengths: Array) -> Array:
    """Return each image's stage from 0 to 100: the centroid of the aggregated output sets."""
    aggregate = np.zeros((strengths.shape[1], len(_STAGE_GRID)))
    for set_name, corners in rulebook.stage.items():
        is_concluded = [rule.stage == set_name for rule in rulebook.rules]
        activation = strengths[is_concluded].max(axis=0, initial=0)
        membership = _compute_membership(_STAGE_GRID, corners)
        nonzero_indices = np.flatnonzero(membership)
        support = slice(nonzero_indices[0], nonzero_indices[-1] + 1)
        clipped = np.minimum(activation[:, None], membership[support])
        np.maximum(aggregate[:, support], clipped, out=aggregate[:, support])
    aggregate[:, [0, -1]] /= 2  # The trapezoid rule.
    return np.asarray(aggregate @ _STAGE_GRID / aggregate.sum(axis=1))


def assign_grades(rulebook: Rulebook, stages: Array) -> Array:
    """Return the grade with the highest membership. Ties go to the set with the nearest centre."""
    memberships = []
    for corners in rulebook.stage.values():
        tie_breaker = 1e-6 * np.abs(stages - np.mean(corners))
        memberships.append(_compute_membership(stages, corners) - tie_breaker)
    return np.asarray(np.argmax(memberships, axis=0))


def _compute_membership(values: Array, corners: list[float]) -> Array:
    from skfuzzy import trapmf  # It imports SciPy, which planning a run does not need.

    return np.asarray(trapmf(np.ascontiguousarray(values), corners))
