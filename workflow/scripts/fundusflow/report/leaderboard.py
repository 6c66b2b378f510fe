"""The leaderboard, with the one rule that picks the winner."""

import math
from collections.abc import Iterator

from fundusflow.report import phrases
from fundusflow.report.page import Block, Table, Tagged, Text
from fundusflow.report.results import Results
from fundusflow.scoring.baselines import BASELINES
from fundusflow.scoring.metrics import HEADLINE
from fundusflow.scoring.wording import (
    REFERRAL,
    explain_metric,
    format_metric_name,
    format_metric_title,
)


def build_leaderboard(results: Results) -> Iterator[Block]:
    """Yield the ranking rule, every model's pooled metrics, and the corrected score."""
    yield Text(_describe_ranking(results))
    test_set = results.own_set
    class_metrics = [metric for metric in HEADLINE if metric != "auc"]
    metrics = dict.fromkeys([*REFERRAL, results.auc, results.metric, *class_metrics])
    rows = []
    for row in results.leaderboard.to_dict("records"):
        model = row["model"]
        ranks = {
            "Model": Tagged(model, _describe_role(results, model)),
            "Rank": int(row["borda_rank"]),
            "Cluster": phrases.format_count_cell(row["cluster"]),
        }
        rows.append(
            ranks
            | {format_metric_title(name): test_set.get_estimate(model, name) for name in metrics}
        )
    caption = (
        f"Each model {phrases.describe_scope(results, test_set)}, counting {test_set.units}, with"
        " 95% intervals. An empty cell is undefined."
    )
    yield Table("leaderboard", caption, rows, sorted_by="Rank")
    note = (
        "A model answers twice. It refers from its threshold, which gives the first two rates. It"
        " also names the class that it finds most likely, which gives accuracy, the other two"
        f" rates, precision, F1 and {explain_metric('qwk')}."
    )
    if len(results.target.classes) > 2:
        note += " Those two rates, precision and F1 are averages over the classes."
    yield Text(note)
    for row in results.tables["selection_bias"].dropna().to_dict("records"):
        yield Text(
            f"The winner's {format_metric_name(row['metric'])} is {row['value']:.3f}. Corrected"
            f" for having been picked on the same data, expect {row['corrected_value']:.3f}."
        )


def _describe_ranking(results: Results) -> str:
    metric, voters = (
        format_metric_name(results.metric),
        ", ".join(map(format_metric_name, results.study.ranking.borda)),
    )
    words = f"Scott-Knott clusters the models whose {metric} differs by no more than chance."
    if results.fold_count > 1:
        if math.isnan(results.get_fold_statistic("mean", results.metric)[results.winner]):
            words += f" Most folds cannot have their own {metric}, so it tests the pooled values."
        else:
            words += (
                " It tests the means over folds, which can differ from the pooled values below."
            )
    return (
        f"{words} Within a cluster, models are ranked by a Borda count, which adds up their ranks"
        f" in {voters}. The winner is the first that is not a baseline, and a tie goes to the"
        f' higher {metric}. Of the baselines, "majority" always gives the commonest class, and'
        ' "shortcut" sees only image size, aspect and brightness.'
    )


def _describe_role(results: Results, model: str) -> str:
    roles = {
        "winner": model == results.winner,
        "in the model folder": model == results.shipped != results.winner,
        "imported": model in results.study.imported,
        "baseline": model in BASELINES,
    }
    return ", ".join(role for role, applies in roles.items() if applies)
