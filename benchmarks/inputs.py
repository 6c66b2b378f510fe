"""Photographs to time on: made from real ones if a directory is given, and otherwise drawn."""

import math
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from fundusflow.common.parallel import count_available_cores, map_in_threads
from fundusflow.datasets.drawing import draw_eye
from fundusflow.datasets.guessing import guess_format
from fundusflow.datasets.listing import list_dataset, list_without_checksums, parse_listing
from fundusflow.datasets.settings import Dataset
from fundusflow.datasets.tree import Tree
from fundusflow.images.codec import decode_jpeg

FULL_SIZE = (4288, 2848)
GRADE_SHARES = (0.5, 0.1, 0.27, 0.05, 0.08)


def encode_camera_jpeg(pixels, size):
    """Encode `pixels` at `size` as a JPEG with chroma subsampling, as cameras do."""
    resized = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), size)
    return cv2.imencode(".jpg", resized, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()


def load_full_size_photographs(directory):
    if directory:
        return [path.read_bytes() for path in sorted(Path(directory).rglob("*.jpg"))]
    generator = np.random.default_rng(0)
    return [
        encode_camera_jpeg(draw_eye(grade, "left", generator).pixels, FULL_SIZE)
        for grade in range(5)
    ]


def write_dataset(directory, count, size, source):
    """Write `count` distinct photographs with labels.csv, in the `table` format."""
    directory.mkdir()
    make = (
        _make_rotated_source(Path(source), count)
        if source
        else _make_synthetic_source(min(size[1], 336))
    )

    def write_photograph(index):
        pixels, grade, patient = make(index)
        (directory / f"{index}.jpg").write_bytes(encode_camera_jpeg(pixels, size))
        return index, grade, patient

    rows = list(map_in_threads(write_photograph, range(count), count_available_cores()))
    labels = pd.DataFrame(rows, columns=["image", "grade", "patient"])
    labels.to_csv(directory / "labels.csv", index=False)


def _make_synthetic_source(height):
    def make_photograph(index):
        generator = np.random.default_rng(index)
        grade = generator.choice(5, p=GRADE_SHARES)
        return draw_eye(grade, "left", generator, height).pixels, grade, index

    return make_photograph


def _make_rotated_source(source, count):
    """Each copy of a photograph is rotated by a different angle, and keeps its patient."""
    tree = Tree(source)
    dataset = Dataset(format=guess_format(tree), path=source)
    listing = list_dataset(dataset, tree, list_without_checksums)
    entries = [row for row in parse_listing(listing.table) if not row["reason"]]
    entries = entries[:: max(1, len(entries) // count)]  # A dataset may be sorted by grade.
    copies = math.ceil(count / len(entries))

    def make_photograph(index):
        copy, number = divmod(index, len(entries))
        entry = entries[number]
        pixels = decode_jpeg(tree.read(entry["path"]))
        width, height = pixels.shape[1::-1]
        turn = cv2.getRotationMatrix2D((width / 2, height / 2), 360 * copy / copies, 1)
        turned = cv2.warpAffine(pixels, turn, (width, height))
        return turned, int(entry["grade"]), entry["patient"] or number

    return make_photograph
