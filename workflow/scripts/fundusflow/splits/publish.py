"""The publish_splits step: a study's folds and images under fixed names, with its external sets."""

from pathlib import Path

import pandas as pd

from fundusflow.common.errors import UserError
from fundusflow.scoring.targets import Target
from fundusflow.splits.cohort import (
    LEFT_OUT,
    mark_overlap,
    merge_groups_across_datasets,
    pool_images,
)
from fundusflow.splits.held_out import HELD_OUT_LOCATION, HELD_OUT_ROLE
from fundusflow.splits.settings import FINAL
from fundusflow.tables.csv_files import read_table, write_table


def publish_splits(
    folds: Path,
    pooled: Path,
    pooled_left_out: Path,
    external_manifests: dict[str, Path],
    external_pairs: Path | None,
    sites: dict[str, str],
    target: Target,
    splits: Path,
    cohort: Path,
    left_out: Path,
    pooled_held_out: Path | None = None,
) -> None:
    """Write the study's `splits`, `cohort` and `left_out` tables.

    An external image that overlaps the training data or the held-out test set is left out of the
    external set, so that adding such a set changes no model.
    """
    fold_rows, images = read_table(folds), read_table(pooled).assign(reason="")
    images.loc[~images["image_id"].isin(fold_rows["image_id"]), "reason"] = "not in the split file"
    if external_pairs:
        own_tables = [images]
        if pooled_held_out:
            own_tables.append(read_table(pooled_held_out))
        external_images = _mark_external_overlap(
            external_images=pool_images(external_manifests, sites, target, with_prefix=True),
            own_images=pd.concat(own_tables),
            training_ids=fold_rows.loc[fold_rows["role"] == "train", "image_id"],
            pairs=external_pairs,
        )
        _check_external_sets_remain(external_images, list(external_manifests))
        images = pd.concat([images, external_images.drop(columns="split")])
    test_fold_rows = fold_rows[fold_rows["fold"] != FINAL]
    left_out_tables = [
        read_table(pooled_left_out),
        images.loc[images["reason"] != "", LEFT_OUT],
        *_list_images_dropped_per_fold(test_fold_rows, images),
    ]
    write_table(pd.concat(left_out_tables), left_out)
    write_table(images[images["reason"] == ""].drop(columns="reason"), cohort)
    write_table(test_fold_rows, splits)


def _mark_external_overlap(
    external_images: pd.DataFrame,
    own_images: pd.DataFrame,
    training_ids: "pd.Series[str]",
    pairs: Path,
) -> pd.DataFrame:
    """Return `external_images`, with a `reason` for each that shares a group with an own image."""
    images = pd.concat([own_images, external_images.assign(role="external")], ignore_index=True)
    images["group"] = merge_groups_across_datasets(images, pairs)
    is_external = images["role"] == "external"
    is_training = images["image_id"].isin(training_ids) & ~is_external
    mark_overlap(images, is_external, images[is_training], "the training data")
    mark_overlap(images, is_external, images[images["role"] == HELD_OUT_ROLE], HELD_OUT_LOCATION)
    return images[is_external]


def _check_external_sets_remain(images: pd.DataFrame, dataset_names: list[str]) -> None:
    for name in dataset_names:
        reasons = images.loc[images["dataset"] == name, "reason"]
        if (reasons != "").all():
            raise UserError(
                f"No image of the external dataset {name} is left to test on (the first:"
                f" {reasons.iloc[0]}). Check that it holds other images than the training ones."
            )


def _list_images_dropped_per_fold(
    fold_rows: pd.DataFrame, images: pd.DataFrame
) -> list[pd.DataFrame]:
    """Return, for each fold of a split by column, the images that it does not use."""
    if "test_value" not in fold_rows:
        return []
    training_images = images[images["role"] == "train"]
    tables = []
    for value, rows in fold_rows.groupby("test_value"):
        dropped = training_images[~training_images["image_id"].isin(rows["image_id"])]
        reason = f"not trained on while {value} is tested, for a duplicate or patient there"
        tables.append(dropped.assign(reason=reason)[LEFT_OUT])
    return tables
