"""The general tables that a recipe can set beside its paper's."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from fundusflow.fuzzy.rulebook import parse_rulebook
from fundusflow.report import networks, phrases
from fundusflow.report.page import Block, Estimate, Table
from fundusflow.report.replication_item import ItemContext
from fundusflow.report.set_results import Row
from fundusflow.scoring.wording import format_metric_title

_SPREAD_TITLES = {
    "fold_median": "Median",
    "fold_sd": "SD",
    "fold_minimum": "Minimum",
    "fold_maximum": "Maximum",
}
_EPOCH_METRICS = ("loss", "accuracy", "precision", "sensitivity", "f1", "auc")


def build_value_table(context: ItemContext) -> Iterator[Block]:
    """Yield the paper's values and this study's, with a pair of rows for each model."""
    values = context.values
    yield _build_paired_table(context, values.assign(row_name=values["model"]), "Model")


def build_class_value_table(context: ItemContext) -> Iterator[Block]:
    """Yield one model's values in the paper and in this study, with a pair of rows per class."""
    name_parts = context.values["metric"].str.rpartition("_")
    values = context.values.assign(metric=name_parts[0], row_name=name_parts[2])
    yield _build_paired_table(context, values, "Grade")


def build_overfitting_table(context: ItemContext) -> Iterator[Block]:
    """Yield each network's training and test accuracy, with those that the paper gives."""
    results = context.results
    if results.histories.empty:
        yield context.explain_absence("this study trained no network")
        return
    accuracies = results.tables["replication"].query("metric == 'accuracy'")
    rows = sorted(networks.list_overfitting_rows(results), key=lambda row: row["Model"])
    for statistic, title in (("training", "Paper, training"), ("pooled", "Paper, test")):
        published = accuracies[accuracies["statistic"] == statistic].set_index("model")["published"]
        if len(published):
            for row in rows:
                row[title] = float(published.get(row["Model"], math.nan))
    explanation = (
        "The gap is this study's training accuracy minus its test accuracy. The paper's columns are"
        " empty where its text gives no value."
    )
    yield Table(context.file_name, context.format_caption(explanation), rows)


def build_epoch_table(context: ItemContext) -> Iterator[Block]:
    """Yield a network's metrics after each epoch."""
    histories = context.results.histories
    model = context.select_model(networks.list_networks(context.results))
    if model is None:
        yield context.explain_absence("this study trained no network")
        return
    rows = []
    for epoch in histories[(histories["model"] == model) & (histories["fold"] == 0)].itertuples():
        for prefix, images in (("", "Training"), ("validation_", "Validation")):
            if f"{prefix}loss" in histories:
                metrics = {
                    _format_metric(name): getattr(epoch, prefix + name) for name in _EPOCH_METRICS
                }
                rows.append({"Epoch": epoch.epoch, "Images": images, **metrics})
    caption = context.format_caption(f"It is that of {model}{describe_first_fold(context)}.")
    yield Table(context.file_name, caption, rows, is_sortable=False, is_folded=True)


def build_rule_table(context: ItemContext) -> Iterator[Block]:
    """Yield the rules of a fuzzy system."""
    results = context.results
    model = context.select_model(list(context.paper.initial_rules))
    if model is None:
        yield context.explain_absence("this study has no fuzzy system")
        return
    rulebook, rows = parse_rulebook(results.fits[model]["0"]["rules"]), []
    for number, rule in enumerate(rulebook.rules, start=1):
        conditions = {name.capitalize(): "any" for name in rulebook.inputs}
        conditions |= {name.capitalize(): set_name for name, set_name in rule.conditions}
        rows.append({"Rule": number, **conditions, "Stage": rule.stage})
    explanation = (
        f"These are the rules of {model}{describe_first_fold(context)}. They are not the paper's,"
        " which did not publish its rule base."
    )
    yield Table(context.file_name, context.format_caption(explanation), rows, is_sortable=False)


def describe_first_fold(context: ItemContext) -> str:
    """Return the words that say which fold is shown, if the study has several."""
    return " in the first fold" if context.results.fold_count > 1 else ""


def _build_paired_table(context: ItemContext, values: pd.DataFrame, row_title: str) -> Table:
    rows: list[dict[str, Any]] = []
    for row_name, row_values in values.groupby("row_name", sort=False):
        cells = {_format_column(value): value for value in row_values.to_dict("records")}
        published = {
            title: _format_cell(value["published"], value["metric"])
            for title, value in cells.items()
        }
        rows.append({row_title: row_name, "From": "Paper", **published})
        if row_values["measured"].notna().any():
            measured = {title: _get_measured_cell(value) for title, value in cells.items()}
            rows.append({row_title: row_name, "From": "Here", **measured})
    is_measured = values["measured"].notna().any()
    explanation = "This study did not run these models on such a split."
    if is_measured:
        explanation = f"Our values are {_describe_statistic(context, values['statistic'].iloc[0])}."
    caption = context.format_caption(explanation)
    return Table(context.file_name, caption, rows, is_sortable=False, is_folded=not is_measured)


def _describe_statistic(context: ItemContext, statistic: str) -> str:
    results = context.results
    if statistic == "official":
        return "for the most likely class, on the official test split"
    if statistic == "pooled" or results.fold_count == 1:
        return f"for the most likely class, {phrases.describe_scope(results, results.own_set)}"
    summary = "means" if statistic == "fold_mean" else "summaries"
    return f"{summary} over {results.fold_count} folds, for the most likely class"


def _format_column(value: Row) -> str:
    return _SPREAD_TITLES.get(value["statistic"]) or _format_metric(value["metric"])


def _format_metric(metric: str) -> str:
    return format_metric_title(metric).partition(" (")[0].replace(" f1", " F1")


def _get_measured_cell(value: Row) -> Estimate | float | int:
    if math.isnan(value["low"]):
        return _format_cell(value["measured"], value["metric"])
    return Estimate(value["measured"], value["low"], value["high"])


def _format_cell(number: float, metric: str) -> float | int:
    is_count = metric.endswith(("_positives", "_negatives")) and not math.isnan(number)
    return int(number) if is_count else number
