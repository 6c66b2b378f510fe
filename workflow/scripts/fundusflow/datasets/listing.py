"""List a dataset from its labels and file names, before any image is decoded."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from fundusflow.common import plugins
from fundusflow.common.errors import UserError, format_first_items
from fundusflow.datasets.columns import (
    LINKED_PATIENT,
    LISTING_COLUMNS,
    NO_LABEL,
    NO_PATIENTS,
    PATIENT_SOURCE,
    UNREADABLE_DIRECTORY,
    escape_header,
)
from fundusflow.datasets.entries import Entry, RequiredLabels
from fundusflow.datasets.interpretation import interpret_entries
from fundusflow.datasets.patients import assign_patients
from fundusflow.datasets.reading import Reading, describe_reading
from fundusflow.datasets.settings import FORMATS, Dataset
from fundusflow.datasets.tree import Tree, get_stem, may_be_image
from fundusflow.images.locations import normalise_location
from fundusflow.tables.formulas import escape_formula, unescape_formula

ChecksumFunction = Callable[[list[str]], dict[str, str]]
"""Returns the SHA-256 of each location that can be read."""


@dataclass(frozen=True)
class Listing:
    """Everything that is known about a dataset before its images are decoded."""

    table: str
    """CSV, with a row for every label and every image file. Paths start at the dataset's root."""
    sources: dict[str, str]
    """The location of each labelled image, by checksum. Ungradable ones count, so that no change
    of label changes the set of images.
    """
    has_official_split: bool
    reading: Reading


def list_dataset(
    dataset: Dataset,
    tree: Tree,
    compute_checksums: ChecksumFunction,
    label_columns: Sequence[str] = (),
    needs_grades: bool = False,
    require_top_grade: bool = False,
) -> Listing:
    """Read the labels, match them to files, and assign the patients.

    `label_columns` are the headers that studies learn. With them, DR grades are optional, unless
    another study `needs_grades`. With `require_top_grade`, numbers that never reach 4 need a scale.
    """
    required = RequiredLabels(
        columns=tuple(label_columns),
        grades=needs_grades or not label_columns or bool(dataset.scale),
        top_grade=require_top_grade,
    )
    entries = list(
        plugins.load_plugin(FORMATS, dataset.format).read_entries(tree, dataset, required)
    )
    labels = interpret_entries(entries, dataset, required) if entries else []
    entries = _remove_repeated_entries(entries, labels)
    usable = [entry for entry in entries if entry.file and _has_label(entry, labels)]
    if not usable:
        tree.check_for_unreadable_archives()
        raise UserError(
            f"{tree.path} holds no {'labelled' if labels else 'graded'} image. The labels name:"
            f" {format_first_items([entry.name for entry in entries], 3) or 'none'}. The files"
            f" there: {format_first_items(tree.images or tree.names, 3) or 'none'}. Images are"
            " missing, or have no label. Check `path` and `format`."
        )
    if dataset.no_patients:
        for entry in entries:
            entry.patient = entry.linked_patient = ""
    else:
        assign_patients(usable, dataset, tree, labels)
    for entry in entries:
        entry.linked_patient = entry.linked_patient if entry.patient_source else ""
    reading = describe_reading(entries, dataset, labels)

    _assign_image_ids(entries)
    entries.sort(key=lambda entry: entry.image_id)
    locations = [tree.get_location(entry.file or "") for entry in entries if entry.is_image_file]
    checksums = compute_checksums(locations)
    return Listing(
        table=_format_table(entries, dataset, tree, labels, checksums),
        sources={checksums[location]: location for location in locations if location in checksums},
        has_official_split={"train", "test"} <= {entry.split for entry in usable},
        reading=reading,
    )


def list_without_checksums(locations: list[str]) -> dict[str, str]:
    """Stand in for a `ChecksumFunction` where only the labels matter. No file is read."""
    return dict.fromkeys(locations, "-")


def parse_listing(table: str) -> list[dict[str, str]]:
    """Return the rows of a `Listing.table`, keyed by column."""
    rows = (list(map(unescape_formula, row)) for row in csv.reader(io.StringIO(table)))
    header = next(rows, [])
    return [dict(zip(header, row, strict=True)) for row in rows]


def _has_label(entry: Entry, labels: list[str]) -> bool:
    if entry.exclusion_reason:
        return False
    return entry.grade is not None or any(entry.columns[header] for header in labels)


def _format_table(
    entries: list[Entry], dataset: Dataset, tree: Tree, labels: list[str], checksums: dict[str, str]
) -> str:
    headers = list(dict.fromkeys(header for entry in entries for header in entry.columns))
    columns = [*LISTING_COLUMNS, *map(escape_header, headers)]
    if any(entry.patient_source for entry in entries):
        columns.append(PATIENT_SOURCE)
    if any(entry.linked_patient for entry in entries):
        columns.append(LINKED_PATIENT)
    if dataset.no_patients:
        columns.append(NO_PATIENTS)

    def iterate_rows() -> Iterator[dict[str, str]]:
        for entry in entries:
            checksum = checksums.get(tree.get_location(entry.file or ""), "")
            if _has_label(entry, labels):
                reason = _describe_file_problem(entry, checksum)
            else:
                reason = entry.exclusion_reason or entry.unlabelled_reason
            yield {escape_header(header): cell for header, cell in entry.columns.items()} | {
                "image_id": entry.image_id,
                "path": entry.file or "",
                "grade": "" if entry.grade is None else str(entry.grade),
                "patient": entry.patient,
                "eye": entry.eye,
                "split": entry.split,
                "sha256": checksum,
                "reason": reason,
                PATIENT_SOURCE: entry.patient_source,
                LINKED_PATIENT: entry.linked_patient,
            }
        yield from _iterate_unlisted_files(tree, entries)

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(escape_formula, columns))
    for row in iterate_rows():
        cells = [escape_formula(row.get(column, "")) for column in columns]
        cells[LISTING_COLUMNS.index("grade")] = row.get("grade") or "-1"
        writer.writerow(cells)
    return text.getvalue()


def _iterate_unlisted_files(tree: Tree, entries: list[Entry]) -> Iterator[dict[str, str]]:
    listed = {entry.file for entry in entries}
    for name in tree.names:
        is_directory = name.endswith("/")
        if name not in listed and (is_directory or may_be_image(name)):
            reason = UNREADABLE_DIRECTORY if is_directory else NO_LABEL
            yield {"image_id": get_stem(name), "path": name, "reason": reason}


def _describe_file_problem(entry: Entry, checksum: str) -> str:
    if entry.file is not None:
        return "" if checksum else "unreadable: the file cannot be opened, or is over 1 GiB"
    if re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+", entry.name):
        return "missing: a spreadsheet made the name a number"
    return "missing: no such file"


def _remove_repeated_entries(entries: Iterable[Entry], labels: list[str]) -> list[Entry]:
    """Keep the first entry of each image, and raise a `UserError` if a later one disagrees."""

    def collect_values(entry: Entry) -> dict[str, object]:
        return {f"'{header}'": entry.columns[header] for header in labels} | {
            "the exclusion": entry.exclusion_reason,
            "grade": entry.grade,
            "patient": entry.patient,
            "eye": entry.eye,
            "split": entry.split,
        }

    entries_by_file: dict[str, Entry] = {}
    for entry in entries:
        first = entries_by_file.setdefault(
            entry.file or entry.image_id or normalise_location(entry.name), entry
        )
        if first is entry:
            continue
        first_values = collect_values(first)
        for name, value in collect_values(entry).items():
            if first_values[name] != value:
                raise UserError(
                    f"{entry.location}: '{entry.name}' has {name} '{value}', but {first.location}"
                    f" gives it '{first_values[name]}'. Keep one of the rows."
                )
    return list(entries_by_file.values())


def _assign_image_ids(entries: list[Entry]) -> None:
    """An image's id is its name without the extension or, where two would clash, its path."""
    ids = [entry.image_id or get_stem(entry.file or entry.name) for entry in entries]
    counts = Counter(ids)
    for entry, image_id in zip(entries, ids, strict=True):
        entry.image_id = image_id if counts[image_id] == 1 else entry.file or entry.name
