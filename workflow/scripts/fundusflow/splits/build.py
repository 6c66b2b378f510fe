"""The splits step: which images are trained on and which are tested, in every fold."""

from pathlib import Path

import numpy as np
import pandas as pd

from fundusflow.common.errors import UserError
from fundusflow.scoring.targets import Target
from fundusflow.splits import designs
from fundusflow.splits.balance import oversample_classes
from fundusflow.splits.settings import FINAL, Flaw, Split
from fundusflow.splits.stable_folds import select_nested_subset
from fundusflow.tables.csv_files import read_table, write_table

_COLUMNS = ["image_id", "group", "fold", "role", "truth", "grade", "sha256", "view"]
_OPTIONAL_COLUMNS = ["repeat", "test_value"]


def build_splits(
    cohort: Path,
    target: Target,
    split: Split,
    folds: Path,
    split_file: Path | None = None,
    flaw: Flaw | None = None,
    fraction: float = 1,
    view_count: int = 0,
    class_size: int | None = None,
) -> None:
    """Write a row per image and fold to `folds`, with a final fold if several folds are tested.

    `flaw` introduces a deliberate leak, for the leakage audit. `fraction` keeps that share of each
    fold's training groups, for the learning curve. Neither is shipped, so neither has a final fold.

    A flaw may use `view_count` augmented views of an image. It resamples each class to `class_size`
    rows, or else to the size of the largest class.
    """
    images = read_table(cohort).assign(view=0)
    training_images = _apply_flaw(
        images[images["role"] == "train"], flaw, split.seed, view_count, class_size
    )
    if split_file:
        test_folds = list(designs.split_by_file(training_images, split_file, str(split.file)))
    elif split.by:
        test_folds = list(designs.split_by_column(training_images, split.by))
    elif split.folds or split.holdout:
        test_folds = list(designs.split_at_random(training_images, split))
    else:
        test_folds = [images]

    fold_tables = []
    for fold_index, fold_rows in enumerate(test_folds):
        kept_rows = _subsample_training_groups(fold_rows, fraction, split.seed)
        _check_fold(kept_rows, f"Fold {fold_index + 1} of {len(test_folds)}", target, fraction)
        fold_tables.append(kept_rows.assign(fold=fold_index))
    if len(test_folds) > 1 and not flaw and fraction == 1:
        is_used = images.index.isin(np.concatenate([rows.index for rows in test_folds]))
        final_rows = images[is_used | (images["role"] == "test")]
        fold_tables.append(final_rows.assign(fold=FINAL, repeat=0, test_value=""))
    columns = _COLUMNS + [name for name in _OPTIONAL_COLUMNS if name in test_folds[0]]
    write_table(pd.concat(table[columns] for table in fold_tables), folds)


def _apply_flaw(
    images: pd.DataFrame, flaw: Flaw | None, seed: int, view_count: int, class_size: int | None
) -> pd.DataFrame:
    """Make every row its own group, after oversampling or augmenting as `flaw` says."""
    if flaw is None:
        return images
    if flaw == "augment_first":
        images = pd.concat([images, images.assign(view=1)])
    elif flaw != "folds_by_image":
        random = np.random.default_rng(seed)
        rows, views = oversample_classes(images["truth"].to_numpy(), view_count, random, class_size)
        images = images.iloc[rows].assign(view=views)
    copy_numbers = images.groupby("image_id").cumcount().astype(str)
    return images.assign(group=images["image_id"] + "#" + copy_numbers)


def _subsample_training_groups(fold_rows: pd.DataFrame, fraction: float, seed: int) -> pd.DataFrame:
    """Keep all test rows, and `fraction` of the training groups."""
    if fraction == 1:
        return fold_rows
    is_training = (fold_rows["role"] == "train").to_numpy()
    training_rows = fold_rows[is_training]
    is_kept = ~is_training
    is_kept[is_training] = select_nested_subset(
        training_rows["group"].to_numpy(), training_rows["truth"].to_numpy(), fraction, seed
    )
    return fold_rows[is_kept]


def _check_fold(fold_rows: pd.DataFrame, fold_label: str, target: Target, fraction: float) -> None:
    """Raise `UserError` if the fold has no test image, or no training image of some class."""
    trained_classes = set(fold_rows.loc[fold_rows["role"] == "train", "truth"])
    # A class that is absent from all the data is not the split's fault, but a single class is.
    required_classes = set(fold_rows["truth"])
    if len(required_classes) <= 1:
        required_classes = set(range(len(target.classes)))
    missing_classes = required_classes - trained_classes
    # A rare class may occur at one site only, or be too rare for a small `fraction`.
    allows_missing = len(trained_classes) > 1 and ("test_value" in fold_rows or fraction < 1)
    if not (fold_rows["role"] == "test").any():
        problem = "would have no test image"
    elif missing_classes and not allows_missing:
        problem = f"would have no '{target.classes[min(missing_classes)]}' image to train on"
    else:
        return
    class_summaries = []
    for class_index, class_name in enumerate(target.classes):
        class_groups = fold_rows.loc[fold_rows["truth"] == class_index, "group"]
        class_summaries.append(
            f"{class_name}: {len(class_groups):,} images in {class_groups.nunique():,} groups"
        )
    raise UserError(
        f"{fold_label} {problem}. There are {fold_rows['group'].nunique():,} groups (patients, or"
        f" sets of duplicates). {'; '.join(class_summaries)}. Use fewer folds, a coarser `target`,"
        " or more patients."
    )
