"""Read predictions from a table, to rank them on the same rows as the study's own models."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from fundusflow.common.arrays import Array
from fundusflow.common.errors import UserError, format_first_items, format_unknown_name
from fundusflow.fitting.head import (
    PredictionColumns,
    build_prediction_columns,
    build_referral_columns,
)
from fundusflow.fitting.predictions import build_prediction_rows
from fundusflow.scoring.targets import Target
from fundusflow.splits.image_ids import match_ids
from fundusflow.splits.split_file import IMAGE_HEADER
from fundusflow.tables.formulas import unescape_formula
from fundusflow.tables.sheets import Row, read_rows
from fundusflow.tables.values import normalise_name

_PROBABILITY_SUM_TOLERANCE = 0.02
_PROBABILITY_PREFIX = "(p|prob|proba|probability)(class|grade)?"
_OPTIONAL_HEADERS = {
    "score": "score|prob|probability|risk",
    "predicted": "predicted",
    "refer": "refer",
    "model": "model",
    "fold": "fold",
}


def read_imported_predictions(
    model: str,
    path: Path,
    test: pd.DataFrame,
    cohort: pd.DataFrame,
    target: Target,
    source_model: str | None = None,
) -> tuple[pd.DataFrame, list[str]]:
    """Return the predictions for the `test` rows, and the file's images that `cohort` lacks.

    `source_model` selects rows by the file's `model` column.
    """
    rows = _select_model(_read_score_rows(path, target), path, source_model)
    id_by_name = match_ids((_get_image_name(row) for row in rows), cohort, str(path))
    rows_by_id: dict[str, list[Row]] = {}
    unknown_names = []
    for row in rows:
        name = _get_image_name(row)
        if name in id_by_name:
            rows_by_id.setdefault(id_by_name[name], []).append(row)
        else:
            unknown_names.append(name)

    missing_ids = [image_id for image_id in test["image_id"].unique() if image_id not in rows_by_id]
    if missing_ids:
        message = (
            f"{path} has no row for {len(missing_ids):,} of the study's test images:"
            f" {format_first_items(missing_ids)}."
        )
        if unknown_names:
            examples = format_first_items(unknown_names)
            message += f" It names {len(unknown_names):,} unknown ones: {examples}."
        raise UserError(f"{message} Models are ranked on the same rows, so add them.")

    selected_rows = []
    for image_id, fold in zip(test["image_id"], test["fold"], strict=True):
        selected_rows.append(_select_row(rows_by_id[image_id], image_id, fold))
    columns = _build_columns(selected_rows, target)
    predicted = pd.array(columns.pop("predicted"), "Int64")
    return build_prediction_rows(model, test, columns).assign(predicted=predicted), unknown_names


def _read_score_rows(path: Path, target: Target) -> list[Row]:
    headers = {}
    for label, class_name in enumerate(target.classes):
        by_name = f"({_PROBABILITY_PREFIX})?{re.escape(normalise_name(class_name))}"
        headers[f"p{label}"] = f"{_PROBABILITY_PREFIX}{label}|{by_name}"
    fix = f"Give it `image_id`, and `score` or `p0` to `p{len(target.classes) - 1}`."
    required = {"image": IMAGE_HEADER}
    rows = read_rows(path.read_bytes(), str(path), required, headers | _OPTIONAL_HEADERS, fix)
    if not rows or not ("score" in rows[0].cells or _has_probabilities(rows[0], target)):
        raise UserError(f"{path} holds no scores. {fix}")
    return rows


def _get_image_name(row: Row) -> str:
    return unescape_formula(row.cells["image"])


def _select_model(rows: list[Row], path: Path, source_model: str | None) -> list[Row]:
    if "model" not in rows[0].cells:
        if source_model:
            raise UserError(f"{path} has no `model` column. Remove `model: {source_model}`.")
        return rows
    model_names = sorted({unescape_formula(row.cells["model"]) for row in rows})
    if source_model is None:
        if len(model_names) > 1:
            raise UserError(
                f"{path} has the predictions of {len(model_names)} models:"
                f" {format_first_items(model_names)}. Choose one under `imported`, as"
                f" `{{file: {path}, model: {model_names[0]}}}`."
            )
        return rows
    if source_model not in model_names:
        raise UserError(f"{path}: {format_unknown_name('model', source_model, model_names)}")
    return [row for row in rows if unescape_formula(row.cells["model"]) == source_model]


def _select_row(rows: list[Row], image_id: str, fold: int) -> Row:
    """Return an image's only row. With repeated cross-validation, it has one for each `fold`."""
    first, *others = [row for row in rows if row.cells.get("fold") == str(fold)] or rows
    for row in others:
        if row.cells != first.cells:
            raise UserError(f"{row.location} and {first.location} both score {image_id}. Keep one.")
    return first


def _has_probabilities(row: Row, target: Target) -> bool:
    return all(f"p{label}" in row.cells for label in range(len(target.classes)))


def _build_columns(rows: list[Row], target: Target) -> PredictionColumns:
    """Return the prediction columns, using the file's `predicted` and `refer` if it has them.

    Otherwise they follow from a score that is a probability or a class number. Any other score
    leaves them NaN, and is ranked by its AUC alone.
    """
    class_count = len(target.classes)
    headers = rows[0].cells.keys()
    score = _parse_numbers(rows, "score") if "score" in headers else None
    if _has_probabilities(rows[0], target):
        probabilities = _parse_probabilities(rows, class_count)
    elif score is not None and class_count == 2 and 0 <= score.min() <= score.max() <= 1:
        probabilities = np.column_stack([1 - score, score])
    else:
        probabilities = np.full((len(rows), class_count), np.nan)

    columns = build_prediction_columns(probabilities.argmax(axis=1), probabilities)
    if score is not None:
        columns["score"] = score
    if "predicted" in headers:
        columns["predicted"] = _parse_numbers(rows, "predicted", allowed=range(class_count))
    elif np.isnan(probabilities).any():
        columns["predicted"] = _round_to_classes(columns["score"], class_count)
    if "refer" in headers:
        margin = _parse_numbers(rows, "refer", allowed=range(2)) - 0.5
    else:
        margin = columns["predicted"] - target.first_referred + 0.5
    return columns | build_referral_columns(margin)


def _parse_probabilities(rows: list[Row], class_count: int) -> Array:
    columns = [_parse_numbers(rows, f"p{label}") for label in range(class_count)]
    probabilities = np.column_stack(columns)
    sums = probabilities.sum(axis=1)
    is_invalid = (np.abs(sums - 1) > _PROBABILITY_SUM_TOLERANCE) | (probabilities < 0).any(axis=1)
    if is_invalid.any():
        raise UserError(
            f"{rows[is_invalid.argmax()].location}: the probabilities should add up to 1."
        )
    return np.asarray(probabilities / sums[:, None])


def _round_to_classes(score: Array, class_count: int) -> Array:
    """Return the nearest class if `score` is on the scale of class numbers, and otherwise NaN."""
    # With more than two classes, a score that stays under 1 is a probability, not a class number.
    if class_count > 2 and score.min() > -1 and 1 < score.max() < class_count:
        return np.asarray(np.rint(score).clip(0, class_count - 1))
    return np.full(len(score), np.nan)


def _parse_numbers(rows: list[Row], column: str, allowed: range | None = None) -> Array:
    texts = pd.Series([row.cells[column].replace(",", ".") for row in rows])
    values = pd.to_numeric(texts, errors="coerce").to_numpy(float)
    is_valid = np.isin(values, allowed) if allowed else np.isfinite(values)
    if not is_valid.all():
        index = int(is_valid.argmin())
        expected = f"a whole number from 0 to {allowed[-1]}" if allowed else "a number"
        raise UserError(
            f"{rows[index].location}: '{texts[index]}' under {column} should be {expected}."
        )
    return values
