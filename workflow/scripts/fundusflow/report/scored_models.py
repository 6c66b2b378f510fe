"""Tell the reader how many models have been tried on the study's patients."""

from collections.abc import Iterator
from pathlib import Path

from fundusflow.provenance.history import read_scored_models
from fundusflow.provenance.scored_sets import STUDY
from fundusflow.report.page import Text


def describe_scored_models(path: Path) -> Iterator[Text]:
    """Yield a sentence on scored_models.csv, as a notice if other runs scored other models."""
    counts = read_scored_models(path)[STUDY]
    if counts.model_count == 1:
        yield Text("1 distinct model has been scored on these patients.", "aside")
    elif counts.model_count == counts.current_model_count:
        yield Text(
            f"{counts.model_count:,} distinct models have been scored on these patients, and all"
            " of them are in this report.",
            "aside",
        )
    else:
        yield Text(
            f"{counts.model_count:,} distinct models have been scored on these patients, in"
            f" {counts.run_count:,} runs. This report has {counts.current_model_count:,} of them,"
            " and its correction for choosing a winner does not allow for the others. If earlier"
            " results guided these settings, confirm the winner on new patients.",
            "notice",
        )
