"""Read the tables that the statistics step writes."""

from pathlib import Path

import pandas as pd

from fundusflow.tables.csv_files import read_table

_TEXT_COLUMNS = (
    *("model", "reference", "metric", "dataset", "kind", "analysis_unit", "purpose", "design"),
    *("stage_name", "backbone", "column", "reader", "curve", "protocol", "test", "image_id"),
    *("action", "models", "source", "statistic", "published_dataset"),
    *("question", "published_first", "measured_first", "compared_with"),
)
TABLES_WITH_TEXT_VALUES = ("subgroups.csv", "sites.csv")


def read_statistics_table(path: Path) -> pd.DataFrame:
    """Read a table of statistics, with names as text and all other columns as numbers."""
    value_columns = ("value",) if path.name in TABLES_WITH_TEXT_VALUES else ()
    return read_table(path, text=_TEXT_COLUMNS + value_columns)
