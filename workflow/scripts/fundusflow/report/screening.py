"""The best model as a screening test, by photograph, eye and patient."""

import math
from collections.abc import Iterator

from fundusflow.report import phrases
from fundusflow.report.page import Block, Estimate, Table, Text
from fundusflow.report.phrases import format_count_cell
from fundusflow.report.results import Results
from fundusflow.report.set_results import UNIT_NOUNS, Row, SetResults, read_estimate
from fundusflow.report.verdicts import judge_against_trials
from fundusflow.scoring.wording import has_endpoints

_UNGRADABLE_PREFIX = "with_ungradable_"
_RATE_TITLES = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
    "referrals_per_1000": "Referrals per 1,000",
}
_CELL_TITLES = {
    "tp": "Diseased, referred",
    "fn": "Diseased, missed",
    "fp": "Healthy, referred",
    "tn": "Healthy, not referred",
}


def build_screening(results: Results, test_set: SetResults) -> Iterator[Block]:
    """Yield the 2x2 table at the threshold, its rates for each unit, and the calibration."""
    model, prefix = test_set.best_model, test_set.file_prefix
    rows_by_unit, row = test_set.get_screening_rows(model), test_set.get_screening_row(model)
    if not math.isnan(row["tp"]):
        scope = phrases.describe_scope(results, test_set)
        caption = f"The decisions of {model} at its threshold, {scope}, counting {test_set.units}."
        if test_set.kind == "own" and results.shape.repeats > 1:
            caption += " Counts are means over the repeats."
        yield Table(f"{prefix}two-by-two", caption, _list_cells(row, test_set), is_sortable=False)
        caption = _describe_rates_table(results, has_several_units=len(rows_by_unit) > 1)
        rates = [_list_rates(unit_row, column_prefix="") for unit_row in rows_by_unit.values()]
        yield Table(f"{prefix}operating-point", caption, rates, is_sortable=False)
        has_both_rates = not math.isnan(row["sensitivity"] + row["specificity"])
        if has_endpoints(results.target) and has_both_rates:
            yield judge_against_trials(test_set, model)
        yield _build_ungradable_table(test_set, rows_by_unit)
    if not math.isnan(row["brier_score"]):
        calibration = {
            "Model": model,
            "Brier score": read_estimate(row, "brier_score"),
            "Calibration slope": read_estimate(row, "calibration_slope"),
        }
        caption = (
            f"The probabilities of {results.target.disease}. A Brier score of 0 is perfect. A slope"
            " of 1 is ideal, and a slope below 1 means that the model is overconfident."
            " screening.csv has every model."
        )
        yield Table(f"{prefix}calibration-summary", caption, [calibration], is_sortable=False)


def _list_cells(row: Row, test_set: SetResults) -> list[dict[str, object]]:
    disease = test_set.target.disease
    cells = {f"With {disease}": ("tp", "fn"), f"Without {disease}": ("fp", "tn")}
    return [
        {
            "Reference": label,
            "Referred": format_count_cell(row[referred]),
            "Not referred": format_count_cell(row[not_referred]),
        }
        for label, (referred, not_referred) in cells.items()
    ]


def _list_rates(row: Row, column_prefix: str) -> dict[str, object]:
    cells: dict[str, object] = {"Counting": UNIT_NOUNS[row["analysis_unit"]].capitalize()}
    if column_prefix:
        cells["Ungradable"] = format_count_cell(row["ungradable_count"])
        for name, title in _CELL_TITLES.items():
            cells[title] = format_count_cell(row[column_prefix + name])
    else:
        cells |= {"Number": int(row["n"]), "Prevalence": row["prevalence"]}
    estimates: dict[str, Estimate] = {
        title: read_estimate(row, column_prefix + name) for name, title in _RATE_TITLES.items()
    }
    return cells | estimates


def _describe_rates_table(results: Results, has_several_units: bool) -> str:
    source = "study's stated" if results.study.prevalence else "test data's"
    caption = (
        "Rates at the threshold, with 95% intervals. Predictive values and referrals are at the"
        f" {source} prevalence."
    )
    if has_several_units:
        caption += " An eye averages its photographs, and a patient takes the worse eye."
    return caption


def _build_ungradable_table(test_set: SetResults, rows_by_unit: dict[str, Row]) -> Block:
    if not rows_by_unit["image"]["ungradable_count"]:
        return Text(
            "Every test photograph passes the quality gate, so counting ungradable photographs as"
            " referrals changes nothing."
        )
    caption = (
        "The same, with photographs that fail the quality gate counted as referrals. An eye is"
        " ungradable if all its photographs are, and a patient if either eye is."
    )
    rows = [_list_rates(row, _UNGRADABLE_PREFIX) for row in rows_by_unit.values()]
    return Table(f"{test_set.file_prefix}ungradable-referred", caption, rows, is_sortable=False)
