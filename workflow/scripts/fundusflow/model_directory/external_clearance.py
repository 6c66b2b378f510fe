"""The external_clearance step: what `predict` would clear on each external dataset."""

from pathlib import Path

import pandas as pd

from fundusflow.datasets.manifest import FAULT
from fundusflow.model_directory.metadata import METADATA_FILE, OOD_DETECTOR_FILE
from fundusflow.model_directory.ood_detection import find_unfamiliar_images
from fundusflow.model_directory.reading import read_metadata
from fundusflow.tables.csv_files import read_table, write_table

_COLUMNS = ["dataset", "model", "image_count", "unfamiliar_count", "cleared_count"]


def count_external_clearance(
    model: Path, external: Path, cohort: Path, crops: list[Path], clearance: Path
) -> None:
    """Write a row for each external dataset, or none if the study could store no model.

    The statistics count every prediction. In use, the model clears no photograph that is
    unfamiliar or fails the quality gate, and none at all if its own test result is too weak.
    """
    records = []
    if (model / METADATA_FILE).is_file():
        metadata, predictions = read_metadata(model), read_table(external)
        images = read_table(cohort)[["image_id", "sha256", FAULT]]
        model_rows = predictions[predictions["model"] == metadata.name].merge(images, on="image_id")
        can_clear = metadata.describe_validation_failure() is None
        for dataset, rows in model_rows.groupby("dataset"):
            checksums = list(rows["sha256"])
            is_unfamiliar = find_unfamiliar_images(model / OOD_DETECTOR_FILE, crops, checksums)
            is_cleared = (rows["refer"] == 0) & (rows[FAULT] == "") & ~is_unfamiliar & can_clear
            records.append(
                [dataset, metadata.name, len(rows), is_unfamiliar.sum(), is_cleared.sum()]
            )
    write_table(pd.DataFrame(records, columns=_COLUMNS), clearance)
