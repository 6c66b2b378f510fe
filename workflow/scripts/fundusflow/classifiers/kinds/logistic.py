"""The linear probe: scikit-learn's LogisticRegression on standardised features."""

import warnings

from fundusflow.classifiers import base
from fundusflow.classifiers.dense import apply_layers, build_dense_state
from fundusflow.classifiers.parameters import configure_estimator
from fundusflow.classifiers.spec import ClassifierSpec


def fit_logistic(training_set: base.TrainingSet, params: base.Params, seed: int) -> base.FitResult:
    """Fit the regression, and merge it with the scaling into one dense layer."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(training_set.features)
    estimator = configure_estimator(LogisticRegression(max_iter=1000), params, seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        estimator.fit(scaler.transform(training_set.features), training_set.truth)
    weights = (estimator.coef_ / scaler.scale_).T
    biases = estimator.intercept_ - scaler.mean_ @ weights
    state = build_dense_state([weights], [biases], "identity") | base.build_class_state(
        training_set
    )
    return base.FitResult(state, hyperparameters=estimator.get_params())


SPEC = ClassifierSpec(fit=fit_logistic, apply=apply_layers)
