"""Read a run's predictions, divided into the sets of images on which its models were scored."""

from pathlib import Path

import pandas as pd

from fundusflow.tables.csv_files import read_table

STUDY = "study"
"""The name of the study's own test folds."""
OFFICIAL_TEST = "official_test"
HELD_OUT_TEST = "held_out_test"
COHORT_FILES = ("cohort.csv", "held_out_cohort.csv")


def read_cohort(directory: Path) -> pd.DataFrame:
    """Read the images of the run in `directory`, with the held-out ones if they were tested."""
    tables = [read_table(directory / name) for name in COHORT_FILES if (directory / name).exists()]
    return pd.concat(tables, ignore_index=True)


def read_scored_sets(directory: Path) -> dict[str, pd.DataFrame]:
    """Return the predictions on each set of test images, with their `sha256` and `patient`.

    The keys are `STUDY`, `OFFICIAL_TEST`, `HELD_OUT_TEST` and `external:DATASET`.
    """
    sets = {STUDY: read_table(directory / "predictions.csv")}
    if (directory / "protocols.csv").exists():
        protocols = read_table(directory / "protocols.csv")
        sets[OFFICIAL_TEST] = protocols[protocols["protocol"] == "official"]
    if (directory / "held_out_predictions.csv").exists():
        sets[HELD_OUT_TEST] = read_table(directory / "held_out_predictions.csv")
    if (directory / "external.csv").exists():
        for dataset, rows in read_table(directory / "external.csv").groupby("dataset"):
            sets[f"external:{dataset}"] = rows
    images = read_cohort(directory)[["image_id", "sha256", "patient"]]
    return {name: rows.merge(images, on="image_id") for name, rows in sets.items() if len(rows)}
