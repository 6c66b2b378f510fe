"""The report section on the time and memory that each model needed."""

from collections.abc import Iterator

import pandas as pd

from fundusflow.report import theme
from fundusflow.report.page import Block, Table
from fundusflow.report.results import Results
from fundusflow.scoring.wording import format_metric_title

_MARKERS = "osD^v"


def build_cost_blocks(results: Results) -> Iterator[Block]:
    """Yield a plot of the ranking metric against time, and a table of time and memory."""
    title = format_metric_title(results.metric)
    rows = [
        {
            "Model": model,
            title: results.get_metric(model, results.metric),
            "Seconds": max(1, round(sum(job["seconds"] for job in jobs))),
            "Peak memory (MB)": max(job["peak_mb"] for job in jobs),
        }
        for model in results.contenders
        if (jobs := results.jobs.get(model))
    ]
    if len(rows) > 1:
        table = pd.DataFrame(rows)
        axis = theme.create_axis(2.3)
        backbones = table["Model"].str.partition("+")[0]
        for index, (name, backbone_rows) in enumerate(table.groupby(backbones, sort=False)):
            marker = _MARKERS[index % len(_MARKERS)]
            axis.plot(backbone_rows["Seconds"], backbone_rows[title], marker, label=name)
        axis.set(xlim=(0, table["Seconds"].max() * 1.08), xlabel="Seconds", ylabel=title)
        theme.add_legend(axis, 2)
        caption = "Each point is a model, marked by its backbone. The top left is cheap and good."
        yield theme.finish_figure({"cost": axis}, caption)
    caption = (
        "Wall time and peak main memory of each model's feature, fit and training jobs, as last"
        " run. Models that share features are each charged for them; features that were reused"
        " cost little."
    )
    yield Table("cost", caption, rows)
