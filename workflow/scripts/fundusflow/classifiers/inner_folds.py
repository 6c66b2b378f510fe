"""Cross-validation by group inside a training set."""

from collections.abc import Callable

import numpy as np

from fundusflow.classifiers.base import HeldOut, TrainingSet
from fundusflow.common.arrays import Array
from fundusflow.splits.folds import assign_equal_folds

SUFFICIENT_ROW_COUNT = 1000
_INNER_FOLD_COUNT = 3


def cross_validate(
    training_set: TrainingSet,
    seed: int,
    compute_logits: Callable[[Array, Array], Array],
    sufficient_row_count: int = SUFFICIENT_ROW_COUNT,
) -> HeldOut:
    """Return held-out logits from `compute_logits(train_rows, test_rows)` on each inner fold.

    The remaining folds are skipped once `sufficient_row_count` healthy rows, and as many diseased
    rows, have been held out.
    """
    target = training_set.target
    folds = assign_equal_folds(training_set.group, training_set.truth, _INNER_FOLD_COUNT, seed)
    logits = [np.empty((0, len(target.classes)))]
    truth = [np.empty(0, int)]
    for fold in range(_INNER_FOLD_COUNT):
        train_rows = np.flatnonzero(folds != fold)
        test_rows = np.flatnonzero((folds == fold) & training_set.is_original)
        if len(test_rows) and len(np.unique(training_set.truth[train_rows])) > 1:
            logits.append(compute_logits(train_rows, test_rows))
            truth.append(training_set.truth[test_rows])
        is_diseased = np.concatenate(truth) >= target.first_referred
        if min(is_diseased.sum(), (~is_diseased).sum()) >= sufficient_row_count:
            break
    return HeldOut(np.concatenate(logits), np.concatenate(truth))
