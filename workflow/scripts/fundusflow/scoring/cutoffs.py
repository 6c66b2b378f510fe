"""From one number that rises with the disease to classes."""

import numpy as np

from fundusflow.common.arrays import Array


def fit_cutoffs(values: Array, truth: Array, class_count: int) -> Array:
    """Cut held-out values so that each class is predicted as often as it occurs.

    Regression shrinks towards the mean, so rounding would seldom give the extreme grades. This
    undoes the shrinkage with nothing to search, and so nothing to overfit.
    """
    shares = np.cumsum(np.bincount(truth, minlength=class_count))[:-1] / len(truth)
    cutoffs = np.quantile(values, shares)
    return np.asarray(np.select([shares == 0, shares == 1], [-np.inf, np.inf], cutoffs))
