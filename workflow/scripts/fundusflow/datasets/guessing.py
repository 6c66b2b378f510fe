"""Guess a dataset's settings for `fundusflow init`, which writes them where the user reads them.

A run never calls this module: it reads only what is declared, or has a single meaning.
"""

import os
import re
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from fundusflow.common import plugins
from fundusflow.common.errors import UserError, format_first_items
from fundusflow.datasets.columns import INFERRED
from fundusflow.datasets.entries import ROLES, RequiredLabels
from fundusflow.datasets.eye_columns import find_column_pairs
from fundusflow.datasets.grades import guess_grade, is_ungradable, parse_grade
from fundusflow.datasets.label_files import list_label_files
from fundusflow.datasets.listing import Listing, list_dataset, list_without_checksums
from fundusflow.datasets.patient_ids import is_majority
from fundusflow.datasets.settings import FORMATS, NO_COLUMN, Dataset
from fundusflow.datasets.suggestions import SettingRequiredError
from fundusflow.datasets.table_layout import ONE_HOT_HEADER, USUAL_HEADERS
from fundusflow.datasets.tree import Tree, get_stem
from fundusflow.datasets.words import split_words
from fundusflow.scoring.targets import GRADES
from fundusflow.tables.grids import read_grids
from fundusflow.tables.sheets import MissingColumnError, match_headers

_MAX_GUESSES = 10
_SAMPLE_ROWS = 500
_MAX_MAPPED_VALUES = 40
_GRADE_HEADER_WORDS = {"dr", "icdr", "retinopathy", "grade", "diagnostic", "diagnosis", "level"}
_KEYWORD_RULES = {
    "*mild*": 1,
    "*moderate*": 2,
    "*severe non*": 3,
    "*severe npdr*": 3,
    "*proliferative*": 4,
    "*pdr*": 4,
    "*severe*": 3,
    "*abnormal*": None,
    "*normal*": 0,
    "*no dr*": 0,
    "*": None,
}


@dataclass
class DatasetGuess:
    """Settings with which a dataset can be listed."""

    settings: dict[str, Any]
    doubts: dict[str, str] = field(default_factory=dict)
    """For each uncertain key, such as `scale` or `columns.grade`, what the user should check."""
    target: dict[str, Any] | None = None
    """The study's target, if the labels are not DR grades."""
    summary_lines: list[str] = field(default_factory=list)

    def update(self, settings: dict[str, Any], doubt: str = "") -> None:
        """Merge `settings` in. With a `doubt`, their keys are marked as uncertain."""
        for key, value in settings.items():
            if isinstance(value, dict):
                self.settings[key] = self.settings.get(key, {}) | value
                key_paths = [f"{key}.{name}" for name in value]
            else:
                self.settings[key] = value
                key_paths = [key]
            if doubt:
                self.doubts.update(dict.fromkeys(key_paths, doubt))


def guess_dataset(path: str, format_name: str | None, labels: list[str]) -> DatasetGuess:
    """Return explicit settings for the dataset at `path`, or raise a `UserError`."""
    tree = Tree(Path(path))
    format_name = format_name or ("table" if labels else guess_format(tree))
    guess = DatasetGuess({"format": format_name, "path": path})
    if format_name == "table":
        labels = labels or _find_label_tables(tree, path)
        guess.update({"labels": labels[0] if len(labels) == 1 else labels})
    listing = _list_with_guesses(tree, guess)
    if Dataset(**guess.settings).is_user_defined:
        _make_explicit(guess, listing)
        listing = _list_with_guesses(tree, guess)
    guess.summary_lines = listing.reading.format_lines()
    return guess


def guess_format(tree: Tree) -> str:
    """Return the first public format that finds an image, or else `table` or `folders`."""
    general_formats = ("table", "folders", "synthetic")
    for name in plugins.list_plugins(FORMATS):
        if name not in general_formats:
            dataset = Dataset(format=name, path=Path(tree.path))
            reader = plugins.load_plugin(FORMATS, name).read_entries
            with suppress(UserError):
                if any(entry.file for entry in reader(copy(tree), dataset, RequiredLabels())):
                    return name
    has_tables = bool(_list_tables_of_images(tree))
    with suppress(UserError):
        dataset = Dataset(format="folders", path=Path(tree.path))
        reader = plugins.load_plugin(FORMATS, "folders").read_entries
        names = {e.cells.get("grade", "") for e in reader(tree, dataset, RequiredLabels())} - {""}
        grade_count = sum(guess_grade(n) is not None or parse_grade(n) is not None for n in names)
        # A table has priority, unless the directories plainly are the grades and it is not clear.
        if len(names) >= 2 and (not has_tables or (grade_count >= 3 and not _is_readable(tree))):
            return "folders"
    if has_tables or _is_readable(tree):
        return "table"
    tree.check_for_unreadable_archives()
    raise UserError(
        f"{tree.path} has no directory per grade, and no table that names its images (tables:"
        f" {format_first_items(tree.tables) or 'none'}). Pass --labels FILE, or --format."
    )


def _is_readable(tree: Tree) -> bool:
    """Return whether the tree's only table has the usual headers."""
    with suppress(UserError):
        dataset = Dataset(format="table", path=Path(tree.path))
        entries = plugins.load_plugin(FORMATS, "table").read_entries(
            tree, dataset, RequiredLabels()
        )
        return any(entry.file for entry in entries)
    return False


def _list_with_guesses(tree: Tree, guess: DatasetGuess) -> Listing:
    """Answer each of the reader's questions with its likeliest answer, until it has none."""
    has_guessed_columns = False
    for _ in range(_MAX_GUESSES):
        label_columns = [guess.target["column"]] if guess.target else []
        try:
            dataset = Dataset(**guess.settings)
            return list_dataset(dataset, copy(tree), list_without_checksums, label_columns)
        except MissingColumnError:
            if has_guessed_columns or not _guess_columns(tree, guess):
                raise
            has_guessed_columns = True
        except SettingRequiredError as error:
            if error.target and not guess.target:
                guess.target = dict(error.target)
                guess.doubts["target"] = "These are not the five DR grades. Healthiest class first."
            elif error.dataset_settings:
                guess.update(_shorten_value_map(dict(error.dataset_settings)), doubt=str(error))
            else:
                raise
    dataset = Dataset(**guess.settings)
    return list_dataset(dataset, copy(tree), list_without_checksums, label_columns)


def _shorten_value_map(settings: dict[str, Any]) -> dict[str, Any]:
    """Grades in free text have too many distinct values to list."""
    if len(settings.get("value_map", {}).get("grade", ())) > _MAX_MAPPED_VALUES:
        return {"value_map": {"grade": _KEYWORD_RULES}}
    return settings


def _make_explicit(guess: DatasetGuess, listing: Listing) -> None:
    """Write down every column and value that the reader recognised by itself."""
    reading, settings = listing.reading, guess.settings
    patient_origin = reading.origins["patient"]
    if settings["format"] == "table":
        columns = {}
        for role in ROLES:
            header = reading.headers.get(role)
            if header and header != ONE_HOT_HEADER and not (role == "grade" and guess.target):
                columns[role] = header
        settings["columns"] = columns | settings.get("columns", {})
        if match := re.fullmatch(rf"{INFERRED} the column '(.*)'", patient_origin):
            guess.update({"columns": {"patient": match[1]}}, "Is this the patient?")
        if settings.get("no_patients"):
            settings["columns"]["patient"] = NO_COLUMN
    if match := re.fullmatch(rf"{INFERRED} file names of the form `(.*)`", patient_origin):
        with suppress(UserError):  # Names of several forms fit no one pattern.
            dataset = Dataset(**settings, name_pattern=match[1])
            label_columns = [guess.target["column"]] if guess.target else []
            tree = Tree(Path(settings["path"]))
            declared = list_dataset(dataset, tree, list_without_checksums, label_columns)
            if declared.reading.patient_count == reading.patient_count:
                guess.update({"name_pattern": match[1]}, "Is {patient} the patient's id?")

    meanings: dict[str, Any] = {name: grade for grade, name in enumerate(GRADES)}
    meanings |= {word: word for word in ("left", "right", "train", "test")}
    for role in ("grade", "eye", "split"):
        rows = [row for row in reading.values if row.field == role and row.meaning in meanings]
        rules = {row.value: meanings[row.meaning] for row in rows}
        is_identity = all(str(meaning) == value for value, meaning in rules.items())
        has_scale = role == "grade" and "scale" in settings
        if role in reading.headers and not (is_identity or has_scale or guess.target):
            existing = settings.get("value_map", {}).get(role, {})
            if "*" not in existing and len(rules) < _MAX_MAPPED_VALUES:
                guess.update({"value_map": {role: dict(sorted((rules | existing).items()))}})


def _read_sample(tree: Tree, location: str) -> list[list[str]]:
    """Return the first rows of a table, from the first row that names an image or precedes one."""
    stems = {get_stem(name).casefold() for name in tree.images}
    best_rows: list[list[str]] = []
    best_count = 0
    for grid in read_grids(tree.read_label_file(location), location):
        rows = [row for row in islice(grid.iterate_rows(), _SAMPLE_ROWS) if any(row)]
        has_image = [
            len(row) > 1 and any(get_stem(c).casefold() in stems for c in row) for row in rows
        ]
        if sum(has_image) > best_count:
            best_count = sum(has_image)
            first_index = has_image.index(True)
            # The header is the first row that is as wide as the data.
            width = sum(map(bool, rows[first_index]))
            start = next(i for i, row in enumerate(rows) if sum(map(bool, row)) >= width)
            best_rows = rows[start:]
    return best_rows


def _list_tables_of_images(tree: Tree) -> list[str]:
    names = []
    for name in tree.tables:
        with suppress(UserError):
            if not name.lower().endswith(".txt") and _read_sample(tree, tree.get_location(name)):
                names.append(name)
    return names


def _find_label_tables(tree: Tree, path: str) -> list[str]:
    names = _list_tables_of_images(tree) or [n for n in tree.tables if not n.endswith(".txt")]
    if not names:
        raise UserError(f"{tree.path} holds no table. Pass --labels FILE.")
    paths = [os.path.join(path, name) for name in names]
    return [full if os.path.isfile(full) else name for full, name in zip(paths, names, strict=True)]


def _guess_columns(tree: Tree, guess: DatasetGuess) -> bool:
    """Choose the image and grade columns by their contents. Return whether that succeeded."""
    label_files = list_label_files(tree, Dataset(**guess.settings))
    rows = _read_sample(tree, label_files[0].location)
    if len(rows) < 2:
        return False
    stems = {get_stem(name).casefold() for name in tree.images}
    header = rows[0]
    if any(get_stem(cell).casefold() in stems for cell in header):
        guess.update({"header": False}, "The first row seems to be data, and not a header.")
        header = [str(number) for number in range(1, len(header) + 1)]
    else:
        rows = rows[1:]
    # A pair of columns for the two eyes is named without the eye.
    for name, indices in find_column_pairs(header).items():
        header = [name if name and i in indices.values() else cell for i, cell in enumerate(header)]
    columns = {
        name: [row[index] for row in rows if len(row) > index] for index, name in enumerate(header)
    }
    image = max(columns, key=lambda n: len({get_stem(c).casefold() for c in columns[n]} & stems))
    other_roles = "|".join(USUAL_HEADERS[role] for role in ("patient", "eye", "split"))
    for name in list(columns):
        if name == image or match_headers([name], other_roles):
            del columns[name]
    grade = _guess_grade_column(columns)
    if grade is None:
        return False
    is_usual = match_headers([image], USUAL_HEADERS["image"])
    guess.update({"columns": {"image": image}}, "" if is_usual else "Its cells match file names.")
    guess.update(
        {"columns": {"grade": grade}}, f"The columns are: {format_first_items(header, 25)}."
    )
    return True


def _guess_grade_column(columns: dict[str, list[str]]) -> str | list[str] | None:
    one_hot = {}
    for header, cells in columns.items():
        if set(cells) <= {"0", "1"} and (grade := guess_grade(header)) is not None:
            one_hot[grade] = header
    if len(one_hot) >= 3 and sorted(one_hot) == list(range(len(one_hot))):
        return [one_hot[grade] for grade in sorted(one_hot)]

    def score_column(header: str) -> tuple[bool, int, int]:
        cells = [cell for cell in columns[header] if not is_ungradable(cell)]
        grades = [
            parse_grade(cell) if guess_grade(cell) is None else guess_grade(cell) for cell in cells
        ]
        words = set(split_words(header))
        header_score = len(words & _GRADE_HEADER_WORDS) + len(words & {"icdr", "international"})
        has_grades = is_majority(grade is not None for grade in grades)
        return has_grades, header_score, len(set(grades) - {None})

    best = max(columns, key=score_column, default=None)
    return best if best and any(score_column(best)[:2]) else None
