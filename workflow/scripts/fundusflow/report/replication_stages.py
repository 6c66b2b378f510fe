"""The parts that show a selection in stages: Scott-Knott plots, Borda ranks and appearances."""

import math
from collections.abc import Iterator

import pandas as pd

from fundusflow.evaluation.selection import FINAL_STAGE, WINNERS_STAGE, list_appearances
from fundusflow.report import comparison, phrases, theme
from fundusflow.report.page import Block, Table
from fundusflow.report.replication_item import ItemContext

_CLASSIFIER_STAGES = "classifiers"


def build_scott_knott(context: ItemContext) -> Iterator[Block]:
    """Yield a Scott-Knott plot for each of the item's stages, and a table of the clusters."""
    results = context.results
    clusters = _select_stages(context, results.tables["stage_clusters"])
    clusters = clusters[clusters.groupby(["stage_name", "design"])["model"].transform("size") > 1]
    if clusters.empty:
        reason = "it needs cross-validation and several models at this stage"
        if context.item.stage == FINAL_STAGE and not results.study.finetune:
            reason = "this study trained no network"
        yield context.explain_absence(reason)
        return
    panels = {}
    own_design = clusters[clusters["design"] == results.study.ranking.design]
    for stage_name, stage in own_design.groupby("stage_name", sort=False):
        stage = stage.sort_values("fold_mean", ascending=False, kind="stable")
        axis = theme.create_list_axis(list(stage["model"]))
        comparison.plot_clusters(axis, stage, results)
        panels[f"{context.file_name}-{str(stage_name).replace(' ', '-')}"] = axis
    explanation = (
        "Large dots are this study's means over folds, and small dots are folds. Models with the"
        " same colour and number are in one Scott-Knott cluster."
    )
    yield theme.finish_figure(panels, context.format_caption(explanation))
    yield _build_cluster_table(context, clusters)


def build_borda_table(context: ItemContext) -> Iterator[Block]:
    """Yield the Borda ranks in the best cluster of each of the item's stages."""
    selection = _select_stages(context, context.results.tables["selection"])
    measured = selection[selection["cluster"].fillna(1) == 1]
    published = context.values.assign(borda_rank=context.values["published"])
    rows = []
    for origin, ranks in (("Paper", published), ("Here", measured)):
        for rank, rank_rows in ranks.groupby(ranks["borda_rank"].astype(int)):
            row = {"From": origin, "Rank": rank}
            for stage_name, models in rank_rows.groupby("stage_name", sort=False)["model"]:
                title = "Model" if stage_name == WINNERS_STAGE else str(stage_name)
                row[title] = " and ".join(name.removesuffix(f"+{stage_name}") for name in models)
            rows.append(row)
    columns = dict.fromkeys((title for row in rows for title in row), "")
    yield Table(
        context.file_name,
        context.format_caption("These ranks do not choose the study's winner."),
        [columns | row for row in rows],
        is_sortable=False,
    )


def build_appearance_table(context: ItemContext) -> Iterator[Block]:
    """Yield the number of best clusters that each backbone is in, with its Borda ranks there."""
    tables = context.results.tables
    stages = tables["replication"].query("statistic == 'stage'")
    published = stages.pivot(index=["stage_name", "model"], columns="metric", values="published")
    published = published.drop(index=FINAL_STAGE, level="stage_name").reset_index()
    published["backbone"] = published["model"].str.partition("+")[0]
    appearances = {
        "Paper": list_appearances(published),
        "Here": list_appearances(tables["selection"]),
    }
    rows = []
    for backbone in appearances["Paper"] | appearances["Here"]:
        row: dict[str, object] = {"Backbone": backbone}
        for origin, ranks_by_backbone in appearances.items():
            ranks = ranks_by_backbone.get(backbone)
            row[f"{origin}: clusters"] = None if ranks is None else len(ranks)
            row[f"{origin}: ranks"] = ", ".join(f"{rank:.0f}" for rank in ranks or [])
        rows.append(row)
    caption = context.format_caption("An empty count means that the backbone was not run.")
    yield Table(context.file_name, caption, rows)


def _select_stages(context: ItemContext, table: pd.DataFrame) -> pd.DataFrame:
    if context.item.stage == _CLASSIFIER_STAGES:
        return table[~table["stage_name"].isin([WINNERS_STAGE, FINAL_STAGE])]
    return table[table["stage_name"] == context.item.stage]


def _build_cluster_table(context: ItemContext, clusters: pd.DataFrame) -> Table:
    published = context.values.set_index("model")["published"]
    rows = []
    for model in dict.fromkeys([*published.index, *clusters["model"]]):
        row = {"Model": model, "Paper": phrases.format_count_cell(published.get(model, math.nan))}
        for design, design_rows in clusters.groupby("design", sort=False):
            cluster = design_rows.set_index("model")["cluster"].get(model, math.nan)
            title = f"Here: {comparison.DESIGN_TITLES[str(design)].lower()}"
            row[title] = phrases.format_count_cell(cluster)
        rows.append(row)
    caption = (
        f"The clusters of {context.item.number}. The paper used the classic test. An empty cell is"
        " a model that was not at this stage."
    )
    return Table(f"{context.file_name}-clusters", caption, rows, is_folded=True)
