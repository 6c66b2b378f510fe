"""Compute a study's tables again from its predictions, and compare them with the stored ones."""

import csv
import io
import math
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from fundusflow.audit.findings import Findings
from fundusflow.evaluation.metric_tables import compute_metrics_by
from fundusflow.evaluation.study_tables import recompute_tables
from fundusflow.evaluation.table_files import read_statistics_table
from fundusflow.provenance.record import Provenance
from fundusflow.scoring.targets import Target
from fundusflow.tables.csv_files import read_table, write_table
from fundusflow.tables.formulas import unescape_formula

_RELATIVE_TOLERANCE = 1e-6
"""Another processor or library version rounds differently."""
_ABSOLUTE_TOLERANCE = 1e-12
_CONFOUNDERS_FILE = "confounders.csv"
_UNCHANGED_SINCE_FORMAT_1 = "^(accuracy|qwk|calibration_error)$|^(referable|any_dr|referral)_"
_MACRO_AVERAGES = ["sensitivity", "specificity", "precision", "f1", "auc"]


def check_statistics(study_directory: Path, provenance: Provenance, findings: Findings) -> None:
    """Check every table of statistics that this release can compute for the study."""
    if provenance.format < 3:
        _check_older_statistics(study_directory, provenance, findings)
        return
    for name, expected in recompute_tables(study_directory).items():
        path = study_directory / name
        stored_text = path.read_bytes().decode() if path.is_file() else ""
        if name == _CONFOUNDERS_FILE and provenance.withheld_columns:
            stored_text = _drop_withheld_rows(stored_text, provenance.withheld_columns, findings)
        if difference := find_csv_difference(stored_text, format_csv(expected)):
            findings.problems.append(f"{path}: does not follow from predictions.csv ({difference})")
        findings.recomputed_files.add(name)


def format_csv(table: pd.DataFrame) -> str:
    """Return the text that `write_table` would write."""
    buffer = io.StringIO()
    write_table(table, buffer)
    return buffer.getvalue()


def find_csv_difference(stored_text: str, expected_text: str) -> str | None:
    """Describe the first cell that differs by more than rounding, or return None."""
    if stored_text == expected_text:
        return None
    stored_rows = list(csv.reader(io.StringIO(stored_text)))
    expected_rows = list(csv.reader(io.StringIO(expected_text)))
    if len(stored_rows) != len(expected_rows):
        return f"it has {len(stored_rows):,} lines; expected {len(expected_rows):,}"
    header = expected_rows[0]
    for index, stored_row in enumerate(stored_rows):
        cells = zip_longest(header, stored_row, expected_rows[index], fillvalue="")
        for column, stored, expected in cells:
            if stored != expected and not _are_close(stored, expected):
                return f"line {index + 1}, column {column}: '{stored}'; expected '{expected}'"
    return None


def _drop_withheld_rows(text: str, withheld_columns: list[str], findings: Findings) -> str:
    """Remove the confounders that an export has no values for, and list them as not checked."""
    table = pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)
    is_withheld = (table["kind"] == "table") & table["column"].map(unescape_formula).isin(
        withheld_columns
    )
    if is_withheld.any():
        names = ", ".join(table.loc[is_withheld, "column"])
        findings.not_checked.append(
            f"the rows of {_CONFOUNDERS_FILE} for {names}, whose values the export omits"
        )
    return table[~is_withheld].to_csv(index=False, lineterminator="\n")


def _are_close(first: str, second: str) -> bool:
    try:
        return math.isclose(
            float(first), float(second), rel_tol=_RELATIVE_TOLERANCE, abs_tol=_ABSOLUTE_TOLERANCE
        )
    except ValueError:
        return False


def _check_older_statistics(
    study_directory: Path, provenance: Provenance, findings: Findings
) -> None:
    """Check the metrics of formats 1 and 2, whose leaderboards have means over the folds."""
    target = Target.model_validate(provenance.settings["study"]["target"])
    predictions = read_table(study_directory / "predictions.csv")
    keys = ["model", "fold"]
    metrics = read_statistics_table(study_directory / "metrics.csv").set_index(keys)
    expected_metrics = compute_metrics_by(predictions, keys, target).set_index(keys)
    leaderboard = read_statistics_table(study_directory / "leaderboard.csv").set_index("model")
    fold_means = metrics.groupby("model").mean()

    columns = list(metrics.columns)
    unchecked = "ranks, intervals and comparisons"
    if provenance.format == 1:
        columns = list(metrics.filter(regex=_UNCHANGED_SINCE_FORMAT_1).columns)
        if len(target.classes) == 2:
            columns += _MACRO_AVERAGES
        unchecked = f"macro averages, {unchecked}"
    else:
        findings.recomputed_files.add("metrics.csv")
    findings.not_checked.append(
        f"{unchecked}, which release {provenance.code['version']} defined otherwise"
    )
    comparisons = {
        "metrics.csv": _have_same_values(metrics[columns], expected_metrics[columns]),
        "leaderboard.csv": _have_same_values(leaderboard[fold_means.columns], fold_means),
    }
    for name, is_same in comparisons.items():
        if not is_same:
            path = study_directory / name
            findings.problems.append(f"{path}: does not follow from predictions.csv")


def _have_same_values(stored: pd.DataFrame, expected: pd.DataFrame) -> bool:
    stored, expected = stored.sort_index(), expected.sort_index()
    if list(stored.index) != list(expected.index):
        return False
    return bool(np.allclose(stored, expected, rtol=0, atol=1e-9, equal_nan=True))
