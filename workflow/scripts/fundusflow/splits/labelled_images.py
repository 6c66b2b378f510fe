"""Read labels for images outside a study, with the same code as the `table` format."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from fundusflow.common.errors import UserError
from fundusflow.common.settings import format_validation_error
from fundusflow.datasets.columns import LINKED_PATIENT, find_column
from fundusflow.datasets.grades import CustomClassesError
from fundusflow.datasets.groups import merge_groups, normalise_patient_ids
from fundusflow.datasets.listing import Listing, list_dataset, list_without_checksums, parse_listing
from fundusflow.datasets.settings import Dataset
from fundusflow.datasets.tree import Tree
from fundusflow.images.locations import expand_directories
from fundusflow.scoring.targets import Target
from fundusflow.splits.cohort import assign_truth


@dataclass(frozen=True)
class LabelledImages:
    """The result of `read_labelled_images`."""

    table: pd.DataFrame
    """One row per label or image file, with `image_id`, `path`, `location`, `grade`, `truth`,
    `patient`, `eye` and `group`. `reason` is empty if the row is usable."""
    summary_lines: list[str]
    """How the labels were read, for the terminal."""


def read_labelled_images(
    image_paths: Sequence[str], target: Target, settings: Mapping[str, Any]
) -> LabelledImages:
    """Match a label table to image files, directories or a zip, without decoding any image.

    `settings` holds the keys of a `table` dataset except `format` and `path`.
    """
    tree = _build_tree(image_paths)
    try:
        dataset = Dataset(format="table", path=tree.path, **settings)
    except ValidationError as error:
        raise UserError(f"{format_validation_error(error)}.") from None
    listing = _list_labels(dataset, tree, target)
    table = pd.DataFrame(parse_listing(listing.table))
    table["grade"] = table["grade"].astype(int)
    if target.column:  # The cells of excluded rows need not be in any class.
        table.loc[table["reason"] != "", find_column(target.column, table.columns)] = ""
    labelled = assign_truth(table, "labels", target)
    labelled["reason"] = table["reason"].where(table["reason"] != "", labelled["reason"])
    labelled["location"] = table["path"].map(tree.get_location)
    patient_keys = [normalise_patient_ids(table["patient"])]
    if LINKED_PATIENT in table:
        patient_keys.append(table[LINKED_PATIENT])
    labelled["group"] = merge_groups(table["image_id"], *patient_keys)
    return LabelledImages(labelled, listing.reading.format_lines())


def _list_labels(dataset: Dataset, tree: Tree, target: Target) -> Listing:
    if target.column:
        return list_dataset(dataset, tree, list_without_checksums, [target.column])
    try:
        return list_dataset(dataset, tree, list_without_checksums, require_top_grade=True)
    except CustomClassesError:
        if len(target.classes) != 2:
            raise
    # 0 and 1, or no and yes, are the model's two classes. Each stands for its lowest grade.
    positive_grade = str(target.class_of_grade.index(1))
    rules = (("0", "0"), ("no", "0"), ("1", positive_grade), ("yes", positive_grade))
    value_map = dataset.value_map | {"grade": dataset.value_map.get("grade", ()) + rules}
    dataset = dataset.model_copy(update={"value_map": value_map})
    return list_dataset(dataset, tree, list_without_checksums)


def _build_tree(image_paths: Sequence[str]) -> Tree:
    for path in image_paths:
        if not os.path.exists(path):
            raise UserError(f"{path} does not exist. Check the path.")
    if len(image_paths) == 1:
        return Tree(Path(image_paths[0]))
    files = {
        os.path.abspath(path) for path in expand_directories(image_paths) if os.path.isfile(path)
    }
    root = os.path.commonpath([os.path.dirname(path) for path in files] or [os.getcwd()])
    return Tree(Path(root), sorted(os.path.relpath(path, root) for path in files))
