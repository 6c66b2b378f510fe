"""Read a table as people save it: any separator or a workbook, under a title, with gaps."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import islice
from typing import NamedTuple

from fundusflow.common.errors import UserError, format_first_items
from fundusflow.tables.grids import Grid, read_grids
from fundusflow.tables.limits import check_dimensions
from fundusflow.tables.values import normalise_name

_MAX_HEADER_ROW = 50


class SeveralTablesError(UserError):
    """More than one sheet of a workbook has the required columns."""


class MissingColumnError(UserError):
    """No row near the top of a table names all the required columns."""


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a table, with the requested columns keyed by their role."""

    location: str
    """The file and row number, for messages."""
    cells: dict[str, str]
    """The requested columns, by role."""
    others: dict[str, str]
    """The remaining columns, by header."""
    headers: dict[str, str] = field(default_factory=dict)
    """The header of each role."""


class Line(NamedTuple):
    """A row's location, and one cell for each header."""

    location: str
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    """A header, and the non-empty lines below it."""

    location: str
    """The file and row number of the header."""
    header: list[str]
    lines: list[Line]

    def find_column(self, role: str, pattern: str, fix: str) -> int | None:
        """Return the index of the one header that matches `pattern`, or None."""
        indices = match_headers(self.header, pattern)
        if len(indices) > 1:
            names = " and ".join(f"'{self.header[index]}'" for index in indices)
            raise UserError(f"{self.location}: {names} could each be the {role}. {fix}")
        return indices[0] if indices else None

    def iterate_rows(self, role_patterns: Mapping[str, str], fix: str) -> Iterator[Row]:
        """Yield each line as a `Row`. A role's pattern is matched against normalised headers."""
        role_indices = {}
        for role, pattern in role_patterns.items():
            if (index := self.find_column(role, pattern, fix)) is not None:
                role_indices[role] = index
        headers = {role: self.header[index] for role, index in role_indices.items()}
        other_indices = {}
        header_counts = Counter[str]()
        for index, header in enumerate(self.header):
            if header and index not in role_indices.values():
                header_counts[header] += 1
                count = header_counts[header]
                other_indices[header if count == 1 else f"{header} {count}"] = index
        for line in self.lines:
            cells = {role: line.cells[index] for role, index in role_indices.items()}
            if "\n" in "".join(cells.values()):
                raise UserError(f"{line.location}: a cell spans several lines. Check the quoting.")
            others = {header: line.cells[index] for header, index in other_indices.items()}
            yield Row(line.location, cells, others, headers)


def match_headers(header: list[str], pattern: str) -> list[int]:
    """Return the indices of the headers whose normalised form matches `pattern`."""
    return [
        index
        for index, cell in enumerate(header)
        if cell and re.fullmatch(pattern, normalise_name(cell))
    ]


def suggest_header(requested: str, header: list[str]) -> str:
    """Return a sentence that proposes the header nearest to `requested`, or an empty string."""
    headers = {normalise_name(cell): cell for cell in header if cell}
    key = normalise_name(requested)
    matches = get_close_matches(key, headers, n=1)
    matches += [candidate for candidate in headers if len(key) > 2 and key in candidate]
    return f" Did you mean '{headers[matches[0]]}'?" if matches else ""


def read_rows(
    data: bytes,
    source: str,
    required: Mapping[str, str],
    optional: Mapping[str, str] | None = None,
    fix: str = "Rename the columns.",
) -> list[Row]:
    """Read the rows under the header. `required` and `optional` map roles to header patterns."""

    def list_missing(header: list[str]) -> list[str]:
        return [role for role, pattern in required.items() if not match_headers(header, pattern)]

    sheet = find_sheet(read_grids(data, source), list_missing, fix)
    return list(sheet.iterate_rows({**(optional or {}), **required}, fix))


def find_sheet(
    grids: list[Grid], list_missing: Callable[[list[str]], list[str]], fix: str
) -> Sheet:
    """Read the one grid that has a header row for which `list_missing` returns nothing."""
    candidates = []
    for grid in grids:
        for index, row in enumerate(_read_top_rows(grid)):
            if not list_missing(row):
                candidates.append((grid, index, row))
                break
    if not candidates:
        rows = [row for grid in grids for row in _read_top_rows(grid)]
        best = min(rows, key=lambda row: (len(list_missing(row)), -sum(map(bool, row))), default=[])
        suggestions = (suggest_header(column, best) for column in list_missing(best))
        raise MissingColumnError(
            f"{grids[0].source} has no header with a column for"
            f" {' and '.join(list_missing(best))}.{next(filter(None, suggestions), '')} The"
            " likeliest row reads:"
            f" {format_first_items(list(filter(None, best)), 12) or 'nothing'}. {fix}"
        )
    _check_single_table([grid.source for grid, _, _ in candidates])
    grid, header_index, header = candidates[0]
    lines = _read_lines(grid, header, first_index=header_index + 1)
    return Sheet(f"{grid.source}, row {header_index + 1}", header, lines)


def read_headerless_sheet(grids: list[Grid]) -> Sheet:
    """Read a table that has no header. Its columns are named `1`, `2` and so on."""
    # A text file's grids share one source. The first separator that splits the most rows wins.
    grids_by_source: dict[str, Grid] = {}
    for grid in sorted(grids, key=_count_split_rows, reverse=True):
        if _count_split_rows(grid) and grid.source not in grids_by_source:
            grids_by_source[grid.source] = grid
    if not grids_by_source:
        raise MissingColumnError(f"{grids[0].source} has no table of two or more columns.")
    _check_single_table(list(grids_by_source))
    source, grid = grids_by_source.popitem()
    column_count = max(map(len, _read_top_rows(grid)))
    header = [str(number) for number in range(1, column_count + 1)]
    return Sheet(source, header, _read_lines(grid, header, first_index=0))


def _count_split_rows(grid: Grid) -> int:
    return sum(len(row) > 1 for row in _read_top_rows(grid))


def _check_single_table(sources: list[str]) -> None:
    if len(sources) > 1:
        raise SeveralTablesError(
            f"More than one table could be meant: {format_first_items(sources)}. Keep only one."
        )


def _read_top_rows(grid: Grid) -> list[list[str]]:
    rows = list(islice(grid.iterate_rows(), _MAX_HEADER_ROW))
    for row in rows:
        while row and not row[-1]:  # Spreadsheets pad rows with thousands of empty cells.
            row.pop()
        check_dimensions(1, len(row), grid.source)
    return rows


def _read_lines(grid: Grid, header: list[str], first_index: int) -> list[Line]:
    column_count = len(header)
    # The rows are counted first, so that a table over the limit is never held in memory.
    row_count = 0
    for row in islice(grid.iterate_rows(), first_index, None):
        row_count += any(row)
        if row_count % 10_000 == 1:
            check_dimensions(row_count, column_count, grid.source)
    check_dimensions(row_count, column_count, grid.source)

    # The header row may end in empty cells, under which a row may have notes.
    header_row = next(islice(grid.iterate_rows(), max(first_index - 1, 0), None))
    field_count = max(len(header_row), column_count)
    lines = []
    for number, row in enumerate(islice(grid.iterate_rows(), first_index, None), first_index + 1):
        cells = row[:column_count] + [""] * (column_count - len(row))
        location = f"{grid.source}, row {number}"
        if any(row[field_count:]):
            raise UserError(
                f"{location}: expected {field_count} fields, got {len(row)}: {row[:8]}. Check the"
                " quoting."
            )
        if any(cells) and cells != header:
            lines.append(Line(location, cells))
    return lines
