"""Size limits for a user's table, checked before its cells are loaded into memory."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterable
from typing import IO
from xml.etree import ElementTree

from fundusflow.common.errors import UserError

MAX_TABLE_BYTES = 2**28
MAX_ROWS = 1_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 20_000_000
MAX_UNPACKED_WORKBOOK_BYTES = 2**30

_MAX_SPARSE_AREA = 2_000_000
_MIN_FILLED_SHARE = 0.05
_CHUNK_BYTES = 2**22
_FILLED_CELL = re.compile(
    rb"""<(?:\w+:)?c\s(?:[^<>]*\s)?r=["']([A-Z]{1,3})(\d{1,9})["'][^<>]*(?<!/)>\s*<(?!/)"""
)


def check_file_size(byte_count: int, source: str) -> None:
    """Raise a `UserError` if a table file is larger than `MAX_TABLE_BYTES`."""
    if byte_count > MAX_TABLE_BYTES:
        raise UserError(
            f"{source} has {byte_count / 2**20:,.0f} MiB, and the limit for a table is"
            f" {MAX_TABLE_BYTES // 2**20} MiB. Keep only the rows and columns that you need."
        )


def check_dimensions(row_count: int, column_count: int, source: str) -> None:
    """Raise a `UserError` if a table has too many rows, columns or cells."""
    limits = (
        ("rows", row_count, MAX_ROWS),
        ("columns", column_count, MAX_COLUMNS),
        ("cells", row_count * column_count, MAX_CELLS),
    )
    for unit, count, limit in limits:
        if count > limit:
            raise UserError(
                f"{source} has more than {limit:,} {unit}, which is the limit for a table. Keep"
                " only the rows and columns that you need."
            )


def check_xlsx_size(data: bytes, source: str) -> None:
    """Raise a `UserError` if a zipped workbook unpacks to too many bytes."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        byte_count = sum(member.file_size for member in archive.infolist())
    if byte_count > MAX_UNPACKED_WORKBOOK_BYTES:
        raise UserError(
            f"{source} unpacks to {byte_count / 2**30:,.1f} GiB, and the limit for a workbook is"
            " 1 GiB. Save the sheet that you need as 'CSV UTF-8'."
        )


def check_xlsx_sheet(data: bytes, sheet_name: str, source: str) -> None:
    """Raise a `UserError` if the rectangle around a sheet's filled cells is too large.

    calamine allocates that whole rectangle, so one distant cell would take gigabytes.
    """
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        member = _find_sheet_member(archive, sheet_name)
        if member is not None:
            with archive.open(member) as stream:
                _check_filled_cells(_iterate_filled_cells(stream), source)


def _find_sheet_member(archive: zipfile.ZipFile, sheet_name: str) -> str | None:
    """Return the path of the sheet's XML, or None if the workbook is not an xlsx file."""
    if "xl/workbook.xml" not in archive.namelist():
        return None
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {element.get("Id"): element.get("Target", "") for element in relationships}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        for attribute, value in sheet.items():
            if sheet.get("name") == sheet_name and attribute.endswith("}id"):
                return posixpath.normpath(posixpath.join("/xl", targets[value])).lstrip("/")
    return None


def _iterate_filled_cells(stream: IO[bytes]) -> Iterable[list[tuple[bytes, bytes]]]:
    """Yield the column letters and row number of each filled cell, one chunk of XML at a time."""
    remainder = b""
    while chunk := stream.read(_CHUNK_BYTES):
        text = remainder + chunk
        end = text.rfind(b"c>") + 2  # After a closing tag, so that no cell is cut in two.
        if len(text) - end > _CHUNK_BYTES:
            end = len(text)
        yield _FILLED_CELL.findall(text, 0, end)
        remainder = text[end:]


def _check_filled_cells(chunks: Iterable[list[tuple[bytes, bytes]]], source: str) -> None:
    filled_count = row_count = column_count = 0
    lowest_cell = rightmost_cell = ""
    for cells in filter(None, chunks):
        filled_count += len(cells)
        letters, digits = max(cells, key=lambda cell: int(cell[1]))
        if int(digits) > row_count:
            row_count, lowest_cell = int(digits), (letters + digits).decode()
        letters, digits = max(cells, key=lambda cell: (len(cell[0]), cell[0]))
        if _parse_column_letters(letters) > column_count:
            column_count = _parse_column_letters(letters)
            rightmost_cell = (letters + digits).decode()
    area = row_count * column_count
    is_too_large = area > _MAX_SPARSE_AREA or row_count > MAX_ROWS or column_count > MAX_COLUMNS
    if is_too_large and filled_count < _MIN_FILLED_SHARE * area:
        last_cells = " and ".join(dict.fromkeys([lowest_cell, rightmost_cell]))
        raise UserError(
            f"{source} has only {filled_count:,} filled cells, but extends to {last_cells}. Such a"
            " cell may hold just a space. Delete the rows and columns outside the table."
        )
    check_dimensions(row_count, column_count, source)


def _parse_column_letters(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number
