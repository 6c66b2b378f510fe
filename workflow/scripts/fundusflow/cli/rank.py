"""`fundusflow rank`: rank the models in a user's table of scores."""

import sys
from pathlib import Path

from fundusflow.evaluation.score_file import rank_file
from fundusflow.evaluation.settings import Design
from fundusflow.tables.csv_files import write_table


def rank(
    scores: Path,
    metric: str,
    design: Design,
    alpha: float,
    borda: list[str],
    higher: list[str],
    lower: list[str],
    repeats: int | None,
) -> int:
    """Rank the models in the table `scores`, and print the leaderboard as CSV."""
    leaderboard = rank_file(scores, metric, borda, design, alpha, higher, lower, repeats)
    write_table(leaderboard, sys.stdout)
    return 0
