"""The cohort step: pool a study's datasets, and leave out what would leak into its test data."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from fundusflow.common.errors import UserError, format_first_items
from fundusflow.datasets.columns import FROM_DICOM, PATIENT_SOURCE, UNLABELLED_REASONS, find_column
from fundusflow.datasets.groups import compute_photograph_keys, merge_groups, normalise_patient_ids
from fundusflow.scoring.targets import Target
from fundusflow.splits.classes import map_values_to_classes
from fundusflow.splits.held_out import (
    HELD_OUT_LOCATION,
    HELD_OUT_REASON,
    HELD_OUT_ROLE,
    select_held_out_images,
)
from fundusflow.tables.csv_files import read_table, write_table
from fundusflow.tables.values import normalise_value

LEFT_OUT = ["image_id", "dataset", "reason"]


def build_cohort(
    manifests: dict[str, Path],
    sites: dict[str, str],
    pairs: Path | None,
    target: Target,
    official: bool,
    cohort: Path,
    left_out: Path,
    test_fraction: float | None = None,
    held_out: Path | None = None,
) -> None:
    """Write every image of the study with its `role`: `train`, or `test` in the official split.

    The images of `test_fraction` of the patients go to `held_out` instead. `left_out` lists them
    too, and neither it nor `cohort` depends on their labels.
    """
    images = pool_images(manifests, sites, target, with_prefix=len(manifests) > 1)
    if pairs:
        images["group"] = merge_groups_across_datasets(images, pairs)
    images["role"] = images["split"].where(official & (images["split"] == "test"), "train")
    held_out_images = _hold_out_test_set(images, test_fraction)
    test_images = images[(images["role"] == "test") & (images["reason"] == "")]
    mark_overlap(images, images["role"] == "train", test_images, "the official test split")
    included = images[images["reason"] == ""].drop(columns=["split", "reason"])
    if not (included["role"] == "train").any():
        raise UserError(
            f"No image of {' and '.join(manifests)} is left to train on:"
            f" {format_first_items(list(images['reason'].unique()), 2)}. Check `target` and"
            " `split`."
        )
    write_table(images.loc[images["reason"] != "", LEFT_OUT], left_out)
    write_table(included, cohort)
    if held_out:
        write_table(held_out_images, held_out)


def _hold_out_test_set(images: pd.DataFrame, test_fraction: float | None) -> pd.DataFrame:
    """Return the held-out rows, and set the `reason` of these and their duplicates in `images`."""
    if not test_fraction:
        return images.iloc[:0]
    is_held_out = select_held_out_images(images, test_fraction)
    if not is_held_out.any():
        raise UserError(
            f"split.test_fraction: {test_fraction:g} of {images['group'].nunique():,} patients"
            " selects nobody. Raise it, or remove it."
        )
    held_out_images = images[is_held_out].assign(role=HELD_OUT_ROLE)
    images.loc[is_held_out, "reason"] = HELD_OUT_REASON
    mark_overlap(images, ~is_held_out, held_out_images, HELD_OUT_LOCATION)
    return held_out_images


def pool_images(
    manifests: Mapping[str, Path], sites: Mapping[str, str], target: Target, with_prefix: bool
) -> pd.DataFrame:
    """Concatenate manifests, with each image's `truth`, or the `reason` why it has none."""
    tables = []
    for name in sorted(manifests):
        table = assign_truth(read_table(manifests[name]), name, target).assign(dataset=name)
        if with_prefix:
            table[["image_id", "group"]] = f"{name}/" + table[["image_id", "group"]]
        keys = normalise_patient_ids(table["patient"])
        table["patient"] = (f"{sites[name]}/" + keys).where(keys != "", "")
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def merge_groups_across_datasets(images: pd.DataFrame, pairs: Path) -> list[str]:
    """Return each pooled image's group, merged by patients and by the duplicates in `pairs`."""
    _check_shared_dicom_ids(images)
    photographs = compute_photograph_keys(images["sha256"], read_table(pairs))
    return merge_groups(images["group"], images["group"], images["patient"], photographs)


def mark_overlap(
    images: pd.DataFrame, is_candidate: "pd.Series[bool]", others: pd.DataFrame, others_name: str
) -> None:
    """Give a `reason` to the candidate images that share a group with one of the `others`."""
    partners = images["group"].map(others.groupby("group")["image_id"].first())
    has_overlap = is_candidate & partners.notna() & (images["reason"] == "")
    partner_ids = partners[has_overlap].astype(str)
    reasons = "duplicate or same patient as " + partner_ids + f" in {others_name}"
    images.loc[has_overlap, "reason"] = reasons


def assign_truth(table: pd.DataFrame, dataset: str, target: Target) -> pd.DataFrame:
    """Add each image's class as `truth`, and a `reason` where it has none.

    For a target on a column of the user's own, `grade` becomes the index of the class.
    """
    if target.column:
        column = find_column(target.column, table.columns)
        cells = table[column].astype(str)
        if column == "grade":
            cells = cells.replace("-1", "")
        value_counts = {str(value): count for value, count in cells.value_counts().items()}
        example_ids = dict(zip(cells[::-1], table["image_id"][::-1], strict=True))
        classes = map_values_to_classes(value_counts, example_ids, dataset, target)
        if column not in ("grade", "eye", "split"):
            table = table.drop(columns=column)
        table = table.assign(grade=cells.map(classes).astype(int))
    reason = f"unlabelled: no value under {target.column}" if target.column else "ungradable"
    return table.assign(
        truth=target.map_grades_to_classes(table["grade"].to_numpy()),
        reason=(table["grade"] < 0).map({True: reason, False: ""}),
    )


def count_exclusions_by_class(
    manifest: pd.DataFrame, excluded: pd.DataFrame, target: Target
) -> pd.DataFrame:
    """Return `class_name`, `labelled_count` and `excluded_count` for each class of `target`.

    `excluded_count` is the number of labelled images that were missing or could not be used.
    """
    lost = excluded[~excluded["reason"].str.match(UNLABELLED_REASONS)]
    rows = []
    for index, class_name in enumerate(target.classes):
        usable_count = _count_class(manifest, target, index)
        excluded_count = _count_class(lost, target, index)
        rows.append((class_name, usable_count + excluded_count, excluded_count))
    return pd.DataFrame(rows, columns=["class_name", "labelled_count", "excluded_count"])


def _count_class(images: pd.DataFrame, target: Target, class_index: int) -> int:
    if images.empty:
        return 0
    if target.column:
        cells = images[find_column(target.column, images.columns)].astype(str)
        class_values = map(normalise_value, target.values[class_index])
        return int(cells.map(normalise_value).isin(list(class_values)).sum())
    grades = [grade for grade, index in enumerate(target.class_of_grade) if index == class_index]
    return int(images["grade"].isin(grades).sum())


def _check_shared_dicom_ids(images: pd.DataFrame) -> None:
    """Planning compares the ids of tables and names. DICOM's are known only after decoding."""
    if PATIENT_SOURCE not in images or not (images[PATIENT_SOURCE] == FROM_DICOM).any():
        return
    rows = images[images["patient"] != ""].drop_duplicates(["dataset", "patient"])
    parts = rows["patient"].str.partition("/")
    rows = rows.assign(site=parts[0], key=parts[2])
    pairs = rows[rows[PATIENT_SOURCE] == FROM_DICOM].merge(rows, on="key", suffixes=("", "_other"))
    has_default_site = (pairs["site"] == pairs["dataset"]) | (
        pairs["site_other"] == pairs["dataset_other"]
    )
    pairs = pairs[(pairs["site"] != pairs["site_other"]) & has_default_site]
    if len(pairs):
        raise UserError(
            f"The datasets {pairs['dataset'].iloc[0]} and {pairs['dataset_other'].iloc[0]} have"
            f" DICOM patient ids in common ({format_first_items(list(pairs['key'].unique()), 3)})."
            " Are these the same people? If so, give both datasets the same site, such as `site:"
            " hospital`. If not, give each a site other than its own name, such as `site: north`"
            " and `site: south`."
        )
