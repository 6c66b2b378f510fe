"""Describe a camera's effect on a photograph: colour, shading, texture and field of view.

The descriptors are medians and signs over the whole retina, so lesions barely affect them.
"""

import cv2
import numpy as np

from fundusflow.common.arrays import Array, Pixels
from fundusflow.images.crop import resize_image
from fundusflow.images.outline import Outline

_SIDE = 128
_RADIUS = np.hypot(*(np.indices((_SIDE, _SIDE)) + 0.5 - _SIDE / 2)).ravel() / (_SIDE / 2)
"""The distance of each pixel from the centre, as a fraction of half the side."""


def compute_appearance(retina: Pixels, outline: Outline) -> Array:
    """Compute the appearance descriptor of a crop, as a float32 vector.

    Model directories store these vectors, so changing them requires a new model format.
    """
    double_size = resize_image(retina, 2 * _SIDE, 2 * _SIDE)
    pixels = resize_image(double_size, _SIDE, _SIDE).astype(np.float32)
    indices = _select_pixel_indices(outline)

    log_channels = np.log(_sample_channels(pixels, indices) + 16)
    low, median, high = _compute_row_quantiles(log_channels, 0.15, 0.5, 0.85)
    third_count = len(indices) // 3
    inner_median = _compute_row_medians(log_channels[:, :third_count])
    outer_median = _compute_row_medians(log_channels[:, -third_count:])
    descriptors = [median, outer_median - inner_median, np.log(high - low + 0.01)]

    for sigma in (0.7, 1.4, 2.8):
        blurred = np.asarray(cv2.GaussianBlur(pixels, (0, 0), sigma), np.float32)
        band = _sample_channels(pixels - blurred, indices)
        pixels = blurred
        signs = np.sign(band)
        channel_agreement = (signs * np.roll(signs, 1, axis=0)).mean(axis=1)
        descriptors += [np.log(_compute_row_medians(np.abs(band)) + 0.1), channel_agreement]

    field_of_view = [outline.radius_y - outline.radius_x, outline.bottom - outline.top]
    return np.concatenate([*descriptors, field_of_view]).astype(np.float32)


def _select_pixel_indices(outline: Outline) -> Array:
    """Return the flat indices of every second retina pixel, ordered from the centre outwards."""
    indices = np.flatnonzero(outline.draw_mask(_SIDE, _SIDE, inset=0.06))
    indices = indices[::2] if len(indices) > _SIDE else np.arange(_SIDE**2)
    return indices[np.argsort(_RADIUS[indices], kind="stable")]


def _sample_channels(image: Array, indices: Array) -> Array:
    """Return the pixels at the flat `indices`, with one row per channel."""
    return np.ascontiguousarray(image.reshape(-1, 3)[indices].T)


def _compute_row_quantiles(rows: Array, *fractions: float) -> Array:
    """Return an array of shape (fractions, rows), without interpolation."""
    ranks = [int(fraction * rows.shape[1]) for fraction in fractions]
    return np.sort(rows)[:, ranks].T


def _compute_row_medians(rows: Array) -> Array:
    return np.asarray(_compute_row_quantiles(rows, 0.5)[0])
