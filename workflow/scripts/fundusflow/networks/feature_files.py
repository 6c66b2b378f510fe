"""Features on disk: an npz file of checksums, and a row of numbers for each."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from fundusflow.common.arrays import Array

TRUNK = "trunk.onnx"
"""In the directory of a trained network that is shipped."""
TRUNK_WEIGHTS = "trunk.safetensors"
"""Beside it if the network was trained on a GPU, so that external images can be embedded there."""


def write_features(path: Path, checksums: Sequence[str], features: Array) -> None:
    """Write one float32 row of `features` for each image checksum."""
    np.savez(path, sha256=np.array(checksums, "S64"), features=features.astype(np.float32))


def read_features(paths: Iterable[Path]) -> dict[str, Array]:
    """Return the feature vectors in `paths`, by image checksum."""
    rows: dict[str, Array] = {}
    for path in paths:
        with np.load(path) as file:
            rows.update(zip(file["sha256"].astype(str).tolist(), file["features"], strict=True))
    return rows


class JoinedFeatures:
    """The features of several backbones, concatenated for each image checksum."""

    def __init__(self, shards_by_backbone: Iterable[Iterable[Path]]) -> None:
        self._backbones = [read_features(shards) for shards in shards_by_backbone]

    def __add__(self, other: "JoinedFeatures") -> "JoinedFeatures":
        joined = JoinedFeatures([])
        joined._backbones = self._backbones + other._backbones
        return joined

    @property
    def widths(self) -> tuple[int, ...]:
        """The number of features from each backbone."""
        return tuple(len(next(iter(rows.values()))) for rows in self._backbones)

    def __getitem__(self, sha256: str) -> Array:
        return np.concatenate([rows[sha256] for rows in self._backbones])


def join_features(
    views: Sequence[JoinedFeatures], checksums: Iterable[str], view_of_row: Array | None = None
) -> Array:
    """Return a row for each image, from the view in `view_of_row`, or else from the first view."""
    if view_of_row is None:
        return np.array([views[0][checksum] for checksum in checksums])
    pairs = zip(checksums, view_of_row, strict=True)
    return np.array([views[view][checksum] for checksum, view in pairs])
