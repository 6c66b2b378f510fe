"""Compare two runs, and decide whether one reproduces the other."""

from dataclasses import dataclass
from pathlib import Path

from fundusflow.common.errors import UserError, format_first_items
from fundusflow.common.files import compute_sha256
from fundusflow.diff import inputs
from fundusflow.diff.predictions import ModelChange, Run, compare_model
from fundusflow.provenance.scored_sets import STUDY

MAX_ROUNDING_CHANGE = 1e-3
"""In a matching reproduction, no score differs by more than this."""
_COMPARED_FILES = (
    *("predictions.csv", "protocols.csv", "external.csv", "held_out_predictions.csv"),
    *("cohort.csv", "held_out_cohort.csv", "splits.csv", "leaderboard.csv"),
)


@dataclass(frozen=True)
class RunComparison:
    """Everything that differs between a first run, A, and a second run, B."""

    differences: dict[str, list[str]]
    """A line for each difference, under the headings Settings, Data, Code and so on."""
    model_changes: list[ModelChange]
    mismatches: list[str]
    """The reasons why B does not reproduce A. Empty if it does."""


def compare_runs(first_directory: Path, second_directory: Path) -> RunComparison:
    """Compare two studies, exports or runs of a history."""
    first, second = Run(first_directory), Run(second_directory)
    for run in (first, second):
        _check_unaltered(run)
    data_differences = inputs.compare_images(first.cohort, second.cohort)
    model_differences = _compare_model_lists(first, second)
    differences = {
        "Settings": inputs.compare_settings(first.provenance, second.provenance),
        "Data": data_differences,
        "Code": inputs.compare_code(first.provenance, second.provenance),
        "Packages": inputs.compare_packages(first.provenance, second.provenance),
        "Machines": inputs.compare_machines(first.provenance, second.provenance),
        "Models": model_differences,
    }
    if first.target != second.target:
        return RunComparison(differences, [], ["the targets differ, so no metric is compared"])

    changes = []
    for set_name in [name for name in second.scored_sets if name in first.scored_sets]:
        first_models = set(first.scored_sets[set_name]["model"])
        second_models = set(second.scored_sets[set_name]["model"])
        for model in second.ranked_models:
            if model in first_models and model in second_models:
                changes.append(compare_model(first, second, set_name, model, model))
    mismatches = _list_prediction_mismatches(changes)
    if model_differences:
        mismatches.insert(0, "the models or their ranking differ")
    if data_differences:
        mismatches.insert(0, "the data differ")
    first_winner, second_winner = first.ranked_models[0], second.ranked_models[0]
    if first_winner != second_winner:
        changes.insert(0, compare_model(first, second, STUDY, first_winner, second_winner))
    return RunComparison(differences, changes, mismatches)


def _check_unaltered(run: Run) -> None:
    """Refuse a run whose tables are not those that its provenance describes."""
    checksums = run.provenance.study_files
    for name in _COMPARED_FILES:
        path = run.directory / name
        if (compute_sha256(path) if path.is_file() else None) != checksums.get(name):
            raise UserError(
                f"{path} is not the file that provenance.json describes. It was altered, or a"
                " later run has not finished. Run the study again."
            )


def _compare_model_lists(first: Run, second: Run) -> list[str]:
    lines = []
    for side, run, other_run in (("A", first, second), ("B", second, first)):
        if models := [name for name in run.ranked_models if name not in other_run.ranked_models]:
            lines.append(f"only in {side}: {format_first_items(models, 10)}")
        if set_names := [name for name in run.scored_sets if name not in other_run.scored_sets]:
            lines.append(f"tested only in {side}: {', '.join(set_names)}")
    for set_name in sorted((first.scored_sets.keys() & second.scored_sets.keys()) - {STUDY}):
        first_models = set(first.scored_sets[set_name]["model"])
        if first_models.isdisjoint(second.scored_sets[set_name]["model"]):
            lines.append(f"other models were tested on {set_name}")
    if first.ranked_models[0] != second.ranked_models[0]:
        lines.append(f"winner: {first.ranked_models[0]} -> {second.ranked_models[0]}")
    elif not lines and first.ranked_models != second.ranked_models:
        lines.append("the winner is the same, and the other models are in another order")
    return lines


def _list_prediction_mismatches(changes: list[ModelChange]) -> list[str]:
    mismatches = []
    if not all(change.has_same_images for change in changes):
        mismatches.append("other images were tested")
    if any(change.moved_count for change in changes):
        mismatches.append("the folds differ")
    if decision_count := sum(change.changed_decision_count for change in changes):
        total_count = sum(change.paired_count for change in changes)
        mismatches.append(f"{decision_count:,} of {total_count:,} referral decisions changed")
    if class_count := sum(change.changed_class_count for change in changes):
        mismatches.append(f"{class_count:,} predicted classes changed")
    max_score_change = max((change.max_score_change for change in changes), default=0.0)
    if max_score_change > MAX_ROUNDING_CHANGE:
        mismatches.append(f"scores changed by up to {max_score_change:.3f}")
    return mismatches
