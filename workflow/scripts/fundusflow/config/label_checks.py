"""Check each study against its datasets' listings, before any image is cropped."""

from collections import Counter
from collections.abc import Mapping
from itertools import combinations

from fundusflow.common.errors import UserError, format_first_items, prefix_errors
from fundusflow.config.schema import Config
from fundusflow.config.study import Study
from fundusflow.datasets.columns import UNLABELLED_REASONS, find_column
from fundusflow.datasets.inventory import Inventory
from fundusflow.datasets.patient_ids import normalise_patient_id
from fundusflow.splits.classes import map_values_to_classes
from fundusflow.splits.split_file import read_split_file

_DERIVED_COLUMNS = ("dataset", "width", "height", "brightness")
"""Columns that the cohort has besides those of the label tables and the quality measures."""


def check_study_labels(config: Config, inventories: Mapping[str, Inventory]) -> None:
    """Raise a `UserError` if a study's target, sites, columns or split do not fit its datasets."""
    for name, study in config.studies.items():
        # A synthetic dataset has no listing until it is drawn.
        listed = {key: inventories[key] for key in study.dataset + study.external}
        listed = {key: inventory for key, inventory in listed.items() if inventory.table}
        _check_target_values(study, listed)
        with prefix_errors(f"studies.{name}: "):
            _check_shared_patient_ids(listed)
            if listed.keys() >= set(study.dataset + study.external):
                _check_analysis_columns(study, listed)
        if study.split.file and listed.keys() >= set(study.dataset):
            with prefix_errors(f"studies.{name}.split: "):
                _check_split_file(study, listed)


def _check_target_values(study: Study, inventories: Mapping[str, Inventory]) -> None:
    if not study.target.column:
        return
    for name, inventory in inventories.items():
        column = find_column(study.target.column, inventory.rows[0])
        unlabelled_reasons = tuple(UNLABELLED_REASONS.split("|"))
        rows = [row for row in inventory.rows if not row["reason"].startswith(unlabelled_reasons)]
        example_ids = {row[column]: row["image_id"] for row in reversed(rows)}
        map_values_to_classes(Counter(row[column] for row in rows), example_ids, name, study.target)


def _check_analysis_columns(study: Study, inventories: Mapping[str, Inventory]) -> None:
    """A mistyped subgroup or reader would otherwise be refused only after every fit."""
    columns = [column for inventory in inventories.values() for column in inventory.rows[0]]
    with prefix_errors("readers: "):
        for reader in study.readers:
            find_column(reader, columns)
    with prefix_errors("subgroups: "):
        for subgroup in study.subgroups:
            if not subgroup.column.startswith("quality_"):
                find_column(subgroup.column, [*columns, *_DERIVED_COLUMNS])


def _check_shared_patient_ids(inventories: Mapping[str, Inventory]) -> None:
    """The same id in two of the user's tables may be one person, or two hospitals' numbers."""
    settings = {name: inventory.request.dataset for name, inventory in inventories.items()}
    names = [name for name, dataset in settings.items() if dataset.is_user_defined]

    def collect_ids(name: str) -> dict[str, str]:
        ids = (row["patient"] for row in inventories[name].rows if not row["reason"])
        return {normalise_patient_id(patient_id): patient_id for patient_id in ids if patient_id}

    for first, second in combinations(names, 2):
        if settings[first].site and settings[second].site:
            continue
        # A dataset without `site` is a site of its own name, which another may join.
        if (settings[first].site or first) == (settings[second].site or second):
            continue
        first_ids, second_ids = collect_ids(first), collect_ids(second)
        if shared := [patient_id for key, patient_id in first_ids.items() if key in second_ids]:
            raise UserError(
                f"the datasets {first} and {second} have {len(shared):,} patient ids in common"
                f" ({format_first_items(shared, 3)}). Are these the same people? If so, give both"
                " datasets the same site, such as `site: hospital`. If not, give each its own,"
                " such as `site: north` and `site: south`."
            )


def _check_split_file(study: Study, inventories: Mapping[str, Inventory]) -> None:
    """A test row that names no image would shrink the test set unnoticed."""
    import pandas as pd

    from fundusflow.splits.image_ids import match_ids

    assert study.split.file is not None
    folds = read_split_file(study.split.file)
    names = list(dict.fromkeys(name for fold in folds.values() for name in fold.test))
    usable_rows: list[dict[str, str]] = []
    excluded_rows: list[dict[str, str]] = []
    for dataset in study.dataset:
        prefix = f"{dataset}/" if len(study.dataset) > 1 else ""
        for row in inventories[dataset].rows:
            rows = excluded_rows if row["reason"] else usable_rows
            rows.append({"image_id": prefix + row["image_id"], "path": row["path"]})
    # An image that the dataset excludes is reported there, with its reason.
    for rows in (usable_rows, excluded_rows):
        images = pd.DataFrame(rows, columns=["image_id", "path"])
        matches = match_ids(names, images, str(study.split.file))
        names = [name for name in names if name not in matches]
    if names:
        examples = [row["image_id"] for row in usable_rows[:2]]
        raise UserError(
            f"{len(names):,} test rows of {study.split.file} name no image of"
            f" {' or '.join(study.dataset)}: {format_first_items(names, 20)}. The images have ids"
            f" such as {' and '.join(examples)}. Correct those rows, or delete them."
        )
