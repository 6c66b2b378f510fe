"""The whole analysis of an official test split, the held-out test set or an external dataset."""

from collections.abc import Iterator

from fundusflow.report.comparison import build_paired_differences
from fundusflow.report.curves import build_errors_and_curves
from fundusflow.report.page import Block, Section, Table, build_section
from fundusflow.report.results import Results
from fundusflow.report.screening import build_screening
from fundusflow.report.set_results import SetResults
from fundusflow.report.subgroups import build_readers, build_subgroups
from fundusflow.report.verdicts import judge_other_set
from fundusflow.scoring.wording import format_metric_title

_TITLES = {"official": "Official test split", "held_out": "Held-out test set"}
_SPREAD_TITLES = {
    "mean": "Mean",
    "median": "Median",
    "sd": "SD",
    "minimum": "Minimum",
    "maximum": "Maximum",
}


def build_other_set_sections(results: Results) -> Iterator[Section]:
    """Yield a section for each set of test data that chose nothing."""
    for test_set in results.sets[1:]:
        title = _TITLES.get(test_set.kind, f"External data: {test_set.name}")
        yield build_section(title, _build_blocks(results, test_set))


def _build_blocks(results: Results, test_set: SetResults) -> Iterator[Block]:
    yield judge_other_set(results, test_set)
    yield _tabulate_models(results, test_set)
    if test_set.kind == "official":
        yield _tabulate_fold_spread(results)
    yield from build_screening(results, test_set)
    yield from build_errors_and_curves(results, test_set)
    yield from build_paired_differences(results, test_set)
    yield from build_subgroups(results, test_set)
    yield from build_readers(test_set)


def _tabulate_models(results: Results, test_set: SetResults) -> Table:
    rows = [
        {"Model": model}
        | {
            format_metric_title(name): test_set.get_estimate(model, name)
            for name in test_set.main_metrics
        }
        for model in test_set.models
    ]
    caption = (
        f"The final models, with their thresholds unchanged, on {test_set.description}. The"
        f" figures count {test_set.units}, and the order is the leaderboard's."
    )
    if test_set.kind == "external":
        caption += " Photographs that overlap the training data are left out."
    if results.study.imported:
        caption += " Imported models have no predictions here."
    return Table(f"{test_set.file_prefix}test", caption, rows)


def _tabulate_fold_spread(results: Results) -> Table:
    columns = {
        title: results.get_fold_statistic(statistic, results.metric)
        for statistic, title in _SPREAD_TITLES.items()
    }
    rows = [
        {"Model": model} | {title: float(values[model]) for title, values in columns.items()}
        for model in results.leaderboard.index
    ]
    caption = (
        f"For comparison, {format_metric_title(results.metric)} over the {results.fold_count}"
        " folds of the official training split."
    )
    return Table("cross-validation", caption, rows)
