"""Recognise photographs from short records of them, where the images cannot be kept."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from fundusflow.common.arrays import Array, Pixels
from fundusflow.images.outline import Outline
from fundusflow.images.registration import register_keypoints
from fundusflow.images.shard_archives import ShardReader
from fundusflow.images.signatures import (
    DESCRIPTOR_NORM,
    KEYPOINT_DTYPE,
    MAX_KEYPOINTS,
    compute_signature,
    read_signature,
)

_PROBE_COUNT = 16
_MIN_DESCRIPTOR_SIMILARITY = 0.75
_MIN_INLIERS = 5
"""No pixels confirm a match, so it takes more keypoints than one between two images."""


def build_record(retina: Pixels) -> Array:
    """Return 4,256 bytes (uint8) by which a crop's photograph can be recognised."""
    keypoints = compute_signature(retina, Outline())[:MAX_KEYPOINTS]
    record = np.zeros(MAX_KEYPOINTS, KEYPOINT_DTYPE)
    record[: len(keypoints)] = keypoints
    return record.view(np.uint8)


def find_known_photographs(records: Array, crops: list[Path]) -> list[str]:
    """Return the checksums of the crops that show a photograph in `records` (one a row)."""
    images = ShardReader(crops)
    is_known = build_matcher(records)
    return [
        sha256 for sha256 in images.list_checksums() if is_known(read_signature(images, sha256))
    ]


def build_matcher(records: Array) -> Callable[[Array], bool]:
    """Return a function that tests whether a signature is that of a photograph in `records`."""
    known = np.ascontiguousarray(records).view(KEYPOINT_DTYPE).reshape(-1, MAX_KEYPOINTS)
    probes = known["descriptor"][:, :_PROBE_COUNT].astype(np.float32)

    def is_known(keypoints: Array) -> bool:
        scores = np.tensordot(probes, keypoints["descriptor"].astype(np.float32), (2, 1))
        is_similar = (
            scores.max(axis=(1, 2), initial=0) > _MIN_DESCRIPTOR_SIMILARITY * DESCRIPTOR_NORM**2
        )
        registrations = (register_keypoints(record, keypoints) for record in known[is_similar])
        return any(registration.inlier_count >= _MIN_INLIERS for registration in registrations)

    return is_known
