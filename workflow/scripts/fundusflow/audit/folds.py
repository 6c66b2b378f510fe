"""Check that no test data was trained on, and that the predictions cover exactly the test rows."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from fundusflow.common.errors import format_first_items
from fundusflow.provenance.scored_sets import read_cohort
from fundusflow.tables.csv_files import read_table

_UNITS = ("group", "patient", "sha256")
_FINAL_TEST_UNITS = ("patient", "sha256")
"""Groups are named separately for the training data and for the data that is only tested."""


def find_fold_problems(study_directory: Path) -> Iterator[str]:
    """Yield a message for each leak, and for each model whose rows differ from the test rows."""
    cohort = read_cohort(study_directory)
    splits = read_table(study_directory / "splits.csv")
    splits = splits.merge(cohort[["image_id", "patient"]], on="image_id", how="left")
    for fold, rows in splits.groupby("fold"):
        training_rows, test_rows = rows[rows["role"] == "train"], rows[rows["role"] == "test"]
        for overlap in _describe_overlaps(training_rows, test_rows, _UNITS):
            yield f"{study_directory / 'splits.csv'}: in fold {fold}, {overlap} is on both sides"

    labels = splits.merge(cohort[["image_id", "truth"]], on="image_id", suffixes=("", "_cohort"))
    if len(labels) != len(splits) or (labels["truth"] != labels["truth_cohort"]).any():
        yield f"{study_directory / 'splits.csv'}: its images or labels are not those of cohort.csv"
    test_rows = splits[splits["role"] == "test"]
    yield from _compare_rows(study_directory / "predictions.csv", test_rows, "splits.csv")

    training_rows = splits[splits["role"] == "train"]
    for predictions_name, cohort_name, images in _list_final_tests(study_directory):
        path = study_directory / predictions_name
        yield from _compare_rows(path, images.assign(fold=0), cohort_name)
        for overlap in _describe_overlaps(training_rows, images, _FINAL_TEST_UNITS):
            yield f"{path}: {overlap} is also in the training data"


def _list_final_tests(study_directory: Path) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Yield each file of predictions by the final models, its cohort's file, and its images."""
    if (study_directory / "external.csv").exists():
        cohort = read_table(study_directory / "cohort.csv")
        yield "external.csv", "cohort.csv", cohort[cohort["role"] == "external"]
    if (study_directory / "held_out_predictions.csv").exists():
        cohort = read_table(study_directory / "held_out_cohort.csv")
        yield "held_out_predictions.csv", "held_out_cohort.csv", cohort


def _describe_overlaps(
    training_rows: pd.DataFrame, test_rows: pd.DataFrame, units: tuple[str, ...]
) -> Iterator[str]:
    for unit in units:
        shared_values = set(training_rows[unit].dropna()) & set(test_rows[unit].dropna()) - {""}
        if shared_values:
            yield f"{unit} {format_first_items(sorted(shared_values))}"


def _compare_rows(path: Path, test_rows: pd.DataFrame, source_name: str) -> Iterator[str]:
    keys = ["fold", "image_id", "truth"]
    expected = sorted(test_rows[keys].to_numpy().tolist())
    for model, rows in read_table(path).groupby("model"):
        if sorted(rows[keys].to_numpy().tolist()) != expected:
            yield f"{path}: {model} does not answer for the test rows of {source_name}"
