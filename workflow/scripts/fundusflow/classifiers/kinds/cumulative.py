"""Ridge regressions for "grade k or more", blended over backbones and stacked into classes.

Each backbone has its own regressions, and a weight in the blend that is 0 if it does not help. Its
weight shrinks for an image whose features are unlike those in training, as from another camera.
"""

import numpy as np

from fundusflow.classifiers import base
from fundusflow.classifiers.ridge import apply_ridge, estimate_ridge_mb, fit_ridge, get_penalties
from fundusflow.classifiers.scaling import standardise_features
from fundusflow.classifiers.spec import ClassifierSpec
from fundusflow.common.arrays import Array
from fundusflow.scoring.cutoffs import fit_cutoffs
from fundusflow.scoring.targets import Target
from fundusflow.splits.folds import assign_equal_folds

NOVELTY_EXPONENT = 4
"""A backbone's weight is divided by this power of the image's novelty."""
_PENALTIES = (1.0, 3.0, 10.0)
"""Weaker penalties gain nothing on the training camera, and transfer worse to other cameras."""
_INNER_FOLD_COUNT = 5
_STACK_C = 3.0
_MAX_COMPONENT_COUNT = 64
_MAX_ROWS_FOR_COMPONENTS = 2000
_FAMILIAR_QUANTILE = 0.9


def fit_cumulative(
    training_set: base.TrainingSet, params: base.Params, seed: int
) -> base.FitResult:
    """Fit each backbone's regressions. Inner folds by group determine everything else."""
    penalties = get_penalties(params, _PENALTIES)
    target, is_scored = training_set.target, training_set.is_original
    responses = _encode_cumulatively(training_set.grade, target)
    folds = assign_equal_folds(training_set.group, training_set.grade, _INNER_FOLD_COUNT, seed)
    state = base.build_class_state(training_set)
    state["starts"] = np.cumsum(training_set.widths[:-1], dtype=int)

    held_out_values, chosen_penalties = [], []
    for index, features in enumerate(np.split(training_set.features, state["starts"], axis=1)):
        ridge = fit_ridge(
            features, responses, folds=folds, is_scored=is_scored, penalties=penalties
        )
        novelty_state = _fit_novelty(ridge.state, features, is_held_out=folds == folds[0])
        for name, array in (ridge.state | novelty_state).items():
            state[f"{index}.{name}"] = array
        held_out_values.append(ridge.held_out_values[is_scored])
        chosen_penalties.append(ridge.penalty)
    state["shares"] = _fit_blend_weights(np.array(held_out_values), responses[is_scored])
    blend = np.tensordot(state["shares"], held_out_values, axes=1)

    truth, folds = training_set.truth[is_scored], folds[is_scored]
    logits = np.empty((len(truth), len(target.classes)))
    for fold in np.unique(folds):
        is_held_out = folds == fold
        inner_state = state | _fit_stack(blend[~is_held_out], truth[~is_held_out], target)
        logits[is_held_out] = _apply_stack(inner_state, blend[is_held_out])
    state["cutoffs"] = fit_cutoffs(_compute_expected_class(logits), truth, len(target.classes))
    return base.FitResult(
        state | _fit_stack(blend, truth, target),
        held_out=base.HeldOut(logits, truth),
        hyperparameters={"penalty": chosen_penalties},
    )


def apply_cumulative(state: base.State, features: Array) -> base.ClassifierOutput:
    """Blend the backbones' regressions, and classify the expected class by the cut-offs."""
    weighted_values, weights = [], []
    for index, backbone_features in enumerate(np.split(features, state["starts"], axis=1)):
        backbone_state = _select_by_prefix(state, f"{index}.")
        novelty = _compute_novelty(backbone_state, backbone_features)
        weight = state["shares"][index] / novelty[:, None] ** NOVELTY_EXPONENT
        weighted_values.append(weight * apply_ridge(backbone_state, backbone_features))
        weights.append(weight)
    logits = _apply_stack(state, np.sum(weighted_values, axis=0) / np.sum(weights, axis=0))
    return base.ClassifierOutput(
        np.searchsorted(state["cutoffs"], _compute_expected_class(logits)), logits
    )


def _select_by_prefix(state: base.State, prefix: str) -> base.State:
    return {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}


def _encode_cumulatively(grades: Array, target: Target) -> Array:
    """Return a column for each k from 1 upwards, which is 1 where the grade is at least k."""
    return np.asarray(grades[:, None] >= np.arange(1, len(target.class_of_grade)), float)


def _fit_novelty(scaling: base.State, features: Array, is_held_out: Array) -> base.State:
    """Return principal components, and the residual that is typical of the held-out rows."""
    from sklearn.utils.extmath import randomized_svd

    rows = np.flatnonzero(~is_held_out)
    stride = len(rows) // _MAX_ROWS_FOR_COMPONENTS + 1
    sample = standardise_features(scaling, features[rows[::stride]])
    component_count = min(_MAX_COMPONENT_COUNT, min(sample.shape) // 4)
    components = sample[:0]
    if component_count:
        _, _, components = randomized_svd(sample, component_count, n_iter=2, random_state=0)
    residuals = _compute_residuals(standardise_features(scaling, features[is_held_out]), components)
    typical_residual = max(np.quantile(residuals, _FAMILIAR_QUANTILE), 1e-6)
    return {"components": components, "familiar": np.array(typical_residual)}


def _compute_novelty(state: base.State, features: Array) -> Array:
    """Return each row's residual as a multiple of the typical one, and at least 1."""
    inputs = standardise_features(state, features).astype(np.float64)
    residuals = _compute_residuals(inputs, state["components"])
    return np.asarray(np.maximum(residuals / state["familiar"], 1))


def _compute_residuals(inputs: Array, components: Array) -> Array:
    """Return each row's squared distance from the span of `components`."""
    return np.asarray((inputs**2).sum(axis=1) - ((inputs @ components.T) ** 2).sum(axis=1))


def _fit_blend_weights(values: Array, responses: Array) -> Array:
    from scipy.optimize import nnls

    weights, _ = nnls(values.reshape(len(values), -1).T, responses.ravel())
    weights += 1e-12
    return np.asarray(weights / weights.sum())


def _fit_stack(blend: Array, truth: Array, target: Target) -> base.State:
    """Fit a logistic regression. An ideal row of each grade is added, so no fold lacks a class."""
    from sklearn.linear_model import LogisticRegression

    grades = np.arange(len(target.class_of_grade))
    estimator = LogisticRegression(C=_STACK_C, max_iter=1000).fit(
        np.vstack([blend, _encode_cumulatively(grades, target)]),
        np.append(truth, target.map_grades_to_classes(grades)),
    )
    layer = np.column_stack([estimator.coef_, estimator.intercept_])
    if len(layer) == 1:
        layer = np.vstack([np.zeros_like(layer), layer])
    return {"stack": layer}


def _apply_stack(state: base.State, blend: Array) -> Array:
    layer = state["stack"][state["present"]]
    weights, biases = layer[:, :-1], layer[:, -1]
    return base.expand_to_all_classes(state, blend @ weights.T + biases)


def _compute_expected_class(logits: Array) -> Array:
    """Cut-offs on this value err by fewer grades than the most likely class does."""
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds @ np.arange(odds.shape[1]) / odds.sum(axis=1))


SPEC = ClassifierSpec(
    fit=fit_cumulative,
    apply=apply_cumulative,
    tunes_on_original_rows=True,
    feature_copies=2.5,
    estimate_solver_mb=estimate_ridge_mb,
)
