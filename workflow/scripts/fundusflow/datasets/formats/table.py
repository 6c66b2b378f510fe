"""Any directory of photographs with one or more tables of grades."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from fundusflow.common.errors import UserError, format_first_items
from fundusflow.datasets.entries import Entry, RequiredLabels, build_entry, get_image_name
from fundusflow.datasets.label_files import LABEL_FILE_COLUMN, LabelFile, list_label_files
from fundusflow.datasets.name_pattern import NamePattern
from fundusflow.datasets.patient_ids import check_patient_id, normalise_patient_id, parse_eye_name
from fundusflow.datasets.settings import Dataset
from fundusflow.datasets.table_layout import HEADER_FIX, TableLayout
from fundusflow.datasets.tree import Tree
from fundusflow.datasets.value_map import select_value_map
from fundusflow.datasets.words import parse_eye
from fundusflow.images.locations import is_image
from fundusflow.tables.grids import read_grids
from fundusflow.tables.limits import check_dimensions
from fundusflow.tables.sheets import (
    Line,
    MissingColumnError,
    Row,
    SeveralTablesError,
    Sheet,
    find_sheet,
    read_headerless_sheet,
    suggest_header,
)
from fundusflow.tables.values import normalise_name

CREDIT = None


def read_entries(tree: Tree, dataset: Dataset, required: RequiredLabels) -> Iterator[Entry]:
    """Yield an entry for each row of each table, or for each file of a row's patient."""
    layout = TableLayout(dataset, required)
    original_headers: list[str] = []
    spellings: dict[str, str] = {}
    row_count = 0
    for label_file in list_label_files(tree, dataset):
        sheet = _read_sheet(tree, dataset, layout, label_file)
        row_count += len(sheet.lines)
        check_dimensions(row_count, 1, "The concatenation of `labels`")
        original_headers += sheet.header
        # A header that a later table spells differently is the same column.
        header = [spellings.get(normalise_name(cell), cell) for cell in sheet.header]
        spellings |= {normalise_name(cell): cell for cell in header if normalise_name(cell)}
        sheet = replace(sheet, header=layout.rename_headers(header))
        if label_file.name:
            lines = [Line(line.location, [*line.cells, label_file.name]) for line in sheet.lines]
            sheet = Sheet(sheet.location, [*sheet.header, LABEL_FILE_COLUMN], lines)
        rows = list(layout.iterate_rows(sheet))
        if rows and "image" not in rows[0].cells:
            entries = _match_by_patient(rows, tree, dataset, layout.name_pattern)
        else:
            entries = _match_by_name(rows, tree, dataset, label_file)
        for entry in entries:
            if isinstance(dataset.columns.grade, tuple):
                entry.scale = dataset.scale or "0-4"
            yield entry
    _check_renamed_columns_exist(dataset, original_headers)


def _read_sheet(tree: Tree, dataset: Dataset, layout: TableLayout, label_file: LabelFile) -> Sheet:
    def list_missing(header: list[str]) -> list[str]:
        added_columns = [LABEL_FILE_COLUMN] if label_file.name else []
        return layout.list_missing_columns([*layout.rename_headers(header), *added_columns])

    data = tree.read_label_file(label_file.location)
    grids = read_grids(data, label_file.location, dataset.sheet)
    try:
        if dataset.header:
            return find_sheet(grids, list_missing, HEADER_FIX)
        sheet = read_headerless_sheet(grids)
    except SeveralTablesError as error:
        raise UserError(f"{str(error).removesuffix('.')}, or name it with `sheet`.") from None
    if missing := list_missing(sheet.header):
        raise MissingColumnError(
            f"{sheet.location} has the columns 1 to {len(sheet.header)}, and none for"
            f" {' and '.join(missing)}. With `header: false`, give numbers, as in"
            " `columns: {image: 1, grade: 2}`."
        )
    return sheet


def _check_renamed_columns_exist(dataset: Dataset, headers: list[str]) -> None:
    known = list(dict.fromkeys(filter(None, headers)))
    for old_name in dataset.rename_columns:
        if normalise_name(old_name) not in map(normalise_name, known):
            raise UserError(
                f"rename_columns: there is no column '{old_name}'."
                f"{suggest_header(old_name, known)} The columns are:"
                f" {format_first_items(known, 25)}."
            )


def _match_by_name(
    rows: list[Row], tree: Tree, dataset: Dataset, label_file: LabelFile
) -> Iterator[Entry]:
    image_header = rows[0].headers["image"] if rows else "image"
    image_map = select_value_map(dataset.value_map, "image", image_header)
    for row in rows:
        name = image_map.apply(row.cells["image"])
        if name is None:  # The row is excluded, whatever it names.
            yield build_entry(row, file=None)
            continue
        file = tree.finder.find_by_path(
            name if name != row.cells["image"] else get_image_name(row),
            row.location,
            directory_hints=[row.cells.get(role, "") for role in ("patient", "split", "eye")],
            within=label_file.image_directory,
            table_name=label_file.name,
        )
        filled_count = sum(map(bool, [*row.cells.values(), *row.others.values()]))
        is_single_cell = filled_count <= 1 + bool(label_file.name)
        if not (dataset.header or file or is_image(name)) and is_single_cell:
            continue  # No header marks where the table starts, and this is a title or a note.
        yield build_entry(row, file)


def _match_by_patient(
    rows: list[Row], tree: Tree, dataset: Dataset, name_pattern: NamePattern | None
) -> Iterator[Entry]:
    """A table that names no image grades every file whose name gives the row's patient and eye."""
    eyes_by_patient: dict[str, dict[str, str]] = defaultdict(dict)
    for file in tree.images:
        with suppress(UserError):  # A file that does not fit is reported as having no label.
            fields = parse_eye_name(file)._asdict()
            if name_pattern:
                fields |= name_pattern.parse(file)
            eyes_by_patient[normalise_patient_id(fields["patient"])][file] = fields["eye"]
    eye_map = select_value_map(dataset.value_map, "eye", rows[0].headers.get("eye", "eye"))
    for row in rows:
        patient = row.cells["patient"]
        eye = parse_eye(eye_map.apply(row.cells.get("eye", "")) or "") or ""
        name = f"{patient} {eye}".strip()
        check_patient_id(patient, row.location, name)
        file_eyes = eyes_by_patient[normalise_patient_id(patient)]
        files = [file for file, file_eye in file_eyes.items() if eye in ("", file_eye)]
        for image_name in files or [name]:
            entry = build_entry(row, image_name if files else None)
            entry.cells["image"] = image_name
            yield entry
