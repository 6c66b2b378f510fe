"""Draw confusion matrices, and the ROC, precision-recall, calibration and decision curves."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fundusflow.report import phrases, theme
from fundusflow.report.page import Block, Figure, Table
from fundusflow.report.results import Results
from fundusflow.report.set_results import SetResults
from fundusflow.scoring.wording import (
    SCREENING_SENSITIVITY,
    SCREENING_SPECIFICITY,
    format_metric_title,
    has_endpoints,
)

_MAX_NUMBERED_CLASSES = 7
"""With more classes, a count does not fit in its cell."""
_LINE_STYLES = ("-", "--", "-.", ":")
_UNIT_LIMITS = (-0.02, 1.02)
_CURVE_AXES = {
    "roc": {"title": "ROC", "xlabel": "1 - specificity", "ylabel": "Sensitivity"},
    "precision_recall": {
        "title": "Precision-recall",
        "xlabel": "Sensitivity (recall)",
        "ylabel": "Precision",
    },
    "calibration": {
        "title": "Calibration",
        "xlabel": "Stated probability",
        "ylabel": "Observed frequency",
    },
    "decision": {
        "title": "Decision curve",
        "xlabel": "Probability from which to refer",
        "ylabel": "Net benefit",
    },
}


def build_errors_and_curves(results: Results, test_set: SetResults) -> Iterator[Block]:
    """Yield the leading models' confusion matrices and curves, and the best one's classes."""
    scope = phrases.describe_scope(results, test_set)
    if len(test_set.select("confusion")):
        yield _plot_confusion_matrices(test_set, scope)
    if len(test_set.select("curves", curve="roc")):
        yield _plot_discrimination(test_set, scope)
    if len(test_set.select("curves", curve="calibration")):
        yield _plot_probabilities(test_set)
    names_classes = len(test_set.select("confusion", model=test_set.best_model)) > 0
    if len(test_set.target.classes) > 2 and names_classes:
        yield _tabulate_classes(test_set)


def plot_confusion_matrix(test_set: SetResults, model: str) -> Any:
    """Return the axis of a new panel with the confusion matrix of `model`."""
    classes = test_set.target.classes
    cells = test_set.select("confusion", model=model)
    counts = cells["count"].to_numpy().reshape(len(classes), -1)
    shares = pd.DataFrame(counts / np.maximum(counts.sum(1, keepdims=True), 1), classes, classes)
    axis = theme.create_axis(1.7 if len(classes) == 2 else 2.2 + 0.24 * len(classes))
    numbers = counts if len(classes) <= _MAX_NUMBERED_CLASSES else None
    theme.draw_heat_map(axis, shares, numbers, fmt=",.0f", vmin=0, vmax=1)
    axis.set(title=theme.wrap_label(model, 34), xlabel="Most likely class", ylabel="True class")
    return axis


def _plot_confusion_matrices(test_set: SetResults, scope: str) -> Figure:
    models, panels = test_set.select("confusion")["model"].unique(), {}
    panel_count = (4 if len(test_set.target.classes) == 2 else 2) if test_set.kind == "own" else 1
    for number, model in enumerate(models[:panel_count], start=1):
        axis = plot_confusion_matrix(test_set, model)
        panels[f"{test_set.file_prefix}confusion{f'-{number}' if number > 1 else ''}"] = axis
    caption = (
        f"The true class of the {test_set.units} against the model's most likely class, {scope}."
        " These are not the referrals at the threshold. The shade is the share of the row."
    )
    return theme.finish_figure(panels, caption)


def _plot_discrimination(test_set: SetResults, scope: str) -> Figure:
    roc, precision_recall = _plot_curve(test_set, "roc"), _plot_curve(test_set, "precision_recall")
    roc.plot([0, 1], [0, 1], color=theme.GREY, lw=0.6)
    caption = (
        f"The decision to refer at every threshold, {scope}. An ROC curve is better towards the top"
        " left, and a precision-recall curve towards the top right."
    )
    if has_endpoints(test_set.target) and test_set.analysis_unit == "patient":
        corner = [0, 1 - SCREENING_SPECIFICITY]
        roc.fill_between(corner, SCREENING_SENSITIVITY, 1, color=theme.GREEN, alpha=0.18, lw=0)
        caption += " The shaded corner meets what screening trials require."
    row = test_set.get_screening_row(test_set.best_model)
    if not math.isnan(row["sensitivity"] + row["specificity"]):
        roc.plot(1 - row["specificity"], row["sensitivity"], "*", color="black", ms=9)
        caption += f" The star is {test_set.best_model} at its threshold."
    return _finish_figure(test_set, {"roc": roc, "precision-recall": precision_recall}, caption)


def _plot_probabilities(test_set: SetResults) -> Figure:
    calibration, decision = _plot_curve(test_set, "calibration"), _plot_curve(test_set, "decision")
    calibration.plot([0, 1], [0, 1], color=theme.GREY, lw=0.6)
    model = test_set.select("curves", curve="calibration")["model"].iloc[0]
    refer_all = test_set.select("curves", curve="decision_refer_all", model=model)
    decision.plot(refer_all["x"], refer_all["y"], color=theme.GREY, lw=0.8, label="Refer everyone")
    decision.axhline(0, color="black", lw=0.8, label="Refer nobody")
    prevalence = test_set.get_screening_row(model)["prevalence"]
    decision.set_ylim(-0.2 * prevalence, 1.05 * prevalence)
    caption = (
        "A calibrated model's probabilities lie on the diagonal. A dot's area shows how many"
        f" {test_set.units} it holds. Weighted in that way, the dots of {model} are"
        f" {test_set.get_estimate(model, 'calibration_error').value:.3f} from the diagonal. A model"
        " is useful where its decision curve lies above both plain strategies, here at a"
        f" prevalence of {prevalence:.1%}."
    )
    return _finish_figure(test_set, {"calibration": calibration, "decision": decision}, caption)


def _plot_curve(test_set: SetResults, curve: str) -> Any:
    """Return a new axis with one line for each model that has `curve`."""
    axis = theme.create_axis(2.9)
    models = list(test_set.select("curves")["model"].unique())
    for model, points in test_set.select("curves", curve=curve).groupby("model", sort=False):
        index = models.index(model)
        colour = theme.PALETTE[index]
        axis.plot(points["x"], points["y"], ls=_LINE_STYLES[index], color=colour, label=model)
        if curve == "calibration":
            areas = 2 + 120 * points["count"] / points["count"].sum()
            axis.scatter(points["x"], points["y"], s=areas, color=colour, lw=0)
    axis.set(xlim=_UNIT_LIMITS, ylim=_UNIT_LIMITS, **_CURVE_AXES[curve])
    return axis


def _finish_figure(test_set: SetResults, axes: dict[str, Any], caption: str) -> Figure:
    for axis in axes.values():
        theme.add_legend(axis)
    return theme.finish_figure(
        {test_set.file_prefix + name: axis for name, axis in axes.items()}, caption
    )


def _tabulate_classes(test_set: SetResults) -> Table:
    model = test_set.best_model
    name_patterns = {name: f"{{}}_{label}" for label, name in enumerate(test_set.target.classes)}
    name_patterns |= {"Macro average": "{}", "Weighted average": "weighted_{}"}
    rows = []
    for name, pattern in name_patterns.items():
        estimates = {
            format_metric_title(metric): test_set.get_estimate(model, pattern.format(metric))
            for metric in ("sensitivity", "specificity", "precision", "f1", "auc")
        }
        rows.append({"Class": name, **estimates})
    caption = f"{model}, with each class against the rest. estimates.csv has every model."
    return Table(f"{test_set.file_prefix}per-grade", caption, rows)
