"""Resolve the `labels` setting of a `table` dataset to the files that it names."""

import fnmatch
import glob
import os
from dataclasses import dataclass
from pathlib import Path

from fundusflow.common.errors import UserError, format_first_items
from fundusflow.datasets.finder import count_shared_directories
from fundusflow.datasets.settings import Dataset
from fundusflow.datasets.tree import Tree
from fundusflow.images.locations import IGNORED_FILE_PATTERN, normalise_location

LABEL_FILE_COLUMN = "label_file"


@dataclass(frozen=True)
class LabelFile:
    """One table of a dataset."""

    location: str
    name: str
    """The value of the column `label_file`. Empty if `labels` names a single file."""
    image_directory: str
    """The directory in the tree that holds this table's images, if each table has its own."""


def list_label_files(tree: Tree, dataset: Dataset) -> list[LabelFile]:
    """Return the dataset's tables, sorted by path."""
    if dataset.labels is None:
        tables = [name for name in tree.tables if not name.lower().endswith(".txt")]
        if len(tables) != 1:
            raise UserError(
                f"{tree.path} does not hold exactly one table"
                f" ({format_first_items(tables) or 'none'}). Set `labels` to the file of grades, or"
                " to a list or a glob of several."
            )
        return [LabelFile(tree.get_location(tables[0]), name="", image_directory="")]

    matches = [location for path in dataset.labels for location in _resolve_path(tree, path)]
    locations = sorted({os.path.abspath(location): location for location in matches}.items())
    if len(locations) == 1 and "*" not in str(dataset.labels[0]):
        return [LabelFile(matches[0], name="", image_directory="")]
    paths = [normalise_location(absolute_path) for absolute_path, _ in locations]
    directories = [path.rpartition("/")[0] for path in paths]
    names = [path.rpartition("/")[2] for path in paths]
    if len(set(names)) < len(names):
        shared_depth = count_shared_directories(directories)
        names = ["/".join(path.split("/")[shared_depth:]) for path in paths]
    label_files = []
    for (_, location), name, directory in zip(locations, names, directories, strict=True):
        image_directory = (
            _find_image_directory(tree, directory) if len(set(directories)) > 1 else ""
        )
        label_files.append(LabelFile(location, name, image_directory))
    return label_files


def _resolve_path(tree: Tree, path: Path) -> list[str]:
    """Look on the disk from the working directory first, and then inside the dataset's `path`."""
    text = str(path.expanduser())
    if os.path.isfile(text):
        return [text]
    # Only `*` is a wildcard, since brackets are common in file names.
    pattern = "*".join(map(glob.escape, text.split("*")))
    matches = [
        match
        for match in glob.glob(pattern, recursive=True)
        if os.path.isfile(match) and not IGNORED_FILE_PATTERN.search(os.path.basename(match))
    ]
    if not matches:
        for name in tree.tables:
            if fnmatch.fnmatchcase(name, pattern) or fnmatch.fnmatchcase(
                normalise_location(name), pattern
            ):
                matches.append(tree.get_location(name))
    if not matches:
        problem = "matches no file" if "*" in text else "does not exist, or is not a regular file"
        raise UserError(f"{os.path.abspath(text)} {problem}. Set `labels` to the file of grades.")
    return matches


def _find_image_directory(tree: Tree, table_directory: str) -> str:
    root = normalise_location(tree.get_location(""))
    if not f"{table_directory}/".startswith(root):
        return ""
    directory = f"{table_directory}/".removeprefix(root)
    return (
        directory
        if any(normalise_location(name).startswith(directory) for name in tree.images)
        else ""
    )
