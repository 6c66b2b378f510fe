"""The study designs. Each yields one table per fold, in which every row has a `role`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from fundusflow.common.arrays import Array
from fundusflow.common.errors import UserError, format_first_items
from fundusflow.datasets.columns import find_column
from fundusflow.datasets.words import is_blank
from fundusflow.splits.image_ids import match_ids
from fundusflow.splits.settings import MAX_FOLDS, Split
from fundusflow.splits.split_file import read_split_file
from fundusflow.splits.stable_folds import assign_stable_folds, select_stable_holdout
from fundusflow.tables.values import normalise_value


def split_at_random(images: pd.DataFrame, split: Split) -> Iterator[pd.DataFrame]:
    """Yield the stratified folds of every repeat, or the single fold of a `holdout` split."""
    groups, classes = images["group"].to_numpy(), images["truth"].to_numpy()
    if not split.folds:
        is_test = select_stable_holdout(groups, classes, split.holdout or 0, split.seed)
        yield _assign_roles(images, is_test)
        return
    for repeat in range(split.repeats):
        row_folds = assign_stable_folds(groups, classes, split.folds, split.seed + (repeat << 32))
        for fold in range(split.folds):
            yield _assign_roles(images, row_folds == fold).assign(repeat=repeat)


def split_by_column(images: pd.DataFrame, header: str) -> Iterator[pd.DataFrame]:
    """Yield a fold that tests each value of a column.

    A group that is tested under one value is not trained on under another value in that fold.
    """
    column = header if header == "dataset" else find_column(header, images.columns)
    cells = images[column].fillna("").astype(str)
    blank_image_ids = list(images["image_id"][cells.map(is_blank)])
    if blank_image_ids:
        raise UserError(
            f"split.by: {format_first_items(blank_image_ids)} have no {header}. Fill in those"
            " cells."
        )
    values = cells.map(normalise_value)
    if not 2 <= values.nunique() <= MAX_FOLDS:
        raise UserError(
            f"split.by: {header} must have 2 to {MAX_FOLDS} distinct values among the usable"
            f" images; got {values.nunique():,} ({format_first_items(sorted(set(cells)))})."
        )
    for value in sorted(set(values)):
        is_test = values == value
        fold_rows = _assign_roles(images, is_test.to_numpy())
        is_test_group = images["group"].isin(images["group"][is_test])
        yield fold_rows.assign(test_value=cells[is_test].iloc[0])[is_test | ~is_test_group]


def split_by_file(images: pd.DataFrame, path: Path, file_name: str) -> Iterator[pd.DataFrame]:
    """Yield the folds of the split file at `path`, which messages call `file_name`."""
    folds = read_split_file(path)
    names = dict.fromkeys(name for fold in folds.values() for name in fold.train + fold.test)
    image_ids = match_ids(names, images, file_name)
    if len(image_ids) < len(names) / 2:
        unknown_names = [name for name in names if name not in image_ids]
        raise UserError(
            f"{file_name} names {format_first_items(unknown_names)}, which are not among the"
            f" study's usable images ({format_first_items(list(images['image_id']), 2)})."
        )
    for fold_label, fold in folds.items():
        training_rows = images[images["image_id"].isin([image_ids.get(n) for n in fold.train])]
        test_rows = images[images["image_id"].isin([image_ids.get(n) for n in fold.test])]
        _check_no_shared_group(training_rows, test_rows, file_name, fold_label)
        fold_rows = pd.concat([training_rows.assign(role="train"), test_rows.assign(role="test")])
        yield fold_rows.sort_index()


def _assign_roles(images: pd.DataFrame, is_test: Array) -> pd.DataFrame:
    return images.assign(role=np.where(is_test, "test", "train"))


def _check_no_shared_group(
    training_rows: pd.DataFrame, test_rows: pd.DataFrame, file_name: str, fold_label: str
) -> None:
    leaks = training_rows.merge(
        test_rows.drop_duplicates("group"), on="group", suffixes=("", "_test")
    )
    if leaks.empty:
        return
    pairs = list(leaks["image_id"] + " with " + leaks["image_id_test"])
    location = f" in fold {fold_label}" if fold_label else ""
    raise UserError(
        f"{file_name} leaks{location}: {len(pairs):,} of the training images share a patient or a"
        f" photograph with a test image ({format_first_items(pairs)}). Delete those training rows,"
        " move them to the test side, or use `split.folds`."
    )
