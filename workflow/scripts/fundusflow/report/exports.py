"""A page's figures as SVG and PDF, and its tables as CSV and LaTeX, ready for a paper."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from fundusflow.report.page import Estimate, Figure, Link, Section, Table, Tagged, format_cell
from fundusflow.tables.csv_files import write_table

_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "\n": " ",
    }
)


def export_sections(sections: Iterable[Section], figures: Path, tables: Path) -> None:
    """Create the directories `figures` and `tables`, and write the sections' blocks to them."""
    figures.mkdir()
    tables.mkdir()
    for block in (block for part in sections for block in part.blocks):
        if isinstance(block, Figure):
            for panel in block.panels:
                (figures / f"{panel.name}.svg").write_bytes(panel.svg)
                panel.save_pdf(figures / f"{panel.name}.pdf")
        elif isinstance(block, Table):
            write_table(pd.DataFrame(map(_flatten_row, block.rows)), tables / f"{block.name}.csv")
            (tables / f"{block.name}.tex").write_text(format_latex_table(block), "utf-8")


def _flatten_row(row: dict[str, Any]) -> dict[str, Any]:
    """Return `row` with each estimate as three numeric columns, and each link as text."""
    cells: dict[str, Any] = {}
    for column, value in row.items():
        if isinstance(value, Estimate):
            cells[column] = value.value
            cells[f"{column} low"] = value.low
            cells[f"{column} high"] = value.high
        elif isinstance(value, Link | Tagged):
            cells[column] = str(value)
        else:
            cells[column] = value
    return cells


def format_latex_table(table: Table) -> str:
    """Return `table` as a LaTeX `tabular` environment."""

    def format_row(cells: Iterable[Any]) -> str:
        return " & ".join(format_cell(cell).translate(_LATEX_ESCAPES) for cell in cells) + r" \\"

    columns, numeric = table.columns, table.numeric_columns
    alignment = "".join("r" if column in numeric else "l" for column in columns)
    body = [format_row(row.get(column) for column in columns) for row in table.rows]
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", format_row(columns), r"\hline", *body]
    return "\n".join([*lines, r"\hline", r"\end{tabular}", ""])
