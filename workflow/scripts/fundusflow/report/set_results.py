"""The rows of a study's tables of statistics that describe one set of test data."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from fundusflow.report.page import Estimate
from fundusflow.scoring.baselines import BASELINES
from fundusflow.scoring.targets import Target
from fundusflow.scoring.wording import REFERRAL, get_referral_auc_name

Row = Mapping[Any, Any]
"""A row of a table, by column name."""
UNIT_NOUNS = {"image": "photographs", "eye": "eyes", "patient": "patients"}


def read_estimate(row: Row, name: str) -> Estimate:
    """Return the columns `name`, `name_low` and `name_high` of `row`."""
    return Estimate(row[name], row[f"{name}_low"], row[f"{name}_high"])


@dataclass(frozen=True)
class SetResults:
    """The study's own folds, an official test split, an external dataset or the held-out set."""

    name: str
    kind: str
    analysis_unit: str
    target: Target
    tables: Mapping[str, pd.DataFrame]
    """All the study's tables of statistics, by name without the extension."""

    @property
    def description(self) -> str:
        """The set's name, as it follows "on" in a sentence."""
        descriptions = {
            "own": "the study's own test data",
            "official": "the official test split",
            "held_out": "the held-out test set",
        }
        return descriptions.get(self.kind, f"the external dataset {self.name}")

    @property
    def file_prefix(self) -> str:
        """The start of the names of this set's exported figures and tables."""
        prefixes = {"own": "", "official": "official-", "held_out": "held-out-"}
        return prefixes.get(self.kind, f"external-{self.name}-")

    @property
    def units(self) -> str:
        """The plural noun for what the set's metrics count."""
        return UNIT_NOUNS[self.analysis_unit]

    @property
    def main_metrics(self) -> list[str]:
        """The metrics that every summary shows."""
        return [*REFERRAL, get_referral_auc_name(self.target), "accuracy", "qwk"]

    @cached_property
    def models(self) -> list[str]:
        """The models that were tested here, in the order of the leaderboard."""
        return list(self.select("screening")["model"].unique())

    @property
    def best_model(self) -> str:
        """The leaderboard's first model that was tested here, and is not a baseline."""
        return next(model for model in self.models if model not in BASELINES)

    def select(self, table: str, **values: str) -> pd.DataFrame:
        """Return this set's rows of `table` whose columns have the given `values`."""
        rows = self.tables[table]
        for column, value in {"dataset": self.name, **values}.items():
            rows = rows[rows[column] == value]
        return rows

    def get_estimate(self, model: str, metric: str) -> Estimate:
        """Return a pooled metric with its interval."""
        return self._estimates[model, metric]

    def get_difference(self, model: str, reference: str, metric: str) -> Estimate:
        """Return the paired difference of `model` minus `reference`, with its interval."""
        row = self.select("differences", model=model, reference=reference, metric=metric).iloc[0]
        return Estimate(row["difference"], row["low"], row["high"])

    def get_screening_rows(self, model: str) -> dict[str, Row]:
        """Return a model's rows of screening.csv, by unit. The set's own unit comes first."""
        rows = self.select("screening", model=model).to_dict("records")
        return {row["analysis_unit"]: row for row in rows}

    def get_screening_row(self, model: str) -> Row:
        """Return a model's row of screening.csv at the set's own unit."""
        return self.get_screening_rows(model)[self.analysis_unit]

    @cached_property
    def _estimates(self) -> dict[tuple[str, str], Estimate]:
        return {
            (row["model"], row["metric"]): Estimate(row["value"], row["low"], row["high"])
            for row in self.select("estimates").to_dict("records")
        }
