"""One of a paper's tables or figures, with the study's results to draw our version from."""

import re
from dataclasses import dataclass

import pandas as pd

from fundusflow.config.papers import PaperComparison, PaperItem
from fundusflow.report.page import Text
from fundusflow.report.results import Results


@dataclass(frozen=True)
class ItemContext:
    """The argument of every part of the section "Beside the paper"."""

    item: PaperItem
    paper: PaperComparison
    results: Results

    @property
    def file_name(self) -> str:
        """The name of the item's exported files, such as `paper-table-1`."""
        return "paper-" + re.sub(r"\W+", "-", self.item.number.lower())

    @property
    def values(self) -> pd.DataFrame:
        """The item's rows of replication.csv."""
        table = self.results.tables["replication"]
        return table[table["source"] == self.item.number]

    def format_caption(self, explanation: str = "") -> str:
        """Return the paper's number and the item's title, followed by `explanation`."""
        return f"{self.item.number}: {self.item.title}. {explanation}".rstrip()

    def explain_absence(self, reason: str) -> Text:
        """Return the text that replaces an item which this study cannot show."""
        return Text(self.format_caption(f"There is none here, because {reason}."), "aside")

    def select_model(self, available_models: list[str]) -> str | None:
        """Return the item's model, or else the best of `available_models`, if there is one."""
        candidates = [self.item.model, *self.results.contenders]
        return next((model for model in candidates if model in available_models), None)
