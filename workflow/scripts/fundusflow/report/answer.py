"""The report's first screen: the question, and its answer in plain words."""

import math
from collections.abc import Iterator

from fundusflow.common.errors import format_first_items
from fundusflow.model_directory.card import describe_unstorable_winner
from fundusflow.report import (
    confounders,
    data_notices,
    held_out,
    lesions,
    notices,
    phrases,
    verdicts,
)
from fundusflow.report.page import Block, Card, Cards, Link, Text
from fundusflow.report.phrases import format_per_100
from fundusflow.report.results import Results
from fundusflow.report.set_results import read_estimate
from fundusflow.scoring.wording import describe_score, format_metric_name

_MAX_NAMED_MODELS = 4


def build_question(results: Results) -> str:
    """Return the question that the study answers."""
    count, data = len(results.contenders), " and ".join(results.study.dataset)
    which = f"Which of {count} models best predicts" if count > 1 else "How well can we predict"
    return f"{which} {results.target.title} from the photographs of {data}?"


def build_answer(results: Results) -> Iterator[Block]:
    """Yield the winner, its headline metrics, the verdicts, and what limits trust in them."""
    yield from notices.warn_of_synthetic_data(results)
    standing = "The winner" if len(results.contenders) > 1 else "The only model"
    yield Text(f"{standing} is {results.winner}.", "lead")
    yield Cards(list(_build_cards(results)))
    yield from lesions.warn_of_training_overlap(results)
    yield from verdicts.judge_own_set(results)
    yield from notices.warn_of_baselines(results)
    yield from notices.warn_of_unusable_model(results)
    yield from confounders.warn_of_confounders(results)
    yield from verdicts.judge_weakest_site(results)
    yield from held_out.describe_held_out_use(results)
    for test_set in results.sets[1:]:
        yield verdicts.judge_other_set(results, test_set)
    yield from notices.warn_of_missing_patients(results)
    for source in results.sources:
        yield from data_notices.warn_of_inferred_patients(source)
        yield from data_notices.warn_of_excluded_images(
            source, results.target, [results.use.left_out]
        )
    if len(results.contenders) > 1:
        yield Text(_describe_runners_up(results))
    yield from _describe_substitute(results)
    yield from notices.warn_of_imported_models(results)
    words = " ".join([_describe_testing(results), *_describe_threshold(results)])
    if len(results.use.left_out):
        link = Link("left_out.csv", "left_out.csv")
        yield Text(f"{words} The photographs that were left out are listed in", "aside", link)
    else:
        yield Text(words, "aside")


def _build_cards(results: Results) -> Iterator[Card]:
    test_set, winner = results.own_set, results.winner
    row = test_set.get_screening_row(winner)
    rates = {
        f"with {results.target.disease}, it refers": read_estimate(row, "sensitivity"),
        "without, it needlessly refers": verdicts.invert_rate(read_estimate(row, "specificity")),
    }
    for label, rate in rates.items():
        if not math.isnan(rate.value):
            interval = f"95% interval {format_per_100(rate.low)} to {format_per_100(rate.high)}"
            yield Card(f"Of 100 {test_set.units} {label}", format_per_100(rate.value), interval)
    labels = {results.auc: "Its AUC (0.5 is chance, 1 is perfect) is"}
    if len(results.target.classes) > 2:
        labels["accuracy"] = "Its accuracy, the share with the right class, is"
        labels["qwk"] = "Its QWK, or agreement (0 is chance, 1 is perfect), is"
    for metric, label in labels.items():
        estimate = test_set.get_estimate(winner, metric)
        if not math.isnan(estimate.value):
            interval = f"95% interval {estimate.low:.3f} to {estimate.high:.3f}"
            yield Card(label, f"{estimate.value:.3f}", interval)


def _describe_runners_up(results: Results) -> str:
    winner_cluster = results.leaderboard["cluster"][results.winner]
    clusters = results.leaderboard["cluster"][results.contenders[1:]]
    categories = {
        "Not clearly worse": clusters == winner_cluster,
        "Clearly worse": clusters > winner_cluster,
        "Not comparable": clusters.isna(),
    }
    return " ".join(
        f"{title} in {format_metric_name(results.metric)}:"
        f" {format_first_items(list(clusters.index[is_member]), _MAX_NAMED_MODELS)}."
        for title, is_member in categories.items()
        if is_member.any()
    )


def _describe_substitute(results: Results) -> Iterator[Text]:
    """Yield what the model directory holds, if that is not the winner."""
    if results.shipped == results.winner:
        return
    content = "no model."
    if results.shipped:
        row = results.own_set.get_screening_row(results.shipped)
        rates = verdicts.describe_rates(row, results.own_set)
        content = f"{results.shipped}, the best that can. It {rates}."
    yield Text(
        f"{describe_unstorable_winner(results.winner)} The model folder holds {content}", "notice"
    )


def _describe_testing(results: Results) -> str:
    test_set = results.own_set
    rows = test_set.get_screening_rows(results.winner)
    words = f"Tested on {results.image_count:,} photographs"
    if test_set.analysis_unit == "eye":
        words += f" of {rows['eye']['n']:,.0f} eyes"
    if "patient" in rows:
        words += f" of {results.tested_images['patient'].nunique():,} patients"
    words += f", by {phrases.describe_design(results)}."
    if results.fold_count > 1:
        words += " The figures pool all folds."
    if len(results.contenders) > 1:
        words += " Picking the winner on the same data can flatter it."
    return words


def _describe_threshold(results: Results) -> Iterator[str]:
    study, winner, target = results.study, results.winner, results.target
    if winner in study.imported:
        if results.winner_rows["refer"].notna().all():
            yield "It refers as its file says, or else by its most likely class."
        return
    if winner in study.ensembles:
        yield "It refers when at least half of its members do, each at its own threshold."
        return
    if (results.get_thresholds(winner) == target.first_referred - 0.5).all():
        yield "Its threshold was not tuned, and lies between two classes."
    else:
        yield f"Its threshold aims for {study.threshold_aim.describe()} on training photographs."
    if results.shipped == winner:
        threshold = results.shipped_thresholds[0]
        yield f"The shipped model refers from a score of {threshold:.3f}."
        yield f"The score is {describe_score(target)}."
