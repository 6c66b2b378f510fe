"""Turn the bytes of a CSV file or a workbook into rows of text."""

import csv
import io
import unicodedata
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any
from xml.etree.ElementTree import ParseError

from fundusflow.common.errors import UserError, format_unknown_name
from fundusflow.tables import limits
from fundusflow.tables.values import normalise_name

_SEPARATORS = ";\t|,"
_ZIP_SIGNATURE = b"PK\x03\x04"
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""What Excel writes. Nearly any bytes are valid Windows-1252, so it comes last."""
_MAX_EXACT_NUMBER = 1e15
"""A spreadsheet keeps 15 digits of a number."""


@dataclass(frozen=True)
class Grid:
    """One sheet of a workbook, or a text file split at one separator."""

    source: str
    """The file and sheet, for messages."""
    iterate_rows: Callable[[], Iterator[list[str]]]
    """Starts a new pass over the rows, so that a wrong candidate is never parsed in full."""


def decode_text(data: bytes, source: str) -> str:
    """Decode UTF-8, UTF-16 or Windows-1252. `source` names the file in the error."""
    from charset_normalizer import from_bytes

    candidates = from_bytes(data, cp_isolation=_ENCODINGS, threshold=9, preemptive_behaviour=False)
    best = min(candidates, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if best is None or "\0" in str(best):
        raise UserError(f"{source} is not readable text. Save it as 'CSV UTF-8' or as xlsx.")
    return unicodedata.normalize("NFC", str(best)).removeprefix("\ufeff")


def read_grids(data: bytes, source: str, sheet_name: str | None = None) -> list[Grid]:
    """Return a grid for each sheet of a workbook, or for each possible separator of a text file."""
    limits.check_file_size(len(data), source)
    if data.startswith((_ZIP_SIGNATURE, _XLS_SIGNATURE)):
        return _read_workbook(data, source, sheet_name)
    text = decode_text(data, source)
    # Each pass reads UTF-8 bytes, since `StringIO` would copy the text at four bytes a character.
    encoded = text.encode()
    separators = [mark for mark in _SEPARATORS if mark in text[:20_000] or mark == ","]
    return [Grid(source, partial(_iterate_csv_rows, encoded, mark, source)) for mark in separators]


def _iterate_csv_rows(encoded: bytes, separator: str, source: str) -> Iterator[list[str]]:
    lines = io.TextIOWrapper(io.BytesIO(encoded), encoding="utf-8", newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            yield [cell.strip() for cell in row]
    except csv.Error as error:
        raise UserError(f"{source}, row {reader.line_num}: {error}. Check the quoting.") from None


def _read_workbook(data: bytes, source: str, requested_sheet: str | None) -> list[Grid]:
    from python_calamine import CalamineError, load_workbook

    is_zipped = data.startswith(_ZIP_SIGNATURE)
    grids = []
    try:
        if is_zipped:
            limits.check_xlsx_size(data, source)
        workbook = load_workbook(io.BytesIO(data))
        for sheet_name in workbook.sheet_names:
            if requested_sheet and normalise_name(requested_sheet) != normalise_name(sheet_name):
                continue
            sheet_source = f"{source}, sheet '{sheet_name}'"
            if is_zipped:
                limits.check_xlsx_sheet(data, sheet_name, sheet_source)
            sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
            rows = sheet.to_python(skip_empty_area=False)
            grids.append(Grid(sheet_source, partial(_iterate_sheet_rows, rows)))
    except (CalamineError, zipfile.BadZipFile, KeyError, ParseError) as error:
        raise UserError(f"{source} is not a readable workbook ({error}). Save it again.") from None
    if not grids:
        raise UserError(
            f"{source}: {format_unknown_name('sheet', requested_sheet, workbook.sheet_names)}"
        )
    return grids


def _iterate_sheet_rows(rows: list[list[Any]]) -> Iterator[list[str]]:
    for row in rows:
        yield [_format_cell(cell) for cell in row]


def _format_cell(cell: object) -> str:
    if isinstance(cell, int | float) and abs(cell) >= _MAX_EXACT_NUMBER:
        return f"{cell:.14E}"
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    # In a workbook, a line break is part of the text and never a quoting error.
    return " ".join(str(cell).splitlines()).strip()
