"""Judge results in words, from the tables of statistics."""

import math
from collections.abc import Iterator

from fundusflow.report.page import Estimate, Text
from fundusflow.report.phrases import format_count, format_per_100
from fundusflow.report.results import Results
from fundusflow.report.set_results import Row, SetResults, read_estimate
from fundusflow.scoring.intervals import MIN_RELIABLE_GROUPS
from fundusflow.scoring.wording import (
    POOR_SENSITIVITY,
    POOR_SPECIFICITY,
    SCREENING_SENSITIVITY,
    SCREENING_SPECIFICITY,
    has_endpoints,
    list_shortfalls,
)


def invert_rate(rate: Estimate) -> Estimate:
    """Return 1 minus `rate`."""
    return Estimate(1 - rate.value, 1 - rate.high, 1 - rate.low)


def describe_rates(row: Row, test_set: SetResults) -> str:
    """Return how many of 100 are referred, with and without the disease, as after "it"."""
    rates = {
        f"with {test_set.target.disease}": read_estimate(row, "sensitivity"),
        "without": invert_rate(read_estimate(row, "specificity")),
    }
    parts = [
        f"{format_per_100(rate.value)} ({format_per_100(rate.low)} to {format_per_100(rate.high)})"
        f" of 100 {test_set.units} {condition}"
        for condition, rate in rates.items()
        if not math.isnan(rate.value)
    ]
    return f"refers {' and '.join(parts)}" if parts else "makes no decision to refer"


def describe_misses(row: Row, test_set: SetResults) -> str:
    """Return how many of the diseased were not referred, as it follows "it"."""
    return (
        f"missed {format_count(row['fn'])} of the {format_count(row['positive_count'])}"
        f" {test_set.units} with {test_set.target.disease}"
    )


def describe_small_sample(row: Row, test_set: SetResults) -> str:
    """Return a sentence if either rate rests on too few patients, or else nothing."""
    counts = {"with": row["positive_group_count"], "without": row["negative_group_count"]}
    has_patients = "patient" in test_set.get_screening_rows(row["model"])
    noun = "patients" if has_patients else "independent photographs"
    for condition, count in counts.items():
        if count < MIN_RELIABLE_GROUPS:
            return (
                f"The sample is too small: the number of {noun} {condition}"
                f" {test_set.target.disease} is {count:.0f}, and a rate needs at least"
                f" {MIN_RELIABLE_GROUPS}."
            )
    return ""


def judge_own_set(results: Results) -> Iterator[Text]:
    """Yield how many diseased the winner missed, and whether its result is poor or adequate."""
    test_set = results.own_set
    row = test_set.get_screening_row(results.winner)
    sentences, style = [], ""
    if math.isnan(row["fn"]):
        sentences.append("It gives a score alone, so how many it would refer is unknown.")
        style = "notice"
    elif row["positive_count"]:
        repeated = ", on average over the repeats" if results.shape.repeats > 1 else ""
        sentences.append(f"It {describe_misses(row, test_set)}{repeated}.")
    if small_sample := describe_small_sample(row, test_set):
        sentences.append(small_sample)
        style = "notice"
    if reasons := _list_shortfalls(test_set, results.winner):
        sentences.append(f"This is a poor result: {'; '.join(reasons)}.")
        style = "poor"
    elif has_endpoints(results.target) and not math.isnan(row["sensitivity"] + row["specificity"]):
        trial_verdict = judge_against_trials(test_set, results.winner)
        sentences.append(trial_verdict.words)
        style = style or trial_verdict.style
    yield Text(" ".join(sentences), style)


def judge_against_trials(test_set: SetResults, model: str) -> Text:
    """Compare the lower ends of the intervals per patient with the endpoints of trials."""
    endpoints = (
        f"what screening trials commonly require ({SCREENING_SENSITIVITY:.0%} sensitivity and"
        f" {SCREENING_SPECIFICITY:.1%} specificity)"
    )
    row = test_set.get_screening_rows(model).get("patient")
    if row is None:
        words = (
            f"Without patient ids, it cannot be compared with {endpoints}, which is per patient."
        )
        return Text(words)
    sensitivity, specificity = read_estimate(row, "sensitivity"), read_estimate(row, "specificity")
    if sensitivity.low >= SCREENING_SENSITIVITY and specificity.low >= SCREENING_SPECIFICITY:
        return Text(
            f"Per patient, it reaches {endpoints}, even at the lower ends of its intervals. Only a"
            " trial with new patients can confirm that."
        )
    if sensitivity.value >= SCREENING_SENSITIVITY and specificity.value >= SCREENING_SPECIFICITY:
        return Text(
            f"Per patient, it is not shown to meet {endpoints}: its intervals start at"
            f" {sensitivity.low:.1%} and {specificity.low:.1%}.",
            "notice",
        )
    return Text(
        f"Per patient, it falls short of {endpoints}, with {sensitivity.value:.1%} and"
        f" {specificity.value:.1%}.",
        "notice",
    )


def judge_other_set(results: Results, test_set: SetResults) -> Text:
    """Call the best model's result on `test_set` good, middling, poor or inconclusive."""
    model = test_set.best_model
    row = test_set.get_screening_row(model)
    reasons, small_sample = _list_shortfalls(test_set, model), describe_small_sample(row, test_set)
    if reasons:
        verdict, style = f"poor: {'; '.join(reasons)}", "poor"
    elif small_sample:
        verdict, style = "inconclusive", "notice"
    elif _is_good(row):
        verdict, style = "good", ""
    else:
        verdict, style = "middling", "notice"
    subject = "the result" if model == results.winner else f"the result of {model}"
    sentences = [
        f"On {test_set.description} ({row['n']:,.0f} {test_set.units}), {subject} is {verdict}."
    ]
    misses = f", so it {describe_misses(row, test_set)}" if row["positive_count"] else ""
    sentences += [f"It {describe_rates(row, test_set)}{misses}.", small_sample]
    if test_set.analysis_unit != results.own_set.analysis_unit:
        sentences.append(f"It lacks the ids that are needed to count {results.own_set.units}.")
    elif declines := _list_declines(results.own_set, test_set, model):
        sentences.append(f"Its {' and '.join(declines)} fell clearly from the study's own data.")
        style = style or "notice"
    if refusal := _describe_refusals(results, test_set):
        sentences.append(refusal)
        style = style or "notice"
    return Text(" ".join(filter(None, sentences)), style)


def judge_weakest_site(results: Results) -> Iterator[Text]:
    """Yield the result on the value of `split.by` with the lowest sensitivity or specificity.

    A site that has only diseased or only healthy eyes counts by the rate that it has.
    """
    test_set, column = results.own_set, results.study.split.by
    sites = results.tables["sites"].assign(
        lowest_rate=lambda rows: rows[["sensitivity", "specificity"]].min(axis=1)
    )
    sites = sites.dropna(subset="lowest_rate")
    if len(sites) < 2:
        return
    ordered = sites.sort_values(["lowest_rate", "sensitivity", "n"], ascending=[True, True, False])
    row = ordered.to_dict("records")[0]
    is_nameable = results.is_public or row["group_count"] >= MIN_RELIABLE_GROUPS
    name = row["value"] if is_nameable else "which is too small to name here"
    words = (
        f"On its weakest {column}, {name} ({row['n']:,.0f} {test_set.units}), it"
        f" {describe_rates(row, test_set)}."
    )
    metrics = {f"referral_{rate}": row[rate] for rate in ("sensitivity", "specificity")}
    reasons = list_shortfalls(metrics | {results.auc: row["auc"]}, results.target)
    if reasons:
        words += f" That is poor: {'; '.join(reasons)}."
    yield Text(words, "poor" if reasons else "")


def _list_shortfalls(test_set: SetResults, model: str) -> list[str]:
    metrics = {name: test_set.get_estimate(model, name).value for name in test_set.main_metrics}
    return list_shortfalls(metrics, test_set.target)


def _is_good(row: Row) -> bool:
    """Return whether both rates meet the trials' endpoints, and neither could be poor."""
    return bool(
        row["sensitivity"] >= SCREENING_SENSITIVITY
        and row["specificity"] >= SCREENING_SPECIFICITY
        and row["sensitivity_low"] >= POOR_SENSITIVITY
        and row["specificity_low"] >= POOR_SPECIFICITY
    )


def _list_declines(own_set: SetResults, test_set: SetResults, model: str) -> list[str]:
    """Return the metrics whose interval on `test_set` lies wholly below that on `own_set`."""
    titles = dict(zip(test_set.main_metrics, ("sensitivity", "specificity", "AUC"), strict=False))
    return [
        title
        for metric, title in titles.items()
        if test_set.get_estimate(model, metric).high < own_set.get_estimate(model, metric).low
    ]


def _describe_refusals(results: Results, test_set: SetResults) -> str:
    """Return what `predict` would do on an external set whose camera the model does not know."""
    clearance = results.external_clearance
    rows = clearance[clearance["dataset"] == test_set.name].to_dict("records")
    if not rows or not rows[0]["unfamiliar_count"]:
        return ""
    row = rows[0]
    cleared = f"{row['cleared_count']:,.0f} of them" if row["cleared_count"] else "nobody there"
    words = (
        f"In use, the shipped model would find {row['unfamiliar_count']:,.0f} of the"
        f" {row['image_count']:,.0f} photographs unfamiliar, and would clear {cleared}."
    )
    if row["unfamiliar_count"] > row["image_count"] / 2:
        words += " It must be adapted to that camera first."
    return words
