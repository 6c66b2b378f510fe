"""Any scikit-learn classifier, given by its dotted name.

A linear classifier is stored as its coefficients. Any other could only be stored as a pickle, so
its state is its training set, on which it is fitted again after loading. That runs the code which
the state names, so a model directory must not contain such a state.
"""

import json
from pkgutil import resolve_name
from typing import Any

import numpy as np

from fundusflow.classifiers import base
from fundusflow.classifiers.dense import apply_layers, build_dense_state
from fundusflow.classifiers.parameters import configure_estimator
from fundusflow.classifiers.spec import ClassifierSpec
from fundusflow.common.arrays import Array
from fundusflow.common.errors import UserError

_CLASS_NAME_KEY = "_estimator"
_LOGIT_TOLERANCE = 1e-3
_MIN_AGREEMENT = 0.995


def fit_estimator(training_set: base.TrainingSet, params: base.Params, seed: int) -> base.FitResult:
    """Fit the class that `params["_estimator"]` names, with the remaining `params`."""
    class_state = base.build_class_state(training_set)
    state = class_state | {
        "features": training_set.features,
        "truth": training_set.truth,
        "settings": base.encode_text(json.dumps([params, seed])),
    }
    estimator = _get_fitted_estimator(state)
    hyperparameters = estimator.get_params()
    if hasattr(estimator, "coef_") and hasattr(estimator, "intercept_"):
        weights = np.atleast_2d(estimator.coef_).T
        biases = np.ravel(estimator.intercept_)
        linear_state = class_state | build_dense_state([weights], [biases], "identity")
        if _is_equivalent(linear_state, state, training_set.features):
            return base.FitResult(linear_state, kind="logistic", hyperparameters=hyperparameters)
    return base.FitResult(state, hyperparameters=hyperparameters)


def apply_estimator(state: base.State, features: Array) -> base.ClassifierOutput:
    """Predict with the estimator. The logits come from the most informative method that it has."""
    estimator = _get_fitted_estimator(state)
    predicted = estimator.predict(features)
    if hasattr(estimator, "decision_function"):
        output = base.classify_by_decision_values(state, estimator.decision_function(features))
    elif hasattr(estimator, "predict_proba"):
        output = base.classify_by_votes(state, estimator.predict_proba(features))
    else:
        output = base.classify_by_votes(state, predicted[:, None] == state["present"])
    if not np.isfinite(output.logits).all():
        raise UserError(
            f"{type(estimator).__name__} returned NaN or infinite scores on these features. Change"
            " its `params`, or remove it from `classifiers`."
        )
    return base.ClassifierOutput(predicted, output.logits)


def _get_fitted_estimator(state: base.State) -> Any:
    """Fit the estimator on first use, and cache it in `state` as an object that is never saved."""
    if "fitted" not in state:
        params, seed = json.loads(base.decode_text(state["settings"]))
        estimator_class = _import_classifier_class(params.pop(_CLASS_NAME_KEY))
        estimator = configure_estimator(estimator_class(), params, seed)
        container = np.empty((), object)
        container[()] = estimator.fit(state["features"], state["truth"])
        state["fitted"] = container
    return state["fitted"].item()


def _import_classifier_class(dotted_name: str) -> Any:
    from sklearn.base import ClassifierMixin

    try:
        imported = resolve_name(dotted_name)
    except (AttributeError, ImportError, ValueError) as error:
        raise ValueError(f"{dotted_name} cannot be imported ({error}). Check the name.") from None
    if not (isinstance(imported, type) and issubclass(imported, ClassifierMixin)):
        raise ValueError(f"{dotted_name} is not a scikit-learn classifier.")
    return imported


def _is_equivalent(linear_state: base.State, state: base.State, features: Array) -> bool:
    """Return whether the coefficients alone reproduce the estimator's output on `features`."""
    if linear_state["weight0"].shape[1] not in (1, len(state["present"])):
        return False
    actual = apply_layers(linear_state, features)
    expected = apply_estimator(state, features)
    tolerance = _LOGIT_TOLERANCE * np.abs(expected.logits).max()
    has_same_logits = np.allclose(actual.logits, expected.logits, rtol=0, atol=tolerance)
    agreement = float(np.mean(actual.predicted == expected.predicted))
    return has_same_logits and agreement > _MIN_AGREEMENT


SPEC = ClassifierSpec(
    fit=fit_estimator, apply=apply_estimator, stores_training_features=True, is_portable=False
)
