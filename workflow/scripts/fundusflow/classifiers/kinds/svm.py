"""scikit-learn's SVC. libsvm solves it, on a precomputed kernel matrix if memory allows."""

from itertools import combinations
from typing import Any

import numpy as np

from fundusflow.classifiers import base
from fundusflow.classifiers.inner_folds import cross_validate
from fundusflow.classifiers.kernels import KERNEL_NAMES, Kernel
from fundusflow.classifiers.parameters import configure_estimator
from fundusflow.classifiers.spec import ClassifierSpec
from fundusflow.common.arrays import Array, split_row_blocks
from fundusflow.common.memory import get_available_memory_mb

MAX_PRECOMPUTED_ROWS = 36_000
"""The matrix then takes 10.4 GB. Beyond, libsvm computes kernel values itself, far more slowly."""
_USABLE_MEMORY_FRACTION = 0.9
_ROWS_PER_BLOCK = 1024


def fit_svm(training_set: base.TrainingSet, params: base.Params, seed: int) -> base.FitResult:
    """Fit the SVM. Its inner folds use the same `gamma`, so that their margins are comparable."""
    from sklearn.svm import SVC

    estimator = configure_estimator(SVC(), params, seed)
    if estimator.kernel not in KERNEL_NAMES:
        raise ValueError(
            f"`kernel` must be one of {', '.join(KERNEL_NAMES)}; got {estimator.kernel!r}"
        )
    if estimator.break_ties or estimator.probability is True:
        raise ValueError(
            "remove `break_ties` and `probability`; probabilities are always calibrated"
        )
    estimator.gamma = _resolve_gamma(estimator.gamma, training_set.features)
    hyperparameters = estimator.get_params()
    kernel = Kernel(estimator.kernel, estimator.gamma, estimator.degree, estimator.coef0)

    def compute_logits(train_rows: Array, test_rows: Array) -> Array:
        state = _run_libsvm(estimator, kernel, training_set.select_rows(train_rows))
        blocks = split_row_blocks(training_set.features[test_rows], _ROWS_PER_BLOCK)
        return np.vstack([apply_svm(state, block).logits for block in blocks])

    return base.FitResult(
        _run_libsvm(estimator, kernel, training_set),
        held_out=cross_validate(training_set, seed, compute_logits),
        hyperparameters=hyperparameters,
    )


def apply_svm(state: base.State, features: Array) -> base.ClassifierOutput:
    """Predict by one-against-one votes, as libsvm does. A class's logit is its mean margin."""
    matrix = Kernel.from_array(state["kernel"]).compute_matrix(features, state["support"])
    class_count = len(state["present"])
    # The support vectors are sorted by class.
    boundaries = np.cumsum(state["counts"])[:-1]
    matrix_by_class = np.split(matrix, boundaries, axis=1)
    duals_by_class = np.split(state["dual"], boundaries, axis=1)
    votes = np.zeros((len(features), class_count))
    logits = np.zeros((len(features), class_count))
    for pair_index, (first, second) in enumerate(combinations(range(class_count), 2)):
        margin = (
            matrix_by_class[first] @ duals_by_class[first][second - 1]
            + matrix_by_class[second] @ duals_by_class[second][first]
            + state["intercept"][pair_index]
        )
        votes[:, first] += margin > 0
        votes[:, second] += margin <= 0
        logits[:, first] += margin / class_count
        logits[:, second] -= margin / class_count
    predicted = state["present"][votes.argmax(axis=1)]
    return base.ClassifierOutput(predicted, base.expand_to_all_classes(state, logits))


def _resolve_gamma(gamma: Any, features: Array) -> Any:
    """Replace `scale` and `auto` with the numbers that scikit-learn defines them as."""
    if gamma == "scale":
        return 1 / (features.shape[1] * (float(features.var(dtype=float)) or 1))
    if gamma == "auto":
        return 1 / features.shape[1]
    return gamma


def _run_libsvm(estimator: Any, kernel: Kernel, training_set: base.TrainingSet) -> base.State:
    features = training_set.features.astype(np.float64)
    row_count = len(features)
    fits_in_memory = (
        _compute_matrix_mb(row_count) <= _USABLE_MEMORY_FRACTION * get_available_memory_mb()
    )
    if row_count <= MAX_PRECOMPUTED_ROWS and fits_in_memory:
        estimator.set_params(kernel="precomputed")
        estimator.fit(kernel.compute_matrix(features, features), training_set.truth)
    else:
        estimator.set_params(kernel=kernel.name)
        estimator.fit(features, training_set.truth)
    sign = -1 if len(estimator.classes_) == 2 else 1  # scikit-learn negates the binary case.
    return base.build_class_state(training_set) | {
        "kernel": kernel.to_array(),
        "support": training_set.features[estimator.support_],
        "counts": estimator.n_support_,
        "dual": sign * estimator.dual_coef_,
        "intercept": sign * estimator.intercept_,
    }


def _compute_matrix_mb(row_count: int) -> float:
    return 8e-6 * row_count**2


def _estimate_solver_mb(row_count: int, feature_count: int) -> float:
    # `row_count` is an upper bound, so a fit may be under the limit when the estimate is over it.
    return _compute_matrix_mb(min(row_count, MAX_PRECOMPUTED_ROWS)) / _USABLE_MEMORY_FRACTION


SPEC = ClassifierSpec(
    fit=fit_svm,
    apply=apply_svm,
    stores_training_features=True,
    estimate_solver_mb=_estimate_solver_mb,
)
