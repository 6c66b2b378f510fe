"""A study's design and counts in words, for the sections that speak of them."""

import math

from fundusflow.report.results import Results
from fundusflow.report.set_results import SetResults


def describe_design(results: Results) -> str:
    """Return how the data was split, as it follows "tested by"."""
    split, fold_count = results.study.split, results.fold_count
    if split.by:
        return f"leaving out each {split.by} in turn ({fold_count} folds)"
    if split.file:
        return f"the {f'{fold_count} folds' if fold_count > 1 else 'split'} in {split.file}"
    if split.holdout:
        return f"holding out {split.holdout:.0%} of the images"
    if not split.folds:
        return "the official split into training and test images"
    phrase = f"{split.folds}-fold cross-validation"
    if (results.cohort["role"] == "test").any():
        phrase += " in the official training split"
    if split.repeats > 1:
        phrase += f", repeated {split.repeats} times"
    return phrase


def describe_groups(results: Results) -> str:
    """Return the plural noun for what no split divides, and what the bootstrap resamples."""
    has_patient = results.own_images["patient"] != ""
    if has_patient.all():
        return "patients"
    return "patients (or images, where those are unknown)" if has_patient.any() else "images"


def describe_scope(results: Results, test_set: SetResults) -> str:
    """Return which predictions the pooled metrics of `test_set` count."""
    if test_set.kind != "own":
        return f"on {test_set.description}"
    if results.shape.repeats > 1:
        return "on all folds and repeats together"
    return "on all folds together" if results.fold_count > 1 else "on the test split"


def format_count(count: float) -> str:
    """Format a count, which can be a fraction where it is a mean over repeats."""
    return f"{count:,.0f}" if count == round(count) else f"{count:,.1f}"


def format_per_100(share: float) -> str:
    """Format a share as a count in 100. Nearly all, or nearly none, never reads as all or none."""
    count = round(100 * share, 4)
    if 0 < count < 1:
        return f"{max(count, 0.1):.1f}"
    return f"{min(count, 99.9):.1f}" if 99 < count < 100 else f"{count:.0f}"


def format_count_cell(count: float) -> int | str | None:
    """Return a count as a table's cell."""
    if math.isnan(count):
        return None
    return int(count) if count == round(count) else format_count(count)
