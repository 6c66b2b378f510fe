"""`fundusflow diff`: compare two studies, or two runs of one study."""

import math
from pathlib import Path

from fundusflow.audit.study_paths import open_study
from fundusflow.diff.predictions import MetricChange, ModelChange
from fundusflow.diff.runs import RunComparison, compare_runs
from fundusflow.provenance.scored_sets import STUDY


def diff(first: Path, second: Path, check: bool) -> int:
    """Print the differences. With `check`, return 1 unless `second` reproduces `first`."""
    with open_study(first) as first_directory, open_study(second) as second_directory:
        comparison = compare_runs(first_directory, second_directory)
    print(f"A: {first}\nB: {second}\n")
    for heading, lines in comparison.differences.items():
        print(f"{heading}:" if lines else f"{heading}: no difference")
        for line in lines:
            print(f"  {line}")
    for change in comparison.model_changes:
        _print_model_change(change)
    print(f"\n{_format_verdict(comparison)}")
    return 1 if check and comparison.mismatches else 0


def _print_model_change(change: ModelChange) -> None:
    title = change.second_model
    if change.first_model != change.second_model:
        title = f"The winners, {change.first_model} -> {change.second_model}"
    if change.set_name != STUDY:
        title += f" on {change.set_name}"
    print(
        f"\n{title}: {change.changed_decision_count:,} of {change.paired_count:,} referral"
        f" decisions and {change.changed_class_count:,} predicted classes changed"
    )
    if change.moved_count:
        print(f"  {change.moved_count:,} of these predictions were made in another fold.")
    if not change.has_same_images:
        print("  The runs tested different images, so the changes have no paired interval.")
    header = f"metric, by {change.analysis_unit}"
    print(f"  {header:<24}{'A':>7}{'B':>7}{'B - A':>8}  paired 95% interval")
    for metric_change in change.metric_changes:
        print(f"  {_format_metric_change(metric_change)}".rstrip())


def _format_metric_change(row: MetricChange) -> str:
    change = row.change
    if math.isnan(change.difference):
        return f"{row.metric:<24}  undefined"
    interval = "" if math.isnan(change.low) else f"{change.low:+.3f} to {change.high:+.3f}"
    values = f"{row.first_value:>7.3f}{row.second_value:>7.3f}{change.difference:>+8.3f}"
    return f"{row.metric:<24}{values}  {interval}"


def _format_verdict(comparison: RunComparison) -> str:
    if comparison.mismatches:
        return f"B does not match A: {'; '.join(comparison.mismatches)}."
    max_score_change = max(change.max_score_change for change in comparison.model_changes)
    scores = f"differ by at most {max_score_change:.1e}" if max_score_change else "are identical"
    return (
        f"B matches A: the data, folds, ranking and decisions are equal, and the scores {scores}."
    )
