"""scikit-learn's AdaBoostClassifier, on decision stumps."""

import numpy as np

from fundusflow.classifiers import base
from fundusflow.classifiers.parameters import configure_estimator
from fundusflow.classifiers.spec import ClassifierSpec
from fundusflow.classifiers.trees import average_leaf_values, build_tree_state
from fundusflow.common.arrays import Array


def fit_adaboost(training_set: base.TrainingSet, params: base.Params, seed: int) -> base.FitResult:
    """Fit the stumps, and store each leaf's weighted vote as its value."""
    from sklearn.ensemble import AdaBoostClassifier

    estimator = configure_estimator(AdaBoostClassifier(), params, seed)
    estimator.fit(training_set.features, training_set.truth)
    class_count = len(estimator.classes_)
    stumps = estimator.estimators_
    weights = estimator.estimator_weights_[: len(stumps)]
    # SAMME adds a stump's weight to one class, and subtracts it from the others in equal parts.
    votes = np.where(np.eye(class_count), 1, -1 / (class_count - 1)) / (class_count - 1)
    node_values = []
    for stump, weight in zip(stumps, weights, strict=True):
        node_classes = stump.tree_.value[:, 0].argmax(axis=1)
        node_values.append(votes[node_classes] * weight / weights.mean())
    state = build_tree_state(stumps, node_values) | base.build_class_state(training_set)
    return base.FitResult(state, hyperparameters=estimator.get_params())


def apply_adaboost(state: base.State, features: Array) -> base.ClassifierOutput:
    """Classify by the mean weighted vote of the stumps."""
    return base.classify_by_logits(state, average_leaf_values(state, features))


SPEC = ClassifierSpec(fit=fit_adaboost, apply=apply_adaboost, is_slow=True)
