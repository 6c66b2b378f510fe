"""The flow diagram: patients and photographs, from the listed files to the 2x2 table."""

import math
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fundusflow.datasets.groups import normalise_patient_ids
from fundusflow.report import phrases, theme
from fundusflow.report.data_flow import (
    HELD_OUT_STEP,
    TESTED_STEP,
    USABLE_STEP,
    count_dataset_steps,
)
from fundusflow.report.page import Block
from fundusflow.report.results import Results
from fundusflow.report.set_results import SetResults
from fundusflow.report.sources import Source

_FONT_SIZE = 8
_LINE_HEIGHT = 0.145
"""In inches, like the other heights."""
_BOX_PADDING = 0.1
_ROW_GAP = 0.16
_CHARACTERS_PER_PANEL_WIDTH = 54
_TRUNK_X = 0.14


@dataclass(frozen=True)
class _Box:
    """A box between `left` and `right`, which are fractions of the panel's width."""

    lines: list[str]
    left: float = 0.01
    right: float = 0.99
    is_branch: bool = False
    """True if its images leave the flow."""

    def wrap_lines(self) -> list[str]:
        """Return `lines`, wrapped to the width of the box."""
        width = int(_CHARACTERS_PER_PANEL_WIDTH * (self.right - self.left)) - 1
        return [part for line in self.lines for part in textwrap.wrap(line, width)]


def build_flow_diagram(results: Results) -> Iterator[Block]:
    """Yield a figure with a panel for the study's own data, and one for each other test set."""
    own_sources = [source for source in results.sources if source.name in results.study.dataset]
    panels = {"flow": _draw_rows(_list_dataset_rows(results, own_sources, results.own_set))}
    for test_set in results.sets[1:]:
        if test_set.kind == "external":
            sources = [source for source in results.sources if source.name == test_set.name]
            rows = _list_dataset_rows(results, sources, test_set)
        else:
            rows = _list_final_test_rows(results, test_set)
        panels[f"{test_set.file_prefix}flow"] = _draw_rows(rows)
    caption = (
        "The flow of photographs and patients. The lowest boxes compare the model's decision at its"
        " threshold with the reference standard."
    )
    if results.shape.repeats > 1:
        caption += " Their counts are means over the repeats."
    yield theme.finish_figure(panels, caption)


def _list_dataset_rows(
    results: Results, sources: list[Source], test_set: SetResults
) -> list[list[_Box]]:
    """Return the rows of boxes from the files of `sources` to the results on `test_set`."""
    dataset_steps: Counter[str] = Counter()
    study_steps: Counter[str] = Counter()
    for source in sources:
        dataset_steps.update(count_dataset_steps(source))
        study_steps.update(results.use.count_steps(source.name))
    names = " and ".join(source.name for source in sources)
    listed_count = sum(n for step, n in dataset_steps.items() if n > 0 and step != USABLE_STEP)
    rows = [[_Box([f"Listed in {names}", f"{listed_count:,} files or labels"])]]
    rows += _list_removal_rows(dataset_steps)
    rows.append([_Box([USABLE_STEP, _format_counts(_join_patients(results, sources))])])
    if study_steps.pop(HELD_OUT_STEP, 0):
        held_out = _format_counts(_join_patients(results, sources, held_out_only=True))
        rows.append([_build_branch([f"{HELD_OUT_STEP}:", held_out])])
    rows += _list_removal_rows(study_steps)
    if test_set.kind == "own":
        title = f"{TESTED_STEP} by {phrases.describe_design(results)}"
        patients = results.tested_images.drop_duplicates("image_id")["patient"]
    else:
        title = TESTED_STEP
        patients = results.cohort.loc[results.cohort["dataset"] == test_set.name, "patient"]
    rows.append([_Box([title, _format_counts(patients)])])
    return rows + _list_outcome_rows(test_set)


def _list_final_test_rows(results: Results, test_set: SetResults) -> list[list[_Box]]:
    """Return the rows of boxes for the held-out test set or the official test split."""
    title = test_set.description.capitalize()
    if test_set.kind == "official":
        patients = results.cohort.loc[results.cohort["role"] == "test", "patient"]
    else:
        patients = _join_patients(results, results.sources, held_out_only=True)
    tested_count = int(test_set.get_screening_rows(test_set.best_model)["image"]["n"])
    return [
        [_Box([title, _format_counts(patients)])],
        *_list_removal_rows({"Left out: no label": tested_count - len(patients)}),
        *_list_outcome_rows(test_set),
    ]


def _list_removal_rows(steps: dict[str, int]) -> list[list[_Box]]:
    lines = [f"{step} ({-count:,})" for step, count in steps.items() if count < 0]
    return [[_build_branch(lines)]] if lines else []


def _list_outcome_rows(test_set: SetResults) -> list[list[_Box]]:
    row = test_set.get_screening_row(test_set.best_model)
    if math.isnan(row["tp"]):
        return []

    def describe_outcome(title: str, diseased_count: float, healthy_count: float) -> list[str]:
        return [
            f"{title}: {phrases.format_count(diseased_count + healthy_count)}",
            f"With {test_set.target.disease}: {phrases.format_count(diseased_count)}",
            f"Without: {phrases.format_count(healthy_count)}",
        ]

    return [
        [_Box([f"Judged by {test_set.best_model}", f"{row['n']:,.0f} {test_set.units}"])],
        [
            _Box(describe_outcome("Referred", row["tp"], row["fp"]), right=0.49),
            _Box(describe_outcome("Not referred", row["fn"], row["tn"]), left=0.51),
        ],
    ]


def _build_branch(lines: list[str]) -> _Box:
    return _Box(lines, left=0.24, is_branch=True)


def _join_patients(
    results: Results, sources: list[Source], held_out_only: bool = False
) -> "pd.Series[str]":
    """Return the patient of each usable image, as the cohort names it, or "" if unknown."""
    patients = []
    for source in sources:
        keys = normalise_patient_ids(source.images["patient"])
        if held_out_only:
            keys = keys[source.mark_held_out([results.use.left_out])]
        # Datasets of one site share their patients, and the cohort prefixes ids with the site.
        cohort_patients = results.cohort.loc[results.cohort["dataset"] == source.name, "patient"]
        site = max(cohort_patients, default="").partition("/")[0] or source.name
        patients.append((f"{site}/" + keys).where(keys != "", ""))
    return pd.concat(patients)


def _format_counts(patients: "pd.Series[str]") -> str:
    """Return the numbers of photographs and patients. `patients` has an entry per photograph."""
    is_known = patients != ""
    text = f"{len(patients):,} photographs"
    if not is_known.any():
        return f"{text}, with no patient ids"
    text += f" of {patients[is_known].nunique():,} patients"
    if not is_known.all():
        text += f", {(~is_known).sum():,} with no patient id"
    return text


def _draw_rows(rows: list[list[_Box]]) -> Any:
    """Return an axis with the rows of boxes from top to bottom, joined by arrows."""
    heights = [
        _BOX_PADDING + _LINE_HEIGHT * max(len(box.wrap_lines()) for box in row) for row in rows
    ]
    total_height = sum(heights) + _ROW_GAP * (len(rows) - 1)
    axis = theme.create_axis(total_height + 0.15)
    axis.set(xlim=(0, 1), ylim=(total_height + 0.02, -0.02))
    axis.set_axis_off()
    top = trunk_bottom = 0.0
    for row, height in zip(rows, heights, strict=True):
        for box in row:
            _draw_box(axis, box, top, height)
            if box.is_branch:
                _draw_arrow(axis, (_TRUNK_X, top + height / 2), (box.left, top + height / 2))
            elif top:
                arrow_x = _TRUNK_X if len(row) == 1 else (box.left + box.right) / 2
                _draw_arrow(axis, (arrow_x, trunk_bottom), (arrow_x, top))
        if not row[0].is_branch:
            trunk_bottom = top + height
        top += height + _ROW_GAP
    return axis


def _draw_box(axis: Any, box: _Box, top: float, height: float) -> None:
    axis.fill(
        [box.left, box.right, box.right, box.left],
        [top, top, top + height, top + height],
        facecolor="white" if box.is_branch else "#eef5fa",
        edgecolor=theme.GREY if box.is_branch else theme.BLUE,
        linewidth=0.8,
    )
    text = "\n".join(box.wrap_lines())
    axis.text(box.left + 0.02, top + height / 2, text, va="center", fontsize=_FONT_SIZE)


def _draw_arrow(axis: Any, start: tuple[float, float], end: tuple[float, float]) -> None:
    style = {"arrowstyle": "-|>", "color": theme.GREY, "linewidth": 0.8, "shrinkA": 0, "shrinkB": 0}
    axis.annotate("", xy=end, xytext=start, arrowprops=style)
