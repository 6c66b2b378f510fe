"""Oversample the smaller classes of a training set."""

import numpy as np

from fundusflow.common.arrays import Array


def oversample_classes(
    classes: Array, view_count: int, random: np.random.Generator, per_class: int | None = None
) -> tuple[Array, Array]:
    """Return the indices of the rows to train on, and the view to use for each.

    Every class is resampled to `per_class` rows, or to the size of the largest class. A class uses
    all its originals, then all its first views, and so on, before any row is repeated.
    """
    present_classes, class_sizes = np.unique(classes, return_counts=True)
    sample_indices = np.arange(per_class or class_sizes.max())
    class_rows, class_views = [], []
    for class_index, class_size in zip(present_classes, class_sizes, strict=True):
        shuffled_rows = random.permutation(np.flatnonzero(classes == class_index))
        class_rows.append(shuffled_rows[sample_indices % class_size])
        class_views.append(sample_indices // class_size % (view_count + 1))
    rows, views = np.concatenate(class_rows), np.concatenate(class_views)
    order = np.lexsort((rows, views))
    return rows[order], views[order]
