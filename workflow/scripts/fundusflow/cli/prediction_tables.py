"""The CSV tables that `predict` writes."""

import csv
import io
from collections.abc import Sequence

from fundusflow.models import Case, Grade, Model
from fundusflow.models.cases import Unit
from fundusflow.tables.formulas import escape_formula

Row = dict[str, object]


def format_photograph_table(grades: Sequence[Grade], model: Model, with_patients: bool) -> bytes:
    """Return a CSV file with one row for each input."""
    probability_columns = [f"p{index}" for index in range(len(model.classes))]
    columns = ["path", "predicted", "score", "status", *probability_columns]
    columns += ["label", "refer", "margin"]
    if with_patients:
        columns += ["patient", "eye"]
    columns += dict.fromkeys(name for grade in grades for name in grade.details)
    for optional_column in ("visit", "sop_instance_uid"):
        if any(getattr(grade, optional_column) for grade in grades):
            columns.append(optional_column)
    columns += ["model_sha256", "precision"]
    rows = []
    for grade in grades:
        probabilities = dict(zip(probability_columns, grade.probabilities, strict=False))
        rows.append(vars(grade) | {"status": grade.status} | probabilities | grade.details)
    return _format_csv(columns, rows)


def format_case_table(cases: Sequence[Case], model: Model, by: Unit) -> bytes:
    """Return a CSV file with one row for each eye or patient at each visit."""
    columns = ["patient", "eye"] if by == "eye" else ["patient"]
    columns += ["predicted", "score", "status", "label", "refer", "margin", "photographs", "visit"]
    columns += ["deciding_photograph", "model_sha256", "precision"]
    rows = []
    for case in cases:
        deciding = case.deciding_photograph
        derived_cells = {
            "status": case.status,
            "photographs": len(case.photographs),
            "deciding_photograph": deciding.path if deciding else None,
            "model_sha256": model.sha256,
            "precision": model.precision,
        }
        rows.append(vars(case) | derived_cells)
    return _format_csv(columns, rows)


def _format_csv(columns: Sequence[str], rows: Sequence[Row]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    for row in rows:
        writer.writerow(_format_cell(row.get(column)) for column in columns)
    return text.getvalue().encode(errors="backslashreplace")


def _format_cell(value: object) -> object:
    if isinstance(value, bool):
        return int(value)
    return escape_formula(value) if isinstance(value, str) else value
