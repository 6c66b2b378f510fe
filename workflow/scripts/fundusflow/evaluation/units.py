"""Aggregate predictions for photographs to the unit of analysis: image, eye or patient."""

import numpy as np
import pandas as pd

from fundusflow.common.errors import UserError, format_first_items
from fundusflow.datasets.manifest import FAULT
from fundusflow.evaluation.metric_tables import list_probability_columns
from fundusflow.evaluation.settings import AnalysisUnit
from fundusflow.scoring.targets import Target

_TIE_BREAK = 1e-6


def join_image_metadata(predictions: pd.DataFrame, cohort: pd.DataFrame) -> pd.DataFrame:
    """Add each prediction's `group`, `patient`, `eye` and `is_ungradable` from the cohort."""
    metadata = cohort[["image_id", "group", "patient", "eye"]]
    metadata = metadata.assign(is_ungradable=cohort[FAULT] != "")
    return predictions.merge(metadata, on="image_id", validate="many_to_one")


def list_available_units(images: pd.DataFrame) -> list[AnalysisUnit]:
    """Return the units that every row of `images` can be assigned to, from the smallest."""
    units: list[AnalysisUnit] = ["image"]
    if (images["patient"] != "").all():
        if (images["eye"] != "").all():
            units.append("eye")
        units.append("patient")
    return units


def choose_unit(images: pd.DataFrame, requested_unit: AnalysisUnit) -> AnalysisUnit:
    """Return `requested_unit`, or `image` for data that lacks the ids, as an external set may."""
    return requested_unit if requested_unit in list_available_units(images) else "image"


def check_unit_is_known(images: pd.DataFrame, unit: AnalysisUnit) -> None:
    """Raise `UserError` unless each of `images` can be assigned to one `unit`."""
    required_columns = {"image": [], "patient": ["patient"], "eye": ["patient", "eye"]}[unit]
    for column in required_columns:
        if missing_ids := list(images.loc[images[column] == "", "image_id"]):
            raise UserError(
                f"analysis_unit: {unit} needs the {column} of every test image, and it is unknown"
                f" for {len(missing_ids):,} of {len(images):,}:"
                f" {format_first_items(missing_ids, 3)}. Give the dataset `columns:"
                f" {{{column}: HEADER}}`, or set `analysis_unit: image`."
            )


def aggregate_to_unit(rows: pd.DataFrame, unit: AnalysisUnit, target: Target) -> pd.DataFrame:
    """Return one row for each model, fold and unit. Its `image_id` is one of the unit's images.

    `rows` are predictions that have been through `join_image_metadata`.
    """
    if unit == "image":
        return rows
    eyes = aggregate_eyes(rows, target)
    return eyes if unit == "eye" else aggregate_patients(eyes)


def aggregate_eyes(rows: pd.DataFrame, target: Target) -> pd.DataFrame:
    """Average the predictions for each eye. An image whose eye is unknown stands for itself.

    An eye's true class is its images' highest. It is ungradable if all of its images are.
    """
    rows = rows.assign(eye=rows["eye"].where(rows["eye"] != "", rows["image_id"]))
    averaged_columns = ["predicted", "score", "refer", "margin", *list_probability_columns(target)]
    aggregations = {"image_id": "first", "group": "first", "truth": "max", "is_ungradable": "all"}
    aggregations |= dict.fromkeys(averaged_columns, "mean")
    eyes = rows.groupby(["model", "fold", "patient", "eye"], as_index=False).agg(aggregations)
    # Where the images split evenly between two classes, the mean score decides.
    tie_break = _TIE_BREAK * np.sign(eyes["score"] - eyes["predicted"])
    eyes["predicted"] = np.floor(eyes["predicted"] + 0.5 + tie_break)
    eyes["refer"] = (eyes["margin"] >= 0).astype(float).where(eyes["margin"].notna())
    return eyes


def aggregate_patients(eyes: pd.DataFrame) -> pd.DataFrame:
    """Give each patient the values of the worse eye, in truth and in prediction."""
    keys = ["model", "fold", "patient"]
    highest_scoring = eyes.sort_values("score", kind="stable").drop_duplicates(keys, keep="last")
    patients = highest_scoring.set_index(keys).sort_index()
    by_patient = eyes.groupby(keys)
    for column in ("truth", "predicted", "refer", "margin", "is_ungradable"):
        patients[column] = by_patient[column].max(skipna=False)
    patients["image_id"] = by_patient["image_id"].first()
    return patients.reset_index()
