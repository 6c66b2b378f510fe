"""Drawn photographs for the demo, laid out as a directory of images with a table."""

import zipfile
from pathlib import Path

import numpy as np

from fundusflow.datasets.formats.table import read_entries

__all__ = ["CREDIT", "draw_dataset", "read_entries"]

CREDIT = "Synthetic images drawn by fundusflow."

_GRADE_CYCLE = (0, 2, 0, 1, 3, 0, 2, 4, 0, 1)


def draw_dataset(patients: int, seed: int, archive: Path) -> None:
    """Write a zip with two eyes for each of `patients`, and their labels.csv."""
    from fundusflow.datasets.drawing import draw_eye
    from fundusflow.images.codec import encode_jpeg
    from fundusflow.images.shard_archives import write_member

    lines = ["image,grade,patient,eye,split"]
    with zipfile.ZipFile(archive, "w") as images:
        for patient in range(patients):
            grade = _GRADE_CYCLE[patient % len(_GRADE_CYCLE)]
            split = "test" if (patient + patient // len(_GRADE_CYCLE)) % 4 == 3 else "train"
            for number, eye in enumerate(("left", "right")):
                random = np.random.default_rng([seed, patient, number])
                name = f"{patient:05}_{eye}.jpg"
                write_member(images, name, encode_jpeg(draw_eye(grade, eye, random).pixels))
                lines.append(f"{name},{grade},{patient},{eye},{split}")
        write_member(images, "labels.csv", "\n".join(lines).encode())
