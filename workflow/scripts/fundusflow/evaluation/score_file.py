"""Rank anyone's table of `model, fold, <metrics>`, for `fundusflow rank`."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fundusflow.common.errors import UserError, format_first_items, format_unknown_name
from fundusflow.evaluation.ranking import rank_fold_means
from fundusflow.evaluation.score_columns import (
    infer_direction,
    is_bookkeeping,
    normalise_metric_title,
)
from fundusflow.evaluation.settings import Design, Ranking
from fundusflow.evaluation.shape import SplitShape
from fundusflow.tables.sheets import Row, read_rows
from fundusflow.tables.values import normalise_name

_NUMBER = re.compile(r"([-+\u2212]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?)\s*(%?)")
_UNDEFINED = ("", "na", "nan", "null", "none")
_SPREAD = r"(std?|standard)(dev|deviation|err|error)?|sd|sem?|var|variance|iqr|range|(95)?ci(95)?"
_SUMMARY = re.compile(
    rf"(cv)?({_SPREAD}|mean|avg|average|median|m(in|ax)(imum)?|sum|total|count|all|overall|pooled"
    r"|oof|summary)+(folds)?"
)


def rank_file(
    path: Path,
    metric: str,
    voters: Sequence[str],
    design: Design,
    alpha: float,
    higher: Sequence[str] = (),
    lower: Sequence[str] = (),
    repeats: int | None = None,
) -> pd.DataFrame:
    """Return `model`, `cluster` and `borda_rank` for the scores in `path`, from the best model.

    `voters` are the metrics of the Borda count: by default the paper's four where all are present,
    or else every metric. `higher` and `lower` name the metrics that are better in that direction.
    """
    if not 0 < alpha < 1:
        raise UserError(f"--alpha must lie between 0 and 1, not {alpha:g}.")
    rows = _read_fold_rows(path)
    titles = {normalise_metric_title(title): title for title in reversed(rows[0].others)}

    def find_title(name: str, option: str) -> str:
        if name in rows[0].others:
            return name
        if normalise_metric_title(name) not in titles:
            raise UserError(
                f"{path}: {format_unknown_name('metric', name, titles.values())} Check {option}."
            )
        return titles[normalise_metric_title(name)]

    stated_signs = {find_title(name, "--higher"): 1 for name in higher}
    for name in lower:
        title = find_title(name, "--lower")
        if stated_signs.setdefault(title, -1) > 0:
            raise UserError(f"{title} is under both --higher and --lower. Keep one.")
    metric = find_title(metric, "--metric")
    voters = [find_title(name, "--borda") for name in voters]
    if not voters and all(name in titles for name in Ranking().borda):
        voters = [titles[name] for name in Ranking().borda]
    elif not voters:
        named_titles = {metric, *stated_signs}
        voters = [
            title for title in rows[0].others if title in named_titles or _can_vote(title, rows)
        ]
    signs = {
        title: stated_signs.get(title) or infer_direction(title) for title in (metric, *voters)
    }
    if unclear := [title for title, sign in signs.items() if not sign]:
        raise UserError(
            f"{path}: cannot tell whether higher or lower is better for"
            f" {format_first_items(unclear)}. Say which with --higher or --lower, or name the"
            " metrics that vote with --borda."
        )

    folds = [_format_fold(row) for row in rows]
    scores = pd.DataFrame({"model": [row.cells["model"] for row in rows], "fold": folds})
    for title, sign in signs.items():
        scores[title] = [(sign or 1) * _parse_number(row, title) for row in rows]
    _check_complete(scores, rows, metric, path)
    fold_count = len(set(folds))
    if repeats is None:
        repeats = len({row.cells.get("repeat") for row in rows})
    elif repeats < 1 or fold_count % repeats:
        raise UserError(
            f"{path} has {fold_count} folds, which are not {repeats} --repeats of a split."
        )
    # A copy skips validation, which allows only the names of a study's own metrics.
    ranking = Ranking(design=design, alpha=alpha).model_copy(
        update={"metric": metric, "borda": voters}
    )
    shape = SplitShape.from_cross_validation(fold_count, repeats)
    return rank_fold_means(scores, ranking, shape)[["model", "cluster", "borda_rank"]]


def _format_fold(row: Row) -> str:
    repeat = row.cells.get("repeat")
    return f"{row.cells['fold']} of repeat {repeat}" if repeat else row.cells["fold"]


def _read_fold_rows(path: Path) -> list[Row]:
    required, optional = {"model": "model", "fold": "fold"}, {"repeat": "rep|repeat|repetition"}
    all_rows = read_rows(path.read_bytes(), str(path), required, optional)
    rows = [row for row in all_rows if not _find_summary_cell(row)]
    if not rows:
        raise UserError(f"{path} has no scores of single folds. Add a row per model and fold.")
    if summaries := sorted(set(map(_find_summary_cell, all_rows)) - {""}):
        print(
            f"fundusflow: left out as summaries: {format_first_items(summaries)}.", file=sys.stderr
        )
    # Among numbered folds, anything else may be a summary under a name that we do not know.
    unnumbered = [
        row for row in rows if not re.fullmatch(r"(fold\W?_?)?[\d.]*", row.cells["fold"].lower())
    ]
    if 0 < len(unnumbered) <= len(rows) / 2:
        raise UserError(
            f"{unnumbered[0].location}: the fold '{unnumbered[0].cells['fold']}' is no number,"
            " unlike the others. Number it, or delete the row if it is a summary."
        )
    return rows


def _find_summary_cell(row: Row) -> str:
    """Return the cell that marks a summary of a model's folds or of all models, or nothing."""
    model, fold, repeat = (row.cells.get(role, "") for role in ("model", "fold", "repeat"))
    if re.fullmatch(_SPREAD, normalise_name(model)):  # But a model named `average` is an ensemble.
        return model
    return next(
        (cell for cell in (fold or model, repeat) if _SUMMARY.fullmatch(normalise_name(cell))), ""
    )


def _can_vote(title: str, rows: list[Row]) -> bool:
    """Return whether a column holds numbers that differ between models, and is a metric."""
    cells = {(row.cells["fold"], row.cells.get("repeat"), row.others[title]) for row in rows}
    if is_bookkeeping(title) or len(cells) == len({cell[:2] for cell in cells}):
        return False
    numbers = [
        _NUMBER.fullmatch(text) for *_, text in cells if normalise_name(text) not in _UNDEFINED
    ]
    return any(numbers) and (all(numbers) or infer_direction(title) is not None)


def _parse_number(row: Row, title: str) -> float:
    text = row.others[title]
    if match := _NUMBER.fullmatch(text):
        return float(match[1].replace(",", ".").replace("\u2212", "-")) / (100 if match[2] else 1)
    if normalise_name(text) in _UNDEFINED:
        return np.nan
    raise UserError(f"{row.location}: '{text}' under {title} is no number. Correct it or clear it.")


def _check_complete(scores: pd.DataFrame, rows: list[Row], metric: str, path: Path) -> None:
    for row, is_repeat in zip(rows, scores.duplicated(["model", "fold"]), strict=True):
        if not all(row.cells.values()):
            raise UserError(
                f"{row.location} lacks its model, fold or repeat. Fill it in, or delete the row."
            )
        if is_repeat:
            repeat = f"fold {row.cells['fold']} of {row.cells['model']}"
            raise UserError(f"{row.location} repeats {repeat}. Keep one, or add a column `repeat`.")
    for model, folds in scores.groupby("model")["fold"]:
        if missing_folds := sorted(set(scores["fold"]) - set(folds)):
            raise UserError(
                f"{path}: {model} has no row for fold {format_first_items(missing_folds)}. Every"
                " model needs the same folds."
            )
    is_blank = scores[metric].isna()
    if is_blank.all():
        raise UserError(f"{path}: the column {metric} is empty. Choose another with --metric.")
    # A metric can be undefined for a whole model or a whole fold, but not for one cell.
    for key in ("model", "fold"):
        is_blank &= ~scores[metric].isna().groupby(scores[key]).transform("all")
    if is_blank.any():
        row = rows[int(is_blank.argmax())]
        raise UserError(f"{row.location} has no {metric}. Fill it in, or rank on another metric.")
