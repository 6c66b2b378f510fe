"""Describe how a dataset's labels were read, for its audit page and for the terminal."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from fundusflow.common.errors import format_first_items
from fundusflow.common.settings import Settings
from fundusflow.datasets.columns import INFERRED
from fundusflow.datasets.entries import FILE_NAMES, ROLES, Entry
from fundusflow.datasets.patient_ids import normalise_patient_id
from fundusflow.datasets.settings import Dataset
from fundusflow.datasets.table_layout import ONE_HOT_HEADER
from fundusflow.scoring.targets import GRADES

NOT_GIVEN = "not given"

_MAX_VALUES = 40
_MAX_PRINTED_VALUES = 8
_HIDDEN = "(hidden)"


class ValueCount(Settings):
    """One distinct value of a column, and what it became."""

    field: str
    value: str
    meaning: str
    count: int


class Reading(Settings):
    """Where each field came from. It has no file name or patient id unless `show_images` is set."""

    origins: dict[str, str]
    """For each role, the column or the part of the name that gave it."""
    headers: dict[str, str]
    """The header of each role that a column gave."""
    values: list[ValueCount]
    examples: list[dict[str, str]]
    label_count: int
    patient_count: int

    def format_lines(self) -> list[str]:
        """Return the same in a few lines, for the terminal."""
        lines = [f"image: {self.origins['image']} ({self.label_count:,} labels)"]
        patients = f" ({self.patient_count:,} patients)" if self.patient_count else ""
        lines.append(f"patient: {self.origins['patient']}{patients}")
        for field in dict.fromkeys(["grade", "eye", *(row.field for row in self.values)]):
            counts = []
            for row in self.values:
                if row.field == field:
                    change = "" if row.value == row.meaning else f"'{row.value}' -> "
                    counts.append(f"{change}{row.meaning} ({row.count:,})")
            origin = self.origins.get(field, "a column to learn")
            listed = f"; {format_first_items(counts, _MAX_PRINTED_VALUES)}" if counts else ""
            lines.append(f"{field}: {origin}{listed}")
        return lines


def describe_reading(entries: list[Entry], dataset: Dataset, labels: Sequence[str]) -> Reading:
    """Summarise interpreted `entries`. `labels` are the headers that studies learn."""
    entries = [entry for entry in entries if entry.file is None or entry.is_image_file]
    values = _count_values("grade", entries, _describe_grade)
    values += _count_values("eye", entries, lambda entry: entry.eye or "unknown")
    values += _count_values("split", entries, lambda entry: entry.split or "neither")
    for header in labels:
        cells = (entry.columns[header] for entry in entries)
        values += _list_counts(header, ((cell, cell or "no label") for cell in cells))
    headers: dict[str, str] = {}
    for entry in entries:
        headers.update(entry.headers)
    show_names = not dataset.is_user_defined if dataset.show_images is None else dataset.show_images
    example_rows = sorted({0, len(entries) // 2, len(entries) - 1})
    return Reading(
        origins={role: _describe_origin(role, entries, dataset) for role in ROLES},
        headers={role: header for role, header in headers.items() if role in ROLES},
        values=values,
        examples=[_describe_example(entries[row], show_names) for row in example_rows],
        label_count=len(entries),
        patient_count=len({normalise_patient_id(entry.patient) for entry in entries} - {""}),
    )


def _describe_origin(role: str, entries: list[Entry], dataset: Dataset) -> str:
    origins: dict[str, None] = {}
    for entry in entries:
        if role == "patient" and entry.patient_source.startswith(INFERRED):
            origins[entry.patient_source] = None
        elif role == "patient" and not entry.patient:
            continue
        elif role in entry.headers:
            origins[_describe_column(entry.headers[role], dataset)] = None
        elif entry.cells.get(role) or (role == "eye" and entry.eye):
            default = FILE_NAMES if role == "image" else "the layout of the dataset"
            origins[entry.origins.get(role, default)] = None
    description = format_first_items(list(origins), 3) or NOT_GIVEN
    if role == "patient" and any(entry.linked_patient for entry in entries):
        description += "; ids that share one stem in the file names are inferred to be one person"
    return description


def _describe_column(header: str, dataset: Dataset) -> str:
    if dataset.format == "folders":
        return "the directory names"
    if header == ONE_HOT_HEADER:
        return f"the one-hot columns {', '.join(dataset.columns.grade or ())}"
    return f"the column '{header}'"


def _describe_grade(entry: Entry) -> str:
    return "excluded as ungradable" if entry.grade is None else GRADES[entry.grade]


def _count_values(
    role: str, entries: list[Entry], describe: Callable[[Entry], str]
) -> list[ValueCount]:
    pairs = []
    for entry in entries:
        if entry.exclusion_reason and role in entry.cells:
            pairs.append((entry.cells[role], "excluded by value_map"))
        elif role in entry.cells or (role == "eye" and entry.eye):
            pairs.append((entry.cells.get(role, entry.eye), describe(entry)))
    return _list_counts(role, pairs)


def _list_counts(field: str, pairs: Iterable[tuple[str, str]]) -> list[ValueCount]:
    """List the commonest values. Of the others, only the number with each meaning is given."""
    counts = Counter(pairs)
    listed = Counter(dict(counts.most_common(_MAX_VALUES)))
    for (_, meaning), count in (counts - listed).items():
        listed["(other values)", meaning] += count
    return [
        ValueCount(field=field, value=value, meaning=meaning, count=count)
        for (value, meaning), count in sorted(listed.items())
    ]


def _describe_example(entry: Entry, show_names: bool) -> dict[str, str]:
    row_number = re.search(r", row (\d+)$", entry.location)
    private = {"Image": entry.name, "File": entry.file or "missing", "Patient": entry.patient}
    if not show_names:
        private = {key: text and _HIDDEN for key, text in private.items()}
    has_grade = "grade" in entry.cells and not entry.exclusion_reason
    return {
        "Row": row_number[1] if row_number else "",
        **private,
        "Grade as written": entry.cells.get("grade", ""),
        "Grade as read": _describe_grade(entry) if has_grade else "none",
        "Eye": entry.eye,
    }
