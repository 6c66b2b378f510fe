"""The best model's rates by site and by subgroup, and beside people's grades."""

from collections.abc import Iterator

import pandas as pd

from fundusflow.report import phrases
from fundusflow.report.page import Block, Table
from fundusflow.report.results import Results
from fundusflow.report.set_results import Row, SetResults, read_estimate
from fundusflow.scoring.intervals import MIN_RELIABLE_GROUPS

_RATE_TITLES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "auc": "AUC"}
_READER_TITLES = {"kappa": "Kappa", "sensitivity": "Sensitivity", "specificity": "Specificity"}


def build_subgroups(results: Results, test_set: SetResults) -> Iterator[Block]:
    """Yield the rates on each site and subgroup, and the tests of whether subgroups differ."""
    model, prefix = test_set.best_model, test_set.file_prefix
    site_rows = [
        {"Left out": _get_level_name(results, row), **_list_rates(row, test_set)}
        for row in test_set.select("sites").to_dict("records")
    ]
    caption = (
        f"{model} at its threshold on each {results.study.split.by}, when fitted on the others."
    )
    yield Table(f"{prefix}left-out-in-turn", caption, site_rows)

    subgroups = test_set.select("subgroups", model=model)
    rows = [
        {"Subgroup": f"{_format_column(row)}: {_get_level_name(results, row)}"}
        | _list_rates(row, test_set)
        for row in subgroups.to_dict("records")
    ]
    scope = phrases.describe_scope(results, test_set)
    caption = f"{model} at its threshold in each subgroup, {scope}, with 95% intervals."
    if not results.study.subgroups:
        caption += (
            " The study names no subgroups, so this shows each column's commonest values that have"
            f" at least {MIN_RELIABLE_GROUPS} {phrases.describe_groups(results)}."
        )
    yield Table(f"{prefix}subgroups", caption, rows)
    yield _tabulate_tests(subgroups, f"{prefix}subgroup-tests")


def build_readers(test_set: SetResults) -> Iterator[Block]:
    """Yield each reader and the best model against the reference, with their differences."""
    rows, agreements = [], []
    for row in test_set.select("readers").to_dict("records"):
        reader, model = row["reader"], row["model"]
        column_patterns = {
            reader: "{}",
            f"{model}, on the same": "model_{}",
            f"{model} minus {reader}": "{}_difference",
        }
        for label, pattern in column_patterns.items():
            estimates = {
                title: read_estimate(row, pattern.format(name))
                for name, title in _READER_TITLES.items()
            }
            rows.append({"Grader": label, test_set.units.capitalize(): int(row["n"]), **estimates})
        agreements.append(
            {"Reader": reader, f"Kappa with {model}": read_estimate(row, "agreement_kappa")}
        )
    caption = (
        "Each reader and the model against the reference, on the photographs that the reader"
        " graded, with 95% intervals. Kappa has quadratic weights. A difference whose interval"
        " includes zero is not clear. Readers are not ranked."
    )
    yield Table(f"{test_set.file_prefix}readers", caption, rows, is_sortable=False)
    caption = "How well each reader agrees with the model."
    yield Table(f"{test_set.file_prefix}reader-agreement", caption, agreements)


def _tabulate_tests(subgroups: pd.DataFrame, name: str) -> Table:
    rows = [
        {"Column": _format_column(row)}
        | {f"p for {title}": row[f"{rate}_p"] for rate, title in _RATE_TITLES.items()}
        for row in subgroups.drop_duplicates("column").to_dict("records")
    ]
    caption = (
        "Tests of whether a rate is the same in all of a column's subgroups. They are not adjusted"
        " for their number, so about one in twenty is below 0.05 by chance."
    )
    return Table(name, caption, rows)


def _list_rates(row: Row, test_set: SetResults) -> dict[str, object]:
    counts = {test_set.units.capitalize(): int(row["n"]), "Diseased": int(row["positive_count"])}
    rates = {title: read_estimate(row, name) for name, title in _RATE_TITLES.items()}
    cells: dict[str, object] = {**counts, **rates}
    if min(row["positive_group_count"], row["negative_group_count"]) < MIN_RELIABLE_GROUPS:
        cells["Sample"] = "Too small"
    return cells


def _get_level_name(results: Results, row: Row) -> str:
    """Withhold a rare value of a private dataset, because it could identify someone."""
    is_nameable = results.is_public or row["group_count"] >= MIN_RELIABLE_GROUPS
    return str(row["value"]) if is_nameable else "(a rare value)"


def _format_column(row: Row) -> str:
    return str(row["column"][:1].upper() + row["column"][1:])
