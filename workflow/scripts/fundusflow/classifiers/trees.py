"""Store fitted scikit-learn trees as flat arrays, and apply them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fundusflow.classifiers import base
from fundusflow.classifiers.parameters import configure_estimator
from fundusflow.common.arrays import Array

_NO_CHILD = -1


def build_tree_state(
    estimators: Sequence[Any], node_values: Sequence[Array] | None = None
) -> base.State:
    """Concatenate the trees' nodes. `node_values` replaces each node's class fractions."""
    trees = [estimator.tree_ for estimator in estimators]
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
    children = []
    for tree, root in zip(trees, roots, strict=True):
        local_children = np.column_stack([tree.children_left, tree.children_right])
        children.append(np.where(local_children < 0, _NO_CHILD, local_children + root))
    if node_values is None:
        node_values = [tree.value[:, 0] for tree in trees]
    return {
        "roots": roots,
        "children": np.concatenate(children),
        "feature": np.concatenate([tree.feature for tree in trees]),
        "split": np.concatenate([tree.threshold for tree in trees]),
        "leaves": np.concatenate(node_values),
    }


def fit_trees(
    estimator: Any, training_set: base.TrainingSet, params: base.Params, seed: int
) -> base.FitResult:
    """Fit `estimator`, which is a single tree or a forest."""
    configure_estimator(estimator, params, seed).fit(training_set.features, training_set.truth)
    state = build_tree_state(getattr(estimator, "estimators_", [estimator]))
    state |= base.build_class_state(training_set)
    return base.FitResult(state, hyperparameters=estimator.get_params())


def average_leaf_values(state: base.State, features: Array) -> Array:
    """Return, for each row, the mean over all trees of the values of the leaf that it reaches."""
    nodes = np.tile(state["roots"], (len(features), 1))
    while True:
        row_indices, tree_indices = np.nonzero(state["children"][nodes, 0] != _NO_CHILD)
        if not len(row_indices):
            return np.asarray(state["leaves"][nodes].mean(axis=1))
        parents = nodes[row_indices, tree_indices]
        goes_right = features[row_indices, state["feature"][parents]] > state["split"][parents]
        nodes[row_indices, tree_indices] = state["children"][parents, goes_right.astype(int)]


def apply_trees(state: base.State, features: Array) -> base.ClassifierOutput:
    """Classify by the mean class fractions of the trees."""
    return base.classify_by_votes(state, average_leaf_values(state, features))
