"""Read and write the workflow's own CSV tables, so that ids stay text and numbers stay exact."""

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

import pandas as pd

from fundusflow.tables.formulas import escape_formula, unescape_formula

_INTEGER_COLUMNS = re.compile("grade|truth|fold|view|width|height|repeat|epoch|borda_rank")
_FLOAT_COLUMNS = re.compile(
    r"predicted|score|refer|margin|stage|p\d+|brightness|similarity|cluster"
)


def read_table(path: Path, text: tuple[str, ...] | None = None) -> pd.DataFrame:
    """Read a table that `write_table` wrote.

    If `text` is given, those columns are strings and all the others are numbers. An empty `grade`
    is read as -1.
    """
    dtypes: dict[str, type] = defaultdict(lambda: str)
    for column in pd.read_csv(path, nrows=0).columns:
        is_float = _FLOAT_COLUMNS.fullmatch(column) if text is None else column not in text
        if _INTEGER_COLUMNS.fullmatch(column):
            dtypes[column] = int
        elif is_float:
            dtypes[column] = float
    if "grade" in dtypes:
        dtypes["grade"] = float
    table = pd.read_csv(
        path,
        dtype=dtypes,
        keep_default_na=False,
        na_values={column: [""] for column, dtype in dtypes.items() if dtype is float},
    )
    if "predicted" in table and table["predicted"].notna().all():  # An imported model may lack it.
        table["predicted"] = table["predicted"].astype(int)
    if "grade" in table:
        table["grade"] = table["grade"].fillna(-1).astype(int)
    return _transform_text(table, unescape_formula)


def write_table(table: pd.DataFrame, path: Path | TextIO) -> None:
    """Write `table` as CSV, with any text that looks like a formula escaped."""
    _transform_text(table, escape_formula).to_csv(path, index=False, lineterminator="\n")


def _transform_text(table: pd.DataFrame, transform: Callable[[str], str]) -> pd.DataFrame:
    table = table.rename(columns=lambda name: transform(str(name)))
    for column in table.select_dtypes(["object", "string"]).columns:
        texts = (value for value in table[column].unique() if isinstance(value, str))
        replacements = {text: transform(text) for text in texts if transform(text) != text}
        if replacements:
            table[column] = table[column].map(replacements).fillna(table[column])
    return table
