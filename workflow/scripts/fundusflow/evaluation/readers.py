"""Compare people's grades, in columns of the label table, with the reference and with a model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fundusflow.common.errors import UserError
from fundusflow.datasets.columns import find_column
from fundusflow.datasets.grades import is_ungradable, parse_bare_number, parse_grade
from fundusflow.evaluation.differences import PairedTests
from fundusflow.evaluation.estimates import count_units
from fundusflow.evaluation.evaluation_set import EvaluationSet
from fundusflow.evaluation.units import aggregate_to_unit
from fundusflow.scoring.targets import Target
from fundusflow.tables.values import normalise_value

READER_METRICS = {
    "kappa": "qwk",
    "sensitivity": "referral_sensitivity",
    "specificity": "referral_specificity",
}
"""The metric behind each column of readers.csv."""
READER_COLUMNS = [
    *("dataset", "analysis_unit", "reader", "model", "n", "positive_count"),
    *(
        prefix + name + suffix
        for prefix in ("", "model_")
        for name in READER_METRICS
        for suffix in ("", "_low", "_high")
    ),
    *(
        f"{name}_difference{suffix}"
        for name in READER_METRICS
        for suffix in ("", "_low", "_high", "_p")
    ),
    *("agreement_kappa", "agreement_kappa_low", "agreement_kappa_high"),
]
_READER, _MODEL = "reader", "model"


def parse_reader_classes(images: pd.DataFrame, reader: str, target: Target) -> "pd.Series[int]":
    """Return the class that `reader` gave, indexed by image. Images without one are left out.

    A cell holds a class name, or a value as in the target's own column: by default a DR grade.
    """
    texts = images.set_index("image_id")[find_column(reader, images.columns)].astype(str)
    classes = {normalise_value(name): label for label, name in enumerate(target.classes)}
    for label, values in enumerate(target.values):
        classes |= {normalise_value(value): label for value in values}
    class_by_text = {}
    for text in texts.unique():
        grade = None if target.column else parse_grade(text)
        if normalise_value(text) in classes:
            class_by_text[text] = classes[normalise_value(text)]
        elif grade is not None:
            class_by_text[text] = target.class_of_grade[grade]
        elif not is_ungradable(text):
            expected = f"a value of '{target.column}'" if target.column else "a grade from 0 to 4"
            raise UserError(
                f"'{reader}' has '{text}' for the image {texts.index[texts == text][0]}. Write"
                f" {expected} or a class name ({', '.join(target.classes)}), or leave it empty."
            )
    if not target.column:
        _check_scale_is_clear(
            reader, {parse_bare_number(text) for text in class_by_text}, images, target
        )
    return texts.map(class_by_text).dropna().astype(int)


def compare_reader(
    evaluation_set: EvaluationSet, model: str, reader_classes: "pd.Series[int]"
) -> dict[str, object] | None:
    """Return a row of readers.csv, on the images that the reader graded, or None without any.

    Differences are the model minus the reader.
    """
    target, unit = evaluation_set.target, evaluation_set.analysis_unit
    image_rows = evaluation_set.select_images(model)
    image_rows = image_rows[image_rows["image_id"].isin(reader_classes.index)]
    if image_rows.empty:
        return None
    model_rows = aggregate_to_unit(image_rows, unit, target).assign(model=_MODEL)
    # A reader's class for an eye or a patient is the highest, as the reference's is.
    graded_rows = image_rows.assign(truth=image_rows["image_id"].map(reader_classes))
    classes = aggregate_to_unit(graded_rows, unit, target)["truth"].to_numpy()
    reader_rows = model_rows.assign(
        model=_READER, predicted=classes, refer=1.0 * (classes >= target.first_referred)
    )
    # These rows are already aggregated, so each counts as it is.
    paired_set = replace(
        evaluation_set, image_rows=pd.concat([model_rows, reader_rows]), analysis_unit="image"
    )
    agreement_set = replace(paired_set, image_rows=model_rows.assign(truth=classes))

    record: dict[str, object] = {**evaluation_set.get_key_columns(), "model": model}
    record |= count_units(model_rows, target, len(image_rows) / image_rows["image_id"].nunique())
    reader_estimates = paired_set.estimate_metrics(_READER)
    model_estimates = paired_set.estimate_metrics(_MODEL)
    for name, metric in READER_METRICS.items():
        paired = PairedTests(paired_set, metric).compare(_MODEL, _READER)
        record |= reader_estimates[metric].to_columns(name)
        record |= model_estimates[metric].to_columns(f"model_{name}")
        record |= {
            f"{name}_difference": paired.difference,
            f"{name}_difference_low": paired.low,
            f"{name}_difference_high": paired.high,
            f"{name}_difference_p": paired.p,
        }
    return record | agreement_set.estimate_metrics(_MODEL)["qwk"].to_columns("agreement_kappa")


def _check_scale_is_clear(
    reader: str, numbers: set[int | None], images: pd.DataFrame, target: Target
) -> None:
    """Refuse numbers that could as well be referral decisions, or grades from 1."""
    reference_grades = images["grade"].to_numpy()
    is_mild_cleared = target.class_of_grade[1] < target.first_referred
    if numbers == {0, 1} and reference_grades.max() > 1 and is_mild_cleared:
        problem = "holds only 0 and 1, which could be grades or decisions to refer"
    elif numbers and not numbers & {0, None} and np.any(reference_grades == 0):
        problem = "holds no 0, so its grades could start from 0 or from 1"
    else:
        return
    raise UserError(
        f"'{reader}' {problem}. Write the grades as words (No DR, Mild, Moderate, Severe,"
        f" Proliferative), or the class names ({', '.join(target.classes)})."
    )
