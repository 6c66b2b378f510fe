"""Inner splits of a training set: stratified by class, and never dividing a group.

Training sets can be very small, so these splits optimise class balance. A study's outer splits
must also survive edits to the data, and are in `stable_folds`.
"""

from collections.abc import Sequence

import numpy as np

from fundusflow.common.arrays import Array


def assign_folds(groups: Array, classes: Array, fractions: Sequence[float], seed: int) -> Array:
    """Return each row's fold, so that fold `i` has about `fractions[i]` of every class.

    Groups are assigned in descending size, each to the fold with the largest deficit in the
    group's classes. With equal `fractions`, no fold is empty if there are enough groups.
    """
    _, row_groups = np.unique(groups, return_inverse=True)
    class_counts = np.zeros((row_groups.max() + 1, classes.max() + 1))
    np.add.at(class_counts, (row_groups, classes), 1)
    class_weights = 1 / np.maximum(class_counts.sum(axis=0), 1)
    group_order = np.random.default_rng(seed).permutation(len(class_counts))
    group_order = group_order[np.argsort(-class_counts[group_order].sum(axis=1), kind="stable")]

    # The small constant breaks ties in favour of the smallest fold.
    group_weights = class_counts * class_weights + 1e-6 / len(classes)
    inverse_fractions = 1 / np.asarray(fractions)
    fold_class_counts = np.zeros((len(fractions), class_counts.shape[1]))
    group_folds = np.empty(len(class_counts), int)
    for group in group_order:
        fold_loads = (fold_class_counts + class_counts[group] / 2) @ group_weights[group]
        fold = (fold_loads * inverse_fractions).argmin()
        group_folds[group] = fold
        fold_class_counts[fold] += class_counts[group]
    return group_folds[row_groups]


def assign_equal_folds(groups: Array, classes: Array, fold_count: int, seed: int) -> Array:
    """Return each row's fold, among `fold_count` folds of equal size."""
    return assign_folds(groups, classes, [1 / fold_count] * fold_count, seed)


def select_holdout_rows(groups: Array, classes: Array, fraction: float, seed: int) -> Array:
    """Return a mask of about `fraction` of the rows, and of at least one group."""
    is_held_out = assign_folds(groups, classes, [1 - fraction, fraction], seed) == 1
    if not is_held_out.any():
        # `fraction` of every class rounds to zero groups, so take one from the largest class.
        candidate_groups = groups[classes == np.bincount(classes).argmax()]
        is_held_out = groups == np.random.default_rng(seed).choice(candidate_groups)
    return np.asarray(is_held_out)


def select_validation_rows(groups: Array, classes: Array, fraction: float, seed: int) -> Array:
    """Return the mask of a network's validation rows, which is all false if `fraction` is 0."""
    if not fraction:
        return np.zeros(len(groups), bool)
    return select_holdout_rows(groups, classes, fraction, seed)
