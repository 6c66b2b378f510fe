"""Make a model directory for a new camera from a few dozen of its labelled photographs."""

import math
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fundusflow.common.arrays import Array
from fundusflow.common.errors import UserError
from fundusflow.common.files import write_atomically
from fundusflow.common.parallel import map_in_threads
from fundusflow.datasets.groups import merge_groups, normalise_patient_ids
from fundusflow.fitting.head import Head, PredictionColumns
from fundusflow.images.locations import LocationReader
from fundusflow.model_directory.assembly import build_validation
from fundusflow.model_directory.metadata import (
    ADAPTED_HEAD_FILE,
    CARD_FILE,
    OOD_DETECTOR_FILE,
    Validation,
    list_member_files,
    write_metadata,
)
from fundusflow.model_directory.ood_detection import OodDetector, fit_ood_detector
from fundusflow.models.adaptation_report import (
    estimate_figures,
    format_adaptation_report,
    format_adapted_card,
)
from fundusflow.models.adapted_head import fit_adapted_head
from fundusflow.models.image_sources import ImageSource, PathInput
from fundusflow.models.model import Model
from fundusflow.scoring.targets import Target
from fundusflow.scoring.wording import get_referral_auc_name
from fundusflow.splits.folds import assign_equal_folds
from fundusflow.splits.labelled_images import read_labelled_images

_MIN_IMAGES_PER_CLASS = 10
_MIN_PATIENTS_PER_CLASS = 4
_MAX_IMAGES = 3000
_FOLD_COUNT = 10


@dataclass(frozen=True)
class Adaptation:
    """The result of `adapt_model`."""

    figures: pd.DataFrame
    """A row for each `model` (before, after) and `metric`, with `value`, `low` and `high`."""
    left_out: pd.DataFrame
    """The `image_id` and the `reason` of each label or photograph that was not used."""
    report: str
    """The figures as Markdown, as they appear on the new model card."""
    label_summary: list[str]
    """How the label table was read."""


def adapt_model(
    model: Model,
    images: PathInput | Iterable[PathInput],
    labels: PathInput,
    output: PathInput,
    *,
    sensitivity: float | None = None,
    **settings: Any,
) -> Adaptation:
    """Write a copy of `model` to `output`, with a new head and OOD detector for `images`.

    `settings` are keys of a dataset of the format `table`, such as `columns` or `value_map`.
    """
    target, output_directory = model.description.target, Path(output)
    sensitivity = model.description.sensitivity if sensitivity is None else sensitivity
    if not 0.5 <= sensitivity < 1:
        raise UserError(f"--sensitivity must be at least 0.5 and below 1; got {sensitivity}.")
    _check_output_directory(output_directory, model.directory)
    paths = [images] if isinstance(images, str | os.PathLike) else images
    labelled_images = read_labelled_images(
        [os.fspath(path) for path in paths], target, {"labels": labels, **settings}
    )
    label_rows = labelled_images.table
    labelled = label_rows[label_rows["reason"] == ""]
    if len(labelled) > _MAX_IMAGES:
        raise UserError(
            f"adapt takes at most {_MAX_IMAGES:,} labelled photographs; got {len(labelled):,}."
            " Give fewer, or run a study on them."
        )
    _check_sample_size(labelled, target, sensitivity, adjective="labelled")
    extracted = _extract_rows(model, labelled, use_dicom_patients=not settings.get("no_patients"))
    left_out = pd.concat([table[table["reason"] != ""] for table in (label_rows, extracted)])
    rows = extracted[extracted["reason"] == ""]
    dicom_patients = normalise_patient_ids(rows["dicom_patient"])
    rows = rows.assign(group=merge_groups(rows["image_id"], rows["group"], dicom_patients), fold=0)
    _check_sample_size(rows, target, sensitivity, adjective="gradable")

    image_features = rows["features"].tolist()
    features = model.build_adaptation_features(image_features)
    grades, groups = rows["grade"].to_numpy(), rows["group"].to_numpy(str)
    predictions = {
        "before": model.score_features(image_features),
        "after": _cross_validate(features, grades, groups, target, sensitivity),
    }
    figures = estimate_figures(rows, predictions, target)
    report = format_adaptation_report(rows, left_out, figures, target, sensitivity)
    validation = _validate_adaptation(figures, rows, target, report)
    _write_adapted_directory(
        model,
        output_directory,
        head=fit_adapted_head(features, grades, groups, target, sensitivity),
        detector=fit_ood_detector(rows["appearance"].tolist().__getitem__, groups),
        validation=validation,
        sensitivity=sensitivity,
        report=report,
    )
    return Adaptation(
        figures=figures,
        left_out=left_out[["image_id", "reason"]],
        report=report,
        label_summary=labelled_images.summary_lines,
    )


def _check_output_directory(output: Path, source: Path) -> None:
    if output.resolve().is_relative_to(source.resolve()):
        raise UserError(f"{output} is inside the model directory {source}. Name another output.")
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise UserError(f"{output} exists. Name a new directory, or remove that one.")


def _check_sample_size(
    rows: pd.DataFrame, target: Target, sensitivity: float, adjective: str
) -> None:
    is_positive = rows["truth"] >= target.first_referred
    min_positive_images = max(_MIN_IMAGES_PER_CLASS, math.ceil(1 / (1 - sensitivity) - 1e-6))
    for preposition, class_rows, min_images in (
        ("with", rows[is_positive], min_positive_images),
        ("without", rows[~is_positive], _MIN_IMAGES_PER_CLASS),
    ):
        patient_count = class_rows["group"].nunique()
        if len(class_rows) < min_images or patient_count < _MIN_PATIENTS_PER_CLASS:
            raise UserError(
                f"adapt requires at least {min_images} {adjective} photographs {preposition}"
                f" {target.disease}, from {_MIN_PATIENTS_PER_CLASS} patients; got"
                f" {len(class_rows)} from {patient_count}. Label more."
            )


def _extract_rows(model: Model, rows: pd.DataFrame, use_dicom_patients: bool) -> pd.DataFrame:
    """Add each photograph's features, or the `reason` why it is unusable."""
    reader = LocationReader()

    def extract_row(location: str) -> dict[str, object]:
        extraction = model.extractor.extract(ImageSource(location), reader, for_training=True)
        return {
            "reason": "" if extraction.status.is_ok else str(extraction.status),
            "sha256": extraction.sha256,
            "dicom_patient": extraction.identity.patient if use_dicom_patients else "",
            "features": extraction.features,
            "appearance": extraction.appearance,
        }

    records = map_in_threads(extract_row, rows["location"].tolist(), model.threads, "Reading")
    extracted = rows.assign(**pd.DataFrame(list(records), index=rows.index))
    is_duplicate = (extracted["reason"] == "") & extracted.duplicated("sha256")
    extracted.loc[is_duplicate, "reason"] = "a copy of another"
    return extracted


def _cross_validate(
    features: Array, grades: Array, groups: Array, target: Target, sensitivity: float
) -> PredictionColumns:
    """Repeat the whole fit, including the threshold, without each fold's patients."""
    is_positive = target.map_grades_to_classes(grades) >= target.first_referred
    folds = assign_equal_folds(groups, is_positive.astype(int), _FOLD_COUNT, 0)
    fold_predictions = []
    for fold in np.unique(folds):
        is_test = folds == fold
        head = fit_adapted_head(
            features[~is_test], grades[~is_test], groups[~is_test], target, sensitivity
        )
        columns = head.predict_batch(features[is_test])
        fold_predictions.append(pd.DataFrame(columns, index=np.flatnonzero(is_test)))
    predictions = pd.concat(fold_predictions).sort_index()
    return {str(name): column.to_numpy() for name, column in predictions.items()}


def _validate_adaptation(
    figures: pd.DataFrame, rows: pd.DataFrame, target: Target, report: str
) -> Validation:
    """Refuse labels that contradict the model, and an adapted model that could clear nobody."""
    aucs = figures[figures["metric"] == get_referral_auc_name(target)].set_index("model")["value"]
    # A head learns reversed labels as easily as correct ones, so only "before" reveals them.
    if aucs["before"] < 0.5:
        raise UserError(
            f"The labels may be reversed: the model scores the eyes labelled with {target.disease}"
            f" lower than the others (AUC {aucs['before']:.2f}). Check that higher labels mean"
            " worse disease, and translate them with --value-map if they do not. If they do, the"
            " model is no better than chance here: label more patients, or run a study."
            f"\n\n{report}"
        )
    validation = build_validation(aucs["after"], rows, target)
    failure = validation.describe_failure() if validation else "the model could not be tested"
    if validation is None or failure:
        raise UserError(
            f"Even after adapting, {failure}. Check that the labels belong to these"
            f" photographs, or label more patients.\n\n{report}"
        )
    return validation


def _write_adapted_directory(
    model: Model,
    directory: Path,
    *,
    head: Head,
    detector: OodDetector,
    validation: Validation,
    sensitivity: float,
    report: str,
) -> None:
    original = model.description
    members = []
    for member in original.members:
        # The new head was fitted and tested in the precision that this processor ran.
        inputs = tuple(
            item.model_copy(update={"precision": model.extractor.get_precision(item)})
            for item in member.inputs
        )
        members.append(member.model_copy(update={"inputs": inputs}))
    with write_atomically(directory.resolve()) as temporary_directory:
        temporary_directory.mkdir()
        for file_name in list_member_files(members):
            shutil.copyfile(model.directory / file_name, temporary_directory / file_name)
        head.save(temporary_directory / ADAPTED_HEAD_FILE)
        detector.save(temporary_directory / OOD_DETECTOR_FILE)
        write_metadata(
            temporary_directory,
            name=original.name,
            target=original.target,
            cropping=original.cropping,
            members=members,
            ensemble=original.ensemble,
            sensitivity=sensitivity,
            validation=validation,
        )
        (temporary_directory / CARD_FILE).write_text(format_adapted_card(model, report), "utf-8")
