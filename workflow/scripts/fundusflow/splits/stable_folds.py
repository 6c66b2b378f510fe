"""A study's outer splits, which change little when a few patients or labels change.

Each group belongs to the stratum of its highest class. The groups of a stratum are ordered by a
seeded hash of their names, and that order is cut into blocks. Adding, removing or relabelling a
group therefore moves only the groups next to a cut, and the result depends on no earlier run.
"""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd

from fundusflow.common.arrays import Array

_GOLDEN_RATIO_CONJUGATE = (5**0.5 - 1) / 2


def hash_to_unit_interval(keys: Iterable[str], salt: str) -> Array:
    """Map each key to a number in [0, 1) that depends only on that key and `salt`."""
    digests = [hashlib.sha256(f"{salt}\0{key}".encode()).digest() for key in keys]
    return np.array([int.from_bytes(digest[:6], "big") / 2**48 for digest in digests])


def assign_stable_folds(groups: Array, classes: Array, fold_count: int, seed: int) -> Array:
    """Return each row's fold, stratified by class, with all rows of a group in one fold.

    No fold is empty if there are at least `fold_count` groups.
    """
    group_table = _order_groups(groups, classes, seed)
    # Each stratum rounds at another offset, so that their remainders go to different folds.
    offsets = (0.5 + group_table["stratum"] * _GOLDEN_RATIO_CONJUGATE) % 1
    group_folds = (_compute_positions(group_table, offsets) * fold_count).astype(int)
    _spread_rare_classes(group_folds, groups, classes, fold_count)
    _fill_empty_folds(group_folds, fold_count)
    return group_folds.loc[groups].to_numpy()


def select_stable_holdout(groups: Array, classes: Array, fraction: float, seed: int) -> Array:
    """Return a row mask of about `fraction` of each stratum, and of at least one group."""
    group_table = _order_groups(groups, classes, seed)
    positions = _compute_positions(group_table, 0.5)
    test_groups = positions.index[positions >= min(1 - fraction, positions.max())]
    return pd.Index(groups).isin(test_groups)


def select_nested_subset(groups: Array, classes: Array, fraction: float, seed: int) -> Array:
    """Return a row mask of `fraction` of each stratum's groups, and of at least one of each.

    With the same `seed`, the subset of a larger `fraction` contains that of a smaller one.
    """
    group_table = _order_groups(groups, classes, seed, purpose="subset")
    kept_groups: list[str] = []
    for _, stratum in group_table.groupby("stratum"):
        kept_groups.extend(stratum.index[: max(1, round(fraction * len(stratum)))])
    return pd.Index(groups).isin(kept_groups)


def _order_groups(groups: Array, classes: Array, seed: int, purpose: str = "folds") -> pd.DataFrame:
    """Return a row per group in hash order, with its `stratum` and its `weight`.

    The weight is the number of the group's rows that have its highest class.
    """
    rows = pd.DataFrame({"group": groups, "truth": classes})
    rows["stratum"] = rows.groupby("group")["truth"].transform("max")
    highest_rows = rows[rows["truth"] == rows["stratum"]]
    group_table = highest_rows.groupby("group").agg(
        stratum=("stratum", "first"), weight=("stratum", "size")
    )
    hashes = hash_to_unit_interval(group_table.index, salt=f"{purpose}-{seed}")
    return group_table.iloc[np.argsort(hashes, kind="stable")]


def _compute_positions(
    group_table: pd.DataFrame, offsets: "pd.Series[float] | float"
) -> "pd.Series[float]":
    """Return each group's position in [0, 1) along its stratum's cumulative weight."""
    weights = group_table.groupby("stratum")["weight"]
    preceding_weight = weights.cumsum() - group_table["weight"]
    positions: pd.Series[float] = preceding_weight + offsets * group_table["weight"]
    return positions / weights.transform("sum")


def _spread_rare_classes(
    group_folds: "pd.Series[int]", groups: Array, classes: Array, fold_count: int
) -> None:
    """Move one group of any class that lies in a single fold, so that each fold can train on it."""
    for class_index in np.unique(classes):
        class_folds = group_folds[group_folds.index.isin(groups[classes == class_index])]
        if len(class_folds) > 1 and class_folds.nunique() == 1:
            group_folds[class_folds.index[-1]] = (class_folds.iloc[-1] + 1) % fold_count


def _fill_empty_folds(group_folds: "pd.Series[int]", fold_count: int) -> None:
    """Move one group from the largest fold to each empty fold."""
    for fold in range(fold_count):
        group_counts = np.bincount(group_folds, minlength=fold_count)
        if group_counts[fold] == 0 and group_counts.max() > 1:
            donor_groups = group_folds.index[group_folds == group_counts.argmax()]
            group_folds[donor_groups[-1]] = fold
