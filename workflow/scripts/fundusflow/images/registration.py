"""Register two photographs: estimate the affine transform between their keypoints."""

from typing import NamedTuple

import numpy as np

from fundusflow.common.arrays import Array
from fundusflow.images.signatures import DESCRIPTOR_NORM, get_frame_matrices

_MIN_DESCRIPTOR_SIMILARITY = 0.55
_MAX_MATCHES = 96
_MAX_HYPOTHESES = 16
_POSITION_TOLERANCE = 0.015
_MIN_INLIER_DISTANCE = 0.06
"""Closer keypoints describe almost the same pixels, so they count as one inlier."""


class Registration(NamedTuple):
    """The transform from one crop to another, and the evidence for it."""

    inlier_count: int
    """The number of separate locations whose matches agree with the transform."""
    transform: Array
    """A 3x3 affine matrix, on coordinates that are fractions of a crop's side."""


def find_consistent_matches(
    mappings: Array, sources: Array, targets: Array, origins: Array
) -> Array:
    """Test whether each transform roughly maps the frames `sources` to the frames `targets`.

    Each of `mappings` was estimated from the single match at `origins`, so the tolerance grows
    with the distance from it. All arguments are 3x3 matrices that broadcast together.
    """
    transformed = mappings @ sources
    position_error = np.linalg.norm(transformed[..., 2] - targets[..., 2], axis=-1)
    origin_distance = np.linalg.norm(sources[..., 2] - origins[..., 2], axis=-1)
    axes_error = np.linalg.norm((transformed - targets)[..., :2], axis=(-1, -2))
    axes_length = np.linalg.norm(targets[..., :2], axis=(-1, -2))
    has_same_position = position_error < _POSITION_TOLERANCE + 0.2 * origin_distance
    return np.asarray(has_same_position & (axes_error < 0.5 * axes_length))


def register_keypoints(first: Array, second: Array) -> Registration:
    """Estimate the affine transform from keypoints `first` to `second` with the most inliers."""
    scores = first["descriptor"].astype(np.float32) @ second["descriptor"].astype(np.float32).T
    first_indices, second_indices = np.nonzero(
        scores > _MIN_DESCRIPTOR_SIMILARITY * DESCRIPTOR_NORM**2
    )
    if not len(first_indices):
        return Registration(inlier_count=0, transform=np.eye(3))
    best_matches = np.argsort(-scores[first_indices, second_indices], kind="stable")[:_MAX_MATCHES]
    sources = get_frame_matrices(first[first_indices[best_matches]])
    targets = get_frame_matrices(second[second_indices[best_matches]])
    hypotheses = targets[:_MAX_HYPOTHESES] @ np.linalg.inv(sources[:_MAX_HYPOTHESES])
    votes = find_consistent_matches(
        hypotheses[:, None], sources, targets, origins=sources[:_MAX_HYPOTHESES, None]
    )
    is_inlier = votes[votes.sum(axis=1).argmax()]
    transform = np.eye(3)
    for tolerance_factor in (3, 2, 1, 1):
        if is_inlier.sum() < 2:
            break
        # The axes of the frames count as points, so two matches determine the transform.
        source_points = np.hstack(sources[is_inlier]).T
        target_points = np.hstack(targets[is_inlier]).T
        transform = np.linalg.lstsq(source_points, target_points)[0].T
        position_error = np.linalg.norm((transform @ sources - targets)[..., 2], axis=-1)
        is_inlier = position_error < tolerance_factor * _POSITION_TOLERANCE
    positions = sources[is_inlier, :2, 2]
    is_close = np.linalg.norm(positions - positions[:, None], axis=-1) < _MIN_INLIER_DISTANCE
    repeats_earlier_inlier = np.tril(is_close, -1).any(axis=1)
    return Registration(inlier_count=int((~repeats_earlier_inlier).sum()), transform=transform)
