"""scikit-learn's MLPClassifier."""

import warnings

from fundusflow.classifiers import base
from fundusflow.classifiers.dense import apply_layers, build_dense_state
from fundusflow.classifiers.parameters import configure_estimator
from fundusflow.classifiers.spec import ClassifierSpec


def fit_mlp(training_set: base.TrainingSet, params: base.Params, seed: int) -> base.FitResult:
    """Fit the network, and store its layers as arrays."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    estimator = configure_estimator(MLPClassifier(), params, seed)
    if estimator.early_stopping:
        raise ValueError("`early_stopping` would split patients at random; set `max_iter` instead")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        estimator.fit(training_set.features, training_set.truth)
    state = build_dense_state(estimator.coefs_, estimator.intercepts_, estimator.activation)
    state |= base.build_class_state(training_set)
    return base.FitResult(state, hyperparameters=estimator.get_params())


SPEC = ClassifierSpec(fit=fit_mlp, apply=apply_layers, is_slow=True, feature_copies=3.6)
