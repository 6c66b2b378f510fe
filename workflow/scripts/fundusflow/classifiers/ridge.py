"""Ridge regression on standardised features, with the penalty chosen by cross-validation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fundusflow.classifiers.base import Params, State
from fundusflow.classifiers.parameters import check_parameter_names
from fundusflow.classifiers.scaling import fit_scaling, standardise_features
from fundusflow.common.arrays import Array


class RidgeFit(NamedTuple):
    """A ridge regression with the best of several penalties."""

    state: State
    penalty: float
    held_out_values: Array
    """Rows x responses. Each row's values come from the fit that excluded its fold."""


def get_penalties(params: Params, defaults: tuple[float, ...]) -> tuple[float, ...]:
    """Return the penalties to choose among: the user's `penalty`, or else `defaults`."""
    check_parameter_names(params, ["penalty"])
    if "penalty" not in params:
        return defaults
    penalty = float(params["penalty"])
    if penalty <= 0:
        raise ValueError(f"`penalty` must be above 0; got {penalty:g}")
    return (penalty,)


def fit_ridge(
    features: Array,
    responses: Array,
    *,
    folds: Array,
    is_scored: Array,
    penalties: Sequence[float],
) -> RidgeFit:
    """Fit `responses` (rows x responses) with the penalty of least held-out squared error.

    The error is taken on the rows that `is_scored` marks. A penalty is per feature: scikit-learn's
    `alpha` is the penalty times the feature count.
    """
    state = fit_scaling(features)
    state["level"] = responses.mean(axis=0)
    inputs = standardise_features(state, features)
    equations = _NormalEquations(inputs)

    held_out_values = np.empty((len(penalties), *responses.shape))
    for fold in np.unique(folds):
        is_held_out = folds == fold
        if is_held_out.all():
            held_out_values[:] = state["level"]
            continue
        intercept = responses[~is_held_out].mean(axis=0)
        weights = equations.solve(responses - intercept, ~is_held_out, penalties)
        held_out_values[:, is_held_out] = inputs[is_held_out] @ weights + intercept
    errors = (held_out_values - responses)[:, is_scored]
    best_index = int((errors**2).mean(axis=(1, 2)).argmin())

    penalty = penalties[best_index]
    all_rows = np.ones(len(inputs), bool)
    state["weights"] = equations.solve(responses - state["level"], all_rows, [penalty])[0]
    return RidgeFit(state, penalty, held_out_values[best_index])


def apply_ridge(state: State, features: Array) -> Array:
    """Return the predicted responses."""
    weights = state["weights"].astype(np.float64)
    return np.asarray(standardise_features(state, features) @ weights + state["level"])


def estimate_ridge_mb(row_count: int, feature_count: int) -> float:
    """Return the memory of three float32 copies of the Gram matrix, in MB."""
    return 12e-6 * min(row_count, feature_count) ** 2


class _NormalEquations:
    """One Gram matrix, of the rows or of the features if that is smaller, serves every fold."""

    def __init__(self, inputs: Array) -> None:
        self._inputs = inputs
        self._is_dual = len(inputs) <= inputs.shape[1]
        self._gram = inputs @ inputs.T if self._is_dual else inputs.T @ inputs

    def solve(self, responses: Array, is_included: Array, penalties: Sequence[float]) -> Array:
        """Return penalties x features x responses: the weights fitted on the included rows."""
        from scipy.linalg import lu_factor, lu_solve

        inputs = self._inputs
        responses = responses.astype(np.float32) * is_included[:, None]
        if self._is_dual:
            gram = self._gram[np.ix_(is_included, is_included)]
            right_side = responses[is_included]
        else:
            excluded_inputs = inputs[~is_included]
            gram = self._gram - excluded_inputs.T @ excluded_inputs
            right_side = inputs.T @ responses
        solutions = []
        for penalty in penalties:
            matrix = gram.copy().T  # It is symmetric, and LAPACK expects column-major order.
            matrix[np.diag_indices(len(matrix))] += penalty * inputs.shape[1]
            solutions.append(lu_solve(lu_factor(matrix, overwrite_a=True), right_side))
        if self._is_dual:
            return np.asarray(inputs[is_included].T @ np.array(solutions))
        return np.array(solutions)
