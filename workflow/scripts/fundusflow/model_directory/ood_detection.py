"""Out-of-distribution (OOD) detection: does a photograph resemble the training photographs?

The detector reads the cropped image and not the model's features, so it works for every model.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np
import safetensors.numpy

from fundusflow.common.arrays import Array, Pixels
from fundusflow.images.appearance import compute_appearance
from fundusflow.images.codec import decode_jpeg
from fundusflow.images.crop import resize_image
from fundusflow.images.outline import Outline
from fundusflow.images.shard_archives import ShardReader, read_crop_records
from fundusflow.splits.folds import assign_equal_folds

MIN_BATCH_SIZE = 8
_MAX_REFERENCE_COUNT = 600
_NEIGHBOUR_COUNT = 3
_FOLD_COUNT = 10
_CLEARING_QUANTILE = 0.85
_BATCH_QUANTILE = 0.9
_UNFAMILIAR_QUANTILE = 0.99
_FORMAT_2_CLEARING_RATIO = 0.95
"""Approximates the clearing quantile from the batch quantile. On DeepDRiD the ratio is 0.96."""
_MIN_SPREAD = 0.015
_MAX_GREYSCALE_RESIDUAL = 1.6
"""In levels of 255. Tinted greyscale JPEGs measured up to 1.4, and colour photographs from 2.2."""


@dataclass(frozen=True)
class Appearance:
    """What the detector needs to know about one photograph."""

    vector: Array
    """Measures of colour, shading, texture and field."""
    is_greyscale: bool
    recompressed_vector: Array | None = None
    """For a training photograph, the same measures after an export at a lower quality."""


@dataclass(frozen=True)
class OodDetector:
    """Nearest-neighbour distances to the training photographs. The field names are stored keys."""

    whitening: Array
    references: Array
    """The whitened appearance vectors of training photographs."""
    clearing_limit: Array
    """The largest distance at which a photograph may be cleared."""
    usual: Array
    """A batch is unfamiliar if most of it is beyond this distance."""
    limit: Array
    """A single photograph is unfamiliar if it is beyond this distance."""
    is_greyscale: Array
    """Whether most training photographs are greyscale."""

    def save(self, path: Path) -> None:
        """Write the detector as a safetensors file."""
        arrays = {name: np.array(array, order="C") for name, array in vars(self).items()}
        path.write_bytes(safetensors.numpy.save(arrays))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a detector, and supply the two arrays that format 2 lacks."""
        arrays = safetensors.numpy.load_file(path)
        arrays.setdefault("clearing_limit", np.array(_FORMAT_2_CLEARING_RATIO * arrays["usual"]))
        arrays.setdefault("is_greyscale", np.array(False))
        return cls(**arrays)

    def compute_distance(self, appearance: Appearance) -> float:
        """Return the distance to the nearest training photographs, which may be of any camera."""
        return _compute_neighbour_distance(self.references, appearance.vector @ self.whitening)

    def has_wrong_colour_mode(self, appearance: Appearance) -> bool:
        """Return whether the photograph is greyscale and the training photographs are colour."""
        return appearance.is_greyscale and not self.is_greyscale

    def allows_clearing(self, appearance: Appearance) -> bool:
        """Return whether the photograph, judged alone, is familiar enough to be cleared."""
        is_near = self.compute_distance(appearance) <= self.clearing_limit
        return bool(is_near) and not self.has_wrong_colour_mode(appearance)

    def is_batch_unfamiliar(self, distances: Array) -> bool:
        """Return whether most of a batch is unusual, and more of it than chance explains."""
        batch_size = len(distances)
        unusual_count = int((distances > self.usual).sum())
        expected_count = (1 - _BATCH_QUANTILE) * batch_size
        # Three times the binomial variance, because a patient's photographs are correlated.
        chance_limit = expected_count + 3 * math.sqrt(3 * expected_count * _BATCH_QUANTILE)
        return batch_size >= MIN_BATCH_SIZE and unusual_count > max(batch_size / 2, chance_limit)


def measure_appearance(retina: Pixels, outline: Outline, for_training: bool = False) -> Appearance:
    """Measure a cropped photograph.

    With `for_training`, also measure a smaller and more compressed copy, so that an export of the
    same camera's photographs stays familiar.
    """
    recompressed_vector = None
    if for_training:
        side = max(len(retina) * 3 // 4, min(len(retina), 256))
        bgr = cv2.cvtColor(resize_image(retina, side, side), cv2.COLOR_RGB2BGR)
        jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()
        recompressed_vector = compute_appearance(decode_jpeg(jpeg), outline)
    return Appearance(
        vector=compute_appearance(retina, outline),
        is_greyscale=measure_colour_residual(retina, outline) < _MAX_GREYSCALE_RESIDUAL,
        recompressed_vector=recompressed_vector,
    )


def measure_colour_residual(retina: Pixels, outline: Outline) -> float:
    """Return how far the retina's colours lie from one line, as those of any greyscale image do."""
    side = 64
    colours = resize_image(retina, side, side)[outline.draw_mask(side, side, inset=0.06) > 0]
    if len(colours) < side:
        return 0.0
    variances = np.linalg.eigvalsh(np.cov(colours.T))
    return math.sqrt(max(variances[:2].sum(), 0))


def fit_ood_detector(get_appearance: Callable[[int], Appearance], groups: Array) -> OodDetector:
    """Fit a detector on a sample of the rows. `get_appearance` measures a row for training.

    The limits are quantiles of the distances of groups that are left out in turn.
    """
    rows = np.random.default_rng(0).permutation(len(groups))[:_MAX_REFERENCE_COUNT]
    appearances = [get_appearance(row) for row in rows]
    originals = np.array([appearance.vector for appearance in appearances], float)
    copies = np.array([appearance.recompressed_vector for appearance in appearances], float)
    group_count = len(np.unique(groups[rows]))
    folds = assign_equal_folds(
        groups[rows], np.zeros(len(rows), int), min(_FOLD_COUNT, group_count), 0
    )
    distances = []
    for fold in np.unique(folds):
        is_training = (folds != fold) | (group_count == 1)
        whitening, references = _whiten(np.vstack([originals[is_training], copies[is_training]]))
        for vector in originals[folds == fold]:
            distances.append(_compute_neighbour_distance(references, vector @ whitening))
    # A few patients show only part of what a clinic sees, so their limits are widened.
    widening = 1 + 2 / group_count
    whitening, references = _whiten(np.vstack([originals, copies]))
    return OodDetector(
        whitening=whitening,
        references=references,
        clearing_limit=np.array(np.quantile(distances, _CLEARING_QUANTILE) * widening),
        usual=np.array(np.quantile(distances, _BATCH_QUANTILE) * widening),
        limit=np.array(np.quantile(distances, _UNFAMILIAR_QUANTILE) * widening),
        is_greyscale=np.array(np.mean([item.is_greyscale for item in appearances]) > 0.5),
    )


def write_ood_detector(folds: Path, crops: list[Path], fingerprint: Path) -> None:
    """The fingerprint step: fit a detector on the training rows of the fold that is shipped."""
    from fundusflow.tables.csv_files import read_table  # Keeps pandas out of `predict`.

    rows = read_table(folds)
    shipped_rows = rows[rows["fold"] == rows["fold"].min()]  # The final fold, or the only one.
    training_rows = shipped_rows[shipped_rows["role"] == "train"]
    training_rows = training_rows.drop_duplicates("sha256").sort_values("sha256")
    checksums = training_rows["sha256"].tolist()
    stored_crops = StoredCrops(crops)
    detector = fit_ood_detector(
        lambda row: stored_crops.measure(checksums[row], for_training=True),
        training_rows["group"].to_numpy(),
    )
    detector.save(fingerprint)


def find_unfamiliar_images(
    detector_path: Path, crops: list[Path], checksums: Sequence[str]
) -> Array:
    """Mark the images of one dataset that `predict` would not clear if given them together."""
    detector, stored_crops = OodDetector.load(detector_path), StoredCrops(crops)
    appearances = [stored_crops.measure(checksum) for checksum in checksums]
    distances = np.array([detector.compute_distance(appearance) for appearance in appearances])
    is_refused = np.array([not detector.allows_clearing(item) for item in appearances], bool)
    return np.asarray(is_refused | detector.is_batch_unfamiliar(distances))


class StoredCrops:
    """The cropped images in a study's shards."""

    def __init__(self, shards: list[Path]) -> None:
        self._reader = ShardReader(shards)
        records = read_crop_records(shards)
        self._outlines = dict(zip(records["sha256"].astype(str), records["outline"], strict=True))

    def measure(self, checksum: str, for_training: bool = False) -> Appearance:
        """Return the appearance of the crop of the file with this checksum."""
        outline = Outline(*self._outlines[checksum])
        return measure_appearance(
            self._reader.read_image(checksum, "retina"), outline, for_training
        )


def _whiten(vectors: Array) -> tuple[Array, Array]:
    """Return a whitening matrix for `vectors`, and the whitened vectors."""
    from sklearn.covariance import ledoit_wolf

    spread = vectors.std(axis=0) + _MIN_SPREAD
    covariance = ledoit_wolf(vectors / spread)[0] + np.diag((_MIN_SPREAD / spread) ** 2)
    variances, directions = np.linalg.eigh(covariance)
    whitening = directions / np.sqrt(variances) / spread[:, None]
    return whitening, (vectors @ whitening).astype(np.float32)


def _compute_neighbour_distance(references: Array, point: Array) -> float:
    distances = np.linalg.norm(references - point, axis=1)
    return float(np.sort(distances)[:_NEIGHBOUR_COUNT].mean())
