"""The heat map of backbones against classifiers."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from fundusflow.evaluation.selection import Hybrids
from fundusflow.report import phrases, theme
from fundusflow.report.page import Block, Figure
from fundusflow.report.results import Results
from fundusflow.scoring.wording import format_metric_name

_MAX_PANEL_COLUMNS = 4


def build_hybrid_tables(results: Results, hybrids: Hybrids) -> Iterator[Block]:
    """Yield the heat map of the hybrids, if there are several."""
    hybrids = {name: parts for name, parts in hybrids.items() if name in results.leaderboard.index}
    if len(hybrids) < 2:
        return
    table = pd.DataFrame(hybrids.values(), list(hybrids), ["Backbone", "Classifier"])
    table = table.join(results.leaderboard).sort_values(["Classifier", "Backbone"])
    yield _plot_heat_map(results, table)


def _plot_heat_map(results: Results, table: pd.DataFrame) -> Figure:
    grid = table.pivot(index="Backbone", columns="Classifier", values=results.metric)
    if len(grid) < grid.shape[1]:
        grid = grid.T
    limits, panels = {"vmin": grid.min().min(), "vmax": grid.max().max()}, {}
    panel_count = math.ceil(grid.shape[1] / _MAX_PANEL_COLUMNS)
    for number, columns in enumerate(np.array_split(grid.columns, panel_count), start=1):
        axis = theme.create_axis(1 + 0.3 * len(grid))
        theme.draw_heat_map(axis, grid[columns], numbers=True, fmt=".3f", linewidths=1, **limits)
        panels[f"hybrid-heat-map-{number}" if number > 1 else "hybrid-heat-map"] = axis
    caption = (
        f"The {format_metric_name(results.metric)} of each backbone with each classifier,"
        f" {phrases.describe_scope(results, results.own_set)}. Darker is better."
    )
    return theme.finish_figure(panels, caption)
