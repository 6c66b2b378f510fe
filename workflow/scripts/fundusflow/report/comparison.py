"""How the models compare: Scott-Knott clusters and paired differences."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fundusflow.common.errors import format_first_items
from fundusflow.report import theme
from fundusflow.report.page import Block, Estimate, Figure, Table, Text
from fundusflow.report.results import Results
from fundusflow.report.set_results import SetResults
from fundusflow.scoring.wording import format_metric_name, format_metric_title

DESIGN_TITLES = {
    "corrected": "Corrected",
    "blocks": "Folds as blocks",
    "oneway": "Classic (one-way)",
}
_MAX_NAMED_MODELS = 12


def build_model_comparison(results: Results) -> Iterator[Block]:
    """Yield the clusters and the paired differences on the study's own test data."""
    if len(results.contenders) > 1:
        yield Text(_explain_what_to_report(results))
    if len(results.tables["clusters"]):
        yield _plot_scott_knott(results)
    yield from build_paired_differences(results, results.own_set)


def build_paired_differences(results: Results, test_set: SetResults) -> Iterator[Block]:
    """Yield each model against the best, and the tests against the study's reference."""
    differences = test_set.select("differences", purpose="winner", metric=results.metric)
    differences = differences.dropna(subset="difference")
    if len(differences):
        yield _plot_differences(differences, test_set, results.metric)
    comparisons = test_set.select("comparisons")
    if len(comparisons):
        alpha = results.study.ranking.alpha
        yield from build_reference_tests(comparisons, alpha, f"{test_set.file_prefix}comparisons")


def build_reference_tests(comparisons: pd.DataFrame, alpha: float, name: str) -> Iterator[Block]:
    """Yield which differences from the reference are significant, and the table `name` of all."""
    reference = comparisons["reference"].iloc[0]
    is_significant = comparisons["p_adjusted"] <= alpha
    conditions = [comparisons["p"].isna(), ~is_significant, comparisons["difference"] > 0]
    comparisons = comparisons.assign(
        verdict=np.select(conditions, ["Not testable", "Not shown", "Better"], default="Worse")
    )
    findings = [
        f"{verdict} than {reference} in {format_metric_name(str(metric))}:"
        f" {format_first_items(list(rows['model']), _MAX_NAMED_MODELS)}."
        for (verdict, metric), rows in comparisons[is_significant].groupby(["verdict", "metric"])
    ]
    if not is_significant.all():
        findings.append(
            f"No {'other ' if findings else ''}difference from {reference} is significant. That"
            " does not show the models to be equal: the intervals say how large a difference could"
            " be."
        )
    yield Text(" ".join(findings))
    rows = [
        {
            "Model": row["model"],
            "Metric": format_metric_title(row["metric"]),
            "Difference": Estimate(row["difference"], row["low"], row["high"]),
            "p": row["p"],
            "Adjusted p": row["p_adjusted"],
            "Verdict": row["verdict"],
        }
        for row in comparisons.to_dict("records")
    ]
    caption = (
        f"Each model minus {reference}, with 95% intervals. A difference is significant if its p is"
        f" at most {alpha:g} after Holm's adjustment for all the rows. A p of 0.000 is below"
        " 0.0005. Where the sample is too small, there is no p."
    )
    yield Table(name, caption, rows)


def build_preprocessing_comparison(results: Results) -> Iterator[Block]:
    """Yield each model's gain from each preprocessing over the study's first."""
    test_set, rows = results.own_set, []
    metrics = dict.fromkeys([results.metric, results.auc, "qwk"])
    pairs = test_set.select("differences", purpose="preprocessing", metric=results.metric)
    for model, reference in zip(pairs["model"], pairs["reference"], strict=True):
        stem, _, preprocess = model.rpartition("@")
        gains = {
            format_metric_title(name): test_set.get_difference(model, reference, name)
            for name in metrics
        }
        rows.append(
            {"Model": stem, "Change": f"{results.study.preprocess[0]} to {preprocess}", **gains}
        )
    caption = (
        "The gain from each preprocessing, paired on the same test data, with 95% intervals."
        " An interval that includes zero shows no clear effect."
    )
    yield Table("preprocessing", caption, rows)


def _explain_what_to_report(results: Results) -> str:
    if reference := results.study.reference:
        return (
            f"To state whether a model differs from {reference}, report the adjusted p from the"
            " table at the end of this section (comparisons.csv). Report the Scott-Knott clusters"
            " only as the way in which the winner was chosen. They group many models at once, so"
            " they can disagree with the test of one pair."
        )
    return (
        "Report the Scott-Knott clusters as the way in which the winner was chosen. To test whether"
        " a model differs from one that you name in advance, set that one as the study's reference."
    )


def _plot_scott_knott(results: Results) -> Figure:
    panels: dict[str, Any] = {}
    for design, clusters in results.tables["clusters"].groupby("design", sort=False):
        clusters = clusters.sort_values("fold_mean", ascending=False, kind="stable")
        axis = theme.create_list_axis(list(clusters["model"]))
        plot_clusters(axis, clusters, results)
        axis.set_title(DESIGN_TITLES[str(design)], loc="right")
        panels[f"scott-knott-{design}" if panels else "scott-knott"] = axis
    caption = (
        "Large dots are means over folds, with a bar of one standard error. Small dots are folds."
        " Models with the same colour and number cannot be told apart. The leaderboard uses the"
        " first panel. The classic test ignores that folds share training data, so it splits more."
    )
    return theme.finish_figure(panels, caption)


def plot_clusters(axis: Any, clusters: pd.DataFrame, results: Results) -> None:
    """Draw a row for each model of `clusters`, in the colour of its cluster."""
    by_fold = results.tables["metrics"].pivot(index="model", columns="fold", values=results.metric)
    fold_values = by_fold.loc[clusters["model"]].to_numpy()
    numbers = clusters["cluster"].to_numpy(int)
    colours = np.array(theme.PALETTE)[(numbers - 1) % len(theme.PALETTE)]
    positions, fold_count = np.arange(len(clusters)), fold_values.shape[1]
    means, errors = clusters["fold_mean"], clusters["standard_error"].fillna(0)
    fold_colours = colours.repeat(fold_count)
    axis.scatter(fold_values, positions.repeat(fold_count), s=7, c=fold_colours, alpha=0.4, lw=0)
    axis.hlines(positions, means - errors, means + errors, colours)
    axis.scatter(means, positions, s=24, c=colours, zorder=3)
    for position, number in zip(positions, numbers, strict=True):
        axis.text(1.03, position, number, va="center", transform=axis.get_yaxis_transform())
    axis.set_xlabel(format_metric_title(results.metric), loc="right")


def _plot_differences(differences: pd.DataFrame, test_set: SetResults, metric: str) -> Figure:
    axis, positions = theme.create_list_axis(list(differences["model"])), range(len(differences))
    colours = [theme.GREY if high < 0 else theme.BLUE for high in differences["high"]]
    axis.axvline(0, color="black", lw=0.8)
    axis.hlines(positions, differences["low"], differences["high"], colours)
    axis.scatter(differences["difference"], positions, s=24, c=colours, zorder=3)
    axis.set_xlabel(f"Difference in {format_metric_name(metric)}", loc="right")
    caption = (
        f"Each model minus {test_set.best_model}, on the same {test_set.units}, with 95% intervals."
        " A grey bar lies wholly below zero. The intervals are not adjusted for their number, so"
        " they describe the differences and do not test them."
    )
    return theme.finish_figure({f"{test_set.file_prefix}paired-differences": axis}, caption)
