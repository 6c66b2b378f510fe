"""Heat maps: what a head predicts from each small region of the feature maps alone."""

from collections.abc import Sequence

import cv2
import numpy as np

from fundusflow.common.arrays import Array, Pixels
from fundusflow.fitting.head import Head
from fundusflow.images.outline import Outline
from fundusflow.models.grade import Grade
from fundusflow.networks.pooling import pool_features
from fundusflow.networks.settings import Pooling

GRID_SIZE = 32
HEAT_COLOUR = (0, 200, 255)
"""Blue, as RGB, because no retina has that colour."""
_WINDOW_FRACTION = 1 / 14


def compute_regional_features(maps: Sequence[Array], poolings: Sequence[Pooling]) -> Array:
    """Return a feature vector for each cell of the grid, pooled from a window around the cell."""
    keep_layout = "flatten" in poolings
    return np.hstack(
        [pool_features([_cut_windows(batch[0], keep_layout)], poolings) for batch in maps]
    )


def compute_evidence_map(head: Head, features: Array, outline: Outline) -> Array:
    """Return a grid from 0, for a typical region of this retina, to 1 for its most suspicious."""
    logits = head.apply_classifier(features).logits
    classes = np.arange(logits.shape[1])
    severity = (logits @ (classes - classes.mean())).reshape(GRID_SIZE, GRID_SIZE)
    is_retina = outline.draw_mask(GRID_SIZE, GRID_SIZE, inset=0.02) > 0
    excess = np.maximum(severity - np.median(severity[is_retina]), 0) * is_retina
    return np.asarray(excess / (excess.max() or 1), np.float32)


def compute_heat_opacity(heat_map: Array, grade: Grade, width: int, height: int) -> Array:
    """Return the tint's opacity at each pixel. It grows with the probability of disease."""
    smooth = cv2.resize(heat_map, (width, height), interpolation=cv2.INTER_CUBIC).clip(0, 1)
    return np.asarray(0.75 * (1 - grade.probabilities[0]) * smooth**2)


def draw_evidence(grade: Grade, image: Pixels) -> Pixels:
    """Return `image` with the outlines or the heat map of `grade`, if it has either."""
    if grade.lesions:
        return grade.lesions.draw_outlines(image)
    if grade.heat_map is None:
        return image
    height, width = image.shape[:2]
    opacity = compute_heat_opacity(grade.heat_map, grade, width, height)[..., None]
    return np.asarray(image * (1 - opacity) + opacity * np.array(HEAT_COLOUR), np.uint8)


def _cut_windows(feature_map: Array, keep_layout: bool) -> Array:
    """Return cells x channels x positions.

    With `keep_layout`, each window is a whole map whose other positions hold the channel's mean.
    """
    channel_count, side, _ = feature_map.shape
    width = max(1, round(side * _WINDOW_FRACTION))
    centres = (np.arange(GRID_SIZE) + 0.5) * side / GRID_SIZE
    starts = np.rint(centres - width / 2).clip(0, side - width).astype(int)
    lines = starts[:, None] + np.arange(width)
    positions = (lines[:, None, :, None] * side + lines[None, :, None, :]).reshape(GRID_SIZE**2, -1)
    values = feature_map.reshape(channel_count, -1)
    if not keep_layout:
        return values[:, positions].transpose(1, 0, 2)
    is_kept = np.zeros((GRID_SIZE**2, 1, side * side), bool)
    np.put_along_axis(is_kept, positions[:, None], values=True, axis=2)
    return np.asarray(np.where(is_kept, values, values.mean(axis=1, keepdims=True)))
