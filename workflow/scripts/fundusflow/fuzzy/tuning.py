"""Fit a rulebook to a training set: its ranges, its memberships and, optionally, its rules."""

from dataclasses import replace
from itertools import product

import numpy as np

from fundusflow.common.arrays import Array
from fundusflow.fuzzy.mamdani import assign_grades, compute_stages, compute_strengths
from fundusflow.fuzzy.rulebook import GRADE_COUNT, INPUTS, Condition, FuzzySets, Rule, Rulebook
from fundusflow.scoring.cutoffs import fit_cutoffs
from fundusflow.scoring.metrics import compute_quadratic_kappa, count_confusion

_INITIAL_KNOTS = np.linspace(0, 100, 6)
_STEP_SIZES = (12.0, 8.0, 4.0)
_MIN_KNOT_GAP = 4.0
_MIN_KAPPA_GAIN = 1e-3
_PRIOR_IMAGE_COUNT = 3


def fit_ranges(rulebook: Rulebook, statistics: Array, grades: Array, orient: bool) -> Rulebook:
    """Set each missing range from the 1st to the 99th percentile.

    With `orient`, a range is reversed where that makes its input rise with the grade.
    """
    ranges = {}
    for name, column in zip(INPUTS, statistics.T, strict=True):
        bounds = np.percentile(column, [1, 99]).tolist()
        if orient and np.dot(column - column.mean(), grades) < 0:
            bounds.reverse()
        ranges[name] = bounds
    return replace(rulebook, ranges=ranges | rulebook.ranges)


def learn_rules(rulebook: Rulebook, inputs: Array, grades: Array) -> Rulebook:
    """Write a rule for every combination of sets, from the grades of the images that fire it."""
    conditions_by_input = []
    for name in INPUTS:
        conditions_by_input.append(
            [Condition(name, set_name) for set_name in rulebook.inputs[name]]
        )
    combinations = list(product(*conditions_by_input))
    blank_rules = [Rule(conditions, stage="") for conditions in combinations]
    strengths = compute_strengths(replace(rulebook, rules=blank_rules), inputs)

    # A linear trend is the prior, and so decides the combinations that no image fires.
    trend, *_ = np.linalg.lstsq(_append_ones(inputs), grades)
    centres = np.array([_compute_centre(rulebook, conditions) for conditions in combinations])
    prior_totals = _PRIOR_IMAGE_COUNT * _append_ones(centres) @ trend
    mean_grades = (strengths @ grades + prior_totals) / (strengths.sum(axis=1) + _PRIOR_IMAGE_COUNT)

    image_values = mean_grades @ strengths / np.maximum(strengths.sum(axis=0), 1e-9)
    rule_grades = np.searchsorted(fit_cutoffs(image_values, grades, GRADE_COUNT), mean_grades)
    stage_names = list(rulebook.stage)
    rules = []
    for conditions, grade in zip(combinations, rule_grades, strict=True):
        rules.append(Rule(conditions, stage_names[grade]))
    return replace(rulebook, rules=rules)


def tune_memberships(rulebook: Rulebook, inputs: Array, grades: Array) -> Rulebook:
    """Stretch each axis for the best quadratic kappa, moving one knot at a time.

    Stretching moves all of an axis's sets together. They keep their order and overlaps, so every
    input still fires a rule.
    """
    axis_count = len(INPUTS) + 1  # The last axis is the stage.
    inner_knots = range(1, len(_INITIAL_KNOTS) - 1)
    best_knots = np.tile(_INITIAL_KNOTS, (axis_count, 1))
    best_kappa = _compute_kappa(_stretch_axes(rulebook, best_knots), inputs, grades)
    for step_size, axis, knot, sign in product(
        _STEP_SIZES, range(axis_count), inner_knots, (-1, 1)
    ):
        knots = best_knots.copy()
        knots[axis, knot] += sign * step_size
        if np.diff(knots[axis]).min() < _MIN_KNOT_GAP:
            continue
        kappa = _compute_kappa(_stretch_axes(rulebook, knots), inputs, grades)
        if kappa > best_kappa + _MIN_KAPPA_GAIN:
            best_knots, best_kappa = knots, kappa
    return _stretch_axes(rulebook, best_knots)


def _append_ones(matrix: Array) -> Array:
    return np.column_stack([matrix, np.ones(len(matrix))])


def _compute_centre(rulebook: Rulebook, conditions: tuple[Condition, ...]) -> list[float]:
    return [float(np.mean(rulebook.inputs[name][set_name])) for name, set_name in conditions]


def _compute_kappa(rulebook: Rulebook, inputs: Array, grades: Array) -> float:
    """Return the kappa, or minus infinity if a set is too narrow for a valid rule file."""
    for sets in (*rulebook.inputs.values(), rulebook.stage):
        if any(corners[-1] - corners[0] < 1 for corners in sets.values()):
            return -np.inf
    stages = compute_stages(rulebook, compute_strengths(rulebook, inputs))
    matrix = count_confusion(grades, assign_grades(rulebook, stages), GRADE_COUNT)
    return float(np.nan_to_num(compute_quadratic_kappa(matrix)).item())


def _stretch_axes(rulebook: Rulebook, knots: Array) -> Rulebook:
    inputs = {}
    for axis, name in enumerate(INPUTS):
        inputs[name] = _stretch_sets(rulebook.inputs[name], knots[axis])
    return replace(rulebook, inputs=inputs, stage=_stretch_sets(rulebook.stage, knots[-1]))


def _stretch_sets(sets: FuzzySets, knots: Array) -> FuzzySets:
    return {
        name: np.interp(corners, _INITIAL_KNOTS, knots).round(4).tolist()
        for name, corners in sets.items()
    }
