"""What tuning chose, and what more labels would gain."""

from collections.abc import Iterator

from fundusflow.report import phrases, theme
from fundusflow.report.page import Block, Table
from fundusflow.report.results import Results
from fundusflow.scoring.wording import format_metric_name, format_metric_title

_MAX_CURVES = 6


def build_tuning(results: Results) -> Iterator[Block]:
    """Yield the parameter values that each fold's fit chose."""
    rows = []
    for model, folds in results.fits.items():
        for parameter in folds["0"]["chosen"]:
            row = {"Model": model, "Parameter": parameter}
            for fold, details in folds.items():
                title = "Final model" if fold == "final" or len(folds) == 1 else f"Fold {fold}"
                row[title] = str(details["chosen"][parameter])
            rows.append(row)
    caption = (
        "The values that each fit chose, by the AUC on inner folds of its own training images."
        " Test images chose nothing."
    )
    yield Table("tuning", caption, rows)


def build_learning_curve(results: Results) -> Iterator[Block]:
    """Yield the ranking metric of the models that were fitted on shares of the training data."""
    shares = sorted({*results.study.learning_curve, 1})
    if len(shares) < 2:
        return
    metric, table = results.metric, results.tables["protocol_metrics"]
    by_protocol = table.pivot(index="model", columns="protocol", values=metric)
    values = by_protocol.loc[results.fitted, [f"fraction_{share:g}" for share in shares[:-1]]]
    values = values.assign(whole=results.leaderboard[metric]).set_axis(shares, axis="columns")
    training_rows = results.splits[results.splits["role"] == "train"]
    group_count = training_rows.groupby("fold")["group"].nunique().mean()
    axis, noun = theme.create_axis(2.3), phrases.describe_groups(results).partition(" ")[0]
    for model, model_values in values.head(_MAX_CURVES).iterrows():
        axis.plot([share * group_count for share in shares], model_values, marker="o", label=model)
    axis.set(xlabel=f"Training {noun}", ylabel=format_metric_title(metric), xlim=0)
    theme.add_legend(axis)
    best_model = results.fitted[0]
    gain = values[1][best_model] - values[shares[-2]][best_model]
    yield theme.finish_figure(
        {"learning-curve": axis},
        f"The leading models, fitted again on nested shares of the training {noun} and tested on"
        f" the same images. From {shares[-2]:.0%} to all of them, the"
        f" {format_metric_name(metric)} of {best_model} changes by {gain:+.3f}. If a line still"
        " rises at the right, more labels would help.",
    )
    rows = [
        {"Model": model} | {f"{share:.0%}": float(model_values[share]) for share in shares}
        for model, model_values in values.iterrows()
    ]
    yield Table(
        "learning-curve",
        f"{format_metric_title(metric)} by the share of the training {noun}.",
        rows,
    )
