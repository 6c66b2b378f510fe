"""Pseudonymise the tables that have a row for each image, and drop their other columns."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import pandas as pd

from fundusflow.common.errors import UserError
from fundusflow.datasets.columns import find_column
from fundusflow.evaluation.settings import AnalysisSettings
from fundusflow.evaluation.study_tables import SETTINGS_FILE
from fundusflow.evaluation.table_files import read_statistics_table
from fundusflow.export.redaction import Redactor
from fundusflow.tables.formulas import unescape_formula

IMAGE_TABLES = (
    *("cohort.csv", "splits.csv", "left_out.csv", "predictions.csv", "protocols.csv"),
    *("external.csv", "held_out_cohort.csv", "held_out_predictions.csv"),
    *("misclassifications.csv", "seen.csv"),
)
_PSEUDONYM_PREFIXES = {"image_id": "anonimage", "patient": "anonpatient", "group": "anongroup"}
_NUMERIC_COLUMNS = re.compile(
    r"fold|repeat|view|grade|truth|predicted|score|refer|margin|p\d+|width|height|brightness"
    r"|quality_(diameter|light|glare|visible|detail|contrast|sharpness|noise)"
    r"|(misclassification|model)_count|all_confident|(model|patient)_disagreement"
)
_TEXT_COLUMNS = (
    *("sha256", "model", "dataset", "role", "protocol", "test_value", "eye", "quality_fault"),
    *("patient_source", "reason", "backbone", "match"),
)


def read_text_table(path: Path) -> pd.DataFrame:
    """Read every cell as text, so that writing the table again changes no number."""
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def list_identifiers(tables: Iterable[pd.DataFrame]) -> Iterator[str]:
    """Yield each patient id, image id and file name, with and without its prefix and extension."""
    for table in tables:
        for column in table.columns.intersection([*_PSEUDONYM_PREFIXES, "path"]):
            for value in map(unescape_formula, table[column].unique()):
                name = value.replace("::", "/").rpartition("/")[2]
                yield from (value, name)
                if column == "path":
                    yield PurePosixPath(name).stem


def build_key(tables: Iterable[pd.DataFrame], redactor: Redactor) -> dict[str, dict[str, str]]:
    """Return the pseudonym of each id, by column.

    Pseudonyms sort in the order of the ids. The bootstrap then draws the same patients, and the
    exported tables give exactly the study's statistics.
    """
    tables = list(tables)
    prefixes = dict(_PSEUDONYM_PREFIXES)
    if any(map(redactor.contains_identifier, _collect_values(tables, "sha256"))):
        prefixes["sha256"] = "anonchecksum"  # The files are named after their checksums.
    key = {}
    for column, prefix in prefixes.items():
        values = sorted(_collect_values(tables, column), key=unescape_formula)
        digit_count = len(str(len(values)))
        key[column] = {
            value: f"{prefix}{number:0{digit_count}}" for number, value in enumerate(values, 1)
        }
    return key


def list_label_columns(cohort: pd.DataFrame) -> list[str]:
    """Return the cohort's columns that come from the user's label table, such as a birth date."""
    standard_columns = ("path", *_PSEUDONYM_PREFIXES, *_TEXT_COLUMNS)
    return [
        unescape_formula(name)
        for name in cohort.columns
        if name not in standard_columns and not _NUMERIC_COLUMNS.fullmatch(name)
    ]


def list_analysed_columns(study_directory: Path, label_columns: list[str]) -> list[str]:
    """Return those of `label_columns` that the study uses as subgroups or as readers."""
    headers = {
        *read_statistics_table(study_directory / "subgroups.csv")["column"],
        *read_statistics_table(study_directory / "readers.csv")["reader"],
    }
    settings = AnalysisSettings.model_validate_json((study_directory / SETTINGS_FILE).read_bytes())
    headers |= {*settings.readers, *(subgroup.column for subgroup in settings.subgroups)}
    columns = set()
    for header in headers:
        with suppress(UserError):  # A subgroup can also be a standard column, such as `eye`.
            columns.add(find_column(header, label_columns))
    return sorted(columns)


def pseudonymise_table(
    table: pd.DataFrame,
    key: dict[str, dict[str, str]],
    analysed_columns: list[str],
    redactor: Redactor,
) -> pd.DataFrame:
    """Return the exportable columns of `table`, with pseudonyms in place of ids."""
    exported = {}
    for name in table.columns:
        cells = table[name]
        if name in key:
            exported[name] = cells.map(key[name]).fillna("")
        elif _NUMERIC_COLUMNS.fullmatch(name):
            exported[name] = cells
        elif name in _TEXT_COLUMNS or unescape_formula(name) in analysed_columns:
            if name == "reason":  # What follows these words can name another image.
                cells = cells.str.replace(r"( as |:).*", "", regex=True)
            exported[name] = cells.map({text: redactor.redact(text) for text in cells.unique()})
    return pd.DataFrame(exported)


def _collect_values(tables: list[pd.DataFrame], column: str) -> set[str]:
    values = set()
    for table in tables:
        if column in table:
            values.update(table[column].unique())
    return values - {""}
