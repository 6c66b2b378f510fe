"""The report sections on the training of networks and on the fitted fuzzy systems."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.ticker import MaxNLocator

from fundusflow.fuzzy.rulebook import Rulebook, parse_rulebook
from fundusflow.report import theme
from fundusflow.report.page import Block, Figure, Table
from fundusflow.report.results import Results
from fundusflow.scoring.wording import format_metric_title
from fundusflow.tables.csv_files import write_table

_CURVE_METRICS = ("loss", "accuracy", "precision", "sensitivity", "f1", "auc")


def build_training_blocks(results: Results) -> Iterator[Block]:
    """Yield the training curves and the table of overfitting."""
    histories = results.histories
    if histories.empty:
        return
    networks = list_networks(results)
    titles = {metric: format_metric_title(metric).partition(" (")[0] for metric in _CURVE_METRICS}
    panels = {title: (networks[0], metric) for metric, title in titles.items()}
    subject = f"How {networks[0]} trained, by its most likely class."
    yield plot_curves(histories, panels, "training-curves", subject)
    if len(networks) > 1:
        losses = {model: (model, "loss") for model in networks[1:]}
        yield plot_curves(histories, losses, "training-losses", "The other networks' losses.")
    caption = (
        "The overfitting gap: the tested weights on their own unaltered training images, and on"
        " test images."
    )
    yield Table("overfitting", caption, list_overfitting_rows(results))


def list_networks(results: Results) -> list[str]:
    """Return the models that were trained end to end, from the best."""
    trained_models = set(results.histories.get("model", ()))
    return [model for model in results.contenders if model in trained_models]


def list_overfitting_rows(results: Results) -> list[dict[str, Any]]:
    """Return a table row for each network, with its training accuracy and its test accuracy."""
    last = results.histories.groupby(["model", "fold"]).last().groupby("model").mean()
    return [
        {
            "Model": model,
            "Epochs": round(last["epoch"][model]),
            "Training accuracy": float(last["fitted_accuracy"][model]),
            "Test accuracy": results.get_metric(model, "accuracy"),
            "Gap": float(last["fitted_accuracy"][model]) - results.get_metric(model, "accuracy"),
        }
        for model in list_networks(results)
    ]


def plot_curves(
    histories: pd.DataFrame, panels: dict[str, tuple[str, str]], name: str, subject: str
) -> Figure:
    """Draw metrics by epoch. `panels` has a model and a metric for each title."""
    columns = min(2, len(panels))
    rows = math.ceil(len(panels) / columns)
    axes = theme.create_grid(1.35 * rows + 0.2, rows, columns)
    for axis, (title, (model, metric)) in zip(axes, panels.items(), strict=False):
        for _, fold in histories[histories["model"] == model].groupby("fold"):
            marker = "o" if len(fold) < 15 else ""
            for column, style in ((metric, "C0-"), (f"validation_{metric}", "C1--")):
                if column in fold:
                    axis.plot(fold["epoch"], fold[column], style + marker, lw=1, ms=2.5)
        axis.set_title(theme.wrap_label(title))
        axis.locator_params(axis="y", nbins=3)
        axis.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    for axis in axes[len(panels) :]:
        axis.remove()
    labels = ["Training", "Validation"] if "validation_loss" in histories else ["Training"]
    for line, label in zip(axes[0].lines, labels, strict=False):
        line.set_label(label)
    theme.add_legend(axes[0], 2)
    folds = ", with a line for each fold" if histories["fold"].nunique() > 1 else ""
    caption = f"{subject} Epochs run left to right{folds}. A loss should fall, and the rest rise."
    if len(labels) > 1:
        caption += (
            " Validation images come from the training part; lines that drift apart show"
            " overfitting."
        )
    return theme.finish_figure({name: axes[0]}, caption)


def _collect_rule_files(results: Results) -> dict[str, dict[str, str]]:
    """Return the text of each fitted rule file, by model and fold."""
    return {
        name: {fold: details["rules"] for fold, details in folds.items() if details["rules"]}
        for name, folds in results.fits.items()
    }


def export_training_files(results: Results, tables: Path) -> None:
    """Write the training history and the fuzzy rule files to the directory `tables`."""
    if len(results.histories):
        write_table(results.histories, tables / "history.csv")
    for name, texts in _collect_rule_files(results).items():
        for fold, text in texts.items():
            (tables / f"{name}-fold{fold}.yaml").write_text(text, "utf-8")


def build_fuzzy_blocks(results: Results) -> Iterator[Block]:
    """Yield the fuzzy systems' paired differences, membership functions and examples."""
    rule_files = _collect_rule_files(results)
    systems = [model for model in results.contenders if rule_files.get(model)]
    if not systems:
        return
    pairs = []
    for model in systems:
        head = model.replace("+finetune+fuzzy", "+finetune")
        if head != model:
            pair: dict[str, Any] = {"Fuzzy system": model, "Own head": head}
            for metric in ("accuracy", "qwk"):
                column = f"{format_metric_title(metric)} minus the head's"
                pair[column] = results.own_set.get_difference(model, head, metric)
            pairs.append(pair)
    yield Table(
        "fuzzy-against-head", "Each fuzzy system against its own network's head, paired.", pairs
    )
    axis = plot_memberships(parse_rulebook(rule_files[systems[0]]["0"]))
    scope = " in the first fold" if results.fold_count > 1 else ""
    caption = (
        f"The memberships of {systems[0]}{scope}. Height is how far a value belongs to a set. The"
        " study's tables folder holds the rule files."
    )
    yield theme.finish_figure({"fuzzy-memberships": axis}, caption)
    classes = results.target.classes
    first_rows = results.select_rows(systems[0]).groupby("truth").first().reset_index()
    examples = [
        {
            "True": classes[row["truth"]],
            "Called": classes[row["predicted"]],
            "Stage (%)": round(row["stage"]),
            "Rules": row["rules"],
        }
        for row in first_rows.to_dict("records")
    ]
    caption = (
        "One test image of each class, with its strongest rules. predictions.csv has them for all."
    )
    yield Table("fuzzy-examples", caption, examples)


def plot_memberships(rulebook: Rulebook, title_suffix: str = "") -> Any:
    """Return the first axis of a new panel with the sets of each input and of the stage."""
    variables = rulebook.inputs | {"stage": rulebook.stage}
    axes = theme.create_grid(1.25 * len(variables), len(variables), 1, sharex=True)
    for axis, (name, sets) in zip(axes, variables.items(), strict=True):
        for level, corners in sets.items():
            axis.fill(corners, [0, 1, 1, 0], alpha=0.45, label=level)
        title = name.capitalize() + title_suffix
        axis.set(title=title, xlim=(0, 100), ylim=(0, 1.05), yticks=[0, 1])
        axis.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1, labelspacing=0.2)
    return axes[0]
