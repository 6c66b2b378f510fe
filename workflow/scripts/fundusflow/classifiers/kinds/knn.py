"""scikit-learn's KNeighborsClassifier. Its state is the training set."""

import json
from typing import Any

from fundusflow.classifiers import base
from fundusflow.classifiers.parameters import configure_estimator
from fundusflow.classifiers.spec import ClassifierSpec
from fundusflow.common.arrays import Array
from fundusflow.common.errors import UserError


def fit_knn(training_set: base.TrainingSet, params: base.Params, seed: int) -> base.FitResult:
    """Store the training set and `params`. Invalid parameters are rejected here."""
    state = base.build_class_state(training_set) | {
        "features": training_set.features,
        "truth": training_set.truth,
        "params": base.encode_text(json.dumps(params)),
    }
    return base.FitResult(state, hyperparameters=_build_estimator(state).get_params())


def apply_knn(state: base.State, features: Array) -> base.ClassifierOutput:
    """Classify by the votes of the nearest training rows."""
    estimator = _build_estimator(state)
    if estimator.n_neighbors > len(state["truth"]):
        raise UserError(
            f"knn needs {estimator.n_neighbors} neighbours, but a training set has only"
            f" {len(state['truth'])} images. Lower `n_neighbors`, or use more images."
        )
    return base.classify_by_votes(state, estimator.predict_proba(features))


def _build_estimator(state: base.State) -> Any:
    from sklearn.neighbors import KNeighborsClassifier

    params = json.loads(base.decode_text(state["params"]))
    estimator = configure_estimator(KNeighborsClassifier(), params, seed=0)
    return estimator.fit(state["features"], state["truth"])


SPEC = ClassifierSpec(
    fit=fit_knn, apply=apply_knn, stores_training_features=True, feature_copies=3.6
)
