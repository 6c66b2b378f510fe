"""Turn a table with a column for each eye, such as `Left grade`, into one with a row per eye."""

import re
from collections import defaultdict
from collections.abc import Callable

from fundusflow.common.errors import UserError
from fundusflow.datasets.words import ANY_EYE, find_eye, is_blank, split_words
from fundusflow.tables.sheets import Line, Sheet

ColumnPairs = dict[str, dict[str, int]]
"""For each header without its eye, the column index of each eye."""

_EYES = ("left", "right")


def find_column_pairs(header: list[str]) -> ColumnPairs:
    """Pair the headers that differ only in the eye. Bare `left` and `right` get an empty name."""
    pairs: ColumnPairs = defaultdict(dict)
    for index, cell in enumerate(header):
        words = split_words(cell)
        if eye := find_eye(words):
            others = [word for word in words if not re.fullmatch(f"{ANY_EYE}|eye|ojo|oeil", word)]
            pairs[" ".join(others)][eye] = index
    return {name: indices for name, indices in pairs.items() if len(indices) == 2}


def format_pair_name(name: str) -> str:
    """Return the name that selects a pair of columns even if a single column has `name`."""
    return f"{name} of each eye" if name else "each eye"


def split_lines_by_eye(
    sheet: Sheet,
    pairs: ColumnPairs,
    label_pairs: list[str],
    get_eye: Callable[[list[str]], str] | None,
) -> Sheet:
    """Return a sheet with one line per eye. Its last column, which has no header, is the eye.

    `label_pairs` names the pairs that hold labels. Pass `get_eye` if each line names one image,
    which then takes the cells of its own eye alone.
    """
    paired_indices = {index for indices in pairs.values() for index in indices.values()}
    single_indices = [index for index in range(len(sheet.header)) if index not in paired_indices]

    def list_labelled_eyes(cells: list[str]) -> list[str]:
        return [
            eye
            for eye in _EYES
            if any(not is_blank(cells[pairs[name][eye]]) for name in label_pairs)
        ]

    # Where no row fills both columns, as in DeepDRiD, the filled one says which eye it is.
    has_row_with_both = any(len(list_labelled_eyes(line.cells)) == 2 for line in sheet.lines)
    lines = []
    for location, cells in sheet.lines:
        eyes = list(_EYES)
        if get_eye:
            labelled_eyes = list_labelled_eyes(cells)
            eyes = labelled_eyes if labelled_eyes and not has_row_with_both else [get_eye(cells)]
            if eyes == [""] and labelled_eyes:
                raise UserError(
                    f"{location} has a column per eye, but nothing says which one its image shows."
                    " Add an `eye` column, or set a `name_pattern` with {eye}."
                )
        single_cells = [cells[index] for index in single_indices]
        for eye in eyes:
            paired_cells = [cells[indices[eye]] if eye else "" for indices in pairs.values()]
            lines.append(Line(location, [*single_cells, *paired_cells, eye]))
    header = [*(sheet.header[index] for index in single_indices), *pairs, ""]
    return Sheet(sheet.location, header, lines)
