"""Read a finished study's tables as DataFrames, for figures and analyses of one's own."""

from os import PathLike
from pathlib import Path

import pandas as pd

from fundusflow.common.errors import UserError, format_unknown_name
from fundusflow.evaluation.table_files import TABLES_WITH_TEXT_VALUES
from fundusflow.tables.formulas import unescape_formula

_TEXT_COLUMNS = (
    *("image_id", "patient", "group", "path", "sha256", "eye", "test_value", "reason", "dataset"),
    *("model", "reference", "reader", "column", "backbone", "quality_fault"),
)


class StudyResults:
    """A study's CSV files, each as an attribute: `study.leaderboard` reads leaderboard.csv.

    A table is read on first use. Ids and names stay text, and an empty number becomes NaN.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.table_names = sorted(path.stem for path in directory.glob("*.csv"))

    def __getattr__(self, name: str) -> pd.DataFrame:
        # Through `vars`, as copy and pickle look up attributes before `__init__` has run.
        table_names = vars(self).get("table_names", [])
        if name not in table_names:
            raise AttributeError(format_unknown_name("table", name, table_names))
        table = _read_result_table(self.directory / f"{name}.csv")
        setattr(self, name, table)
        return table

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self.table_names})

    def __repr__(self) -> str:
        return f"<Study {self.directory}, with the tables {', '.join(self.table_names)}>"


def load_study(directory: str | PathLike[str]) -> StudyResults:
    """Open the study in `directory`, such as `results/studies/mine`."""
    path = Path(directory).expanduser().absolute()
    if not (path / "predictions.csv").is_file():
        raise UserError(
            f"{path} has no predictions.csv. Pass the directory of a finished study, such as"
            " results/studies/NAME, and unzip an exported study first."
        )
    return StudyResults(path)


def _read_result_table(path: Path) -> pd.DataFrame:
    text_columns = set(_TEXT_COLUMNS)
    if path.name in TABLES_WITH_TEXT_VALUES:
        text_columns.add("value")
    table = pd.read_csv(
        path,
        converters=dict.fromkeys(text_columns, unescape_formula),
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
    )
    for column in table.select_dtypes(["object", "string"]).columns.difference(list(text_columns)):
        table[column] = table[column].map(unescape_formula, na_action="ignore")
    return table.rename(columns=unescape_formula)
