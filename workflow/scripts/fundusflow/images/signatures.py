"""Keypoints of a photograph that are invariant to flipping, rotation, zooming and cropping.

As in SIFT, a keypoint has a position, a scale and an orientation, and its descriptor is sampled
in that frame. Here the frame also has a handedness, so a flipped copy has the same descriptors.
Points and axes in the image plane are complex numbers, x + iy.
"""

from typing import NamedTuple

import cv2
import numpy as np

from fundusflow.common.arrays import Array, Pixels
from fundusflow.images.outline import Outline
from fundusflow.images.shard_archives import ShardReader, format_member_name
from fundusflow.images.vessels import (
    FINEST_SIGMA,
    SIDE,
    VesselPattern,
    blur_image,
    extract_vessel_pattern,
    warp_pattern,
)

KEYPOINT_DTYPE = np.dtype([("frame", "<f2", (2, 3)), ("descriptor", "i1", 64)])
"""The frame maps a keypoint's own coordinates, in sigmas, to fractions of the crop's side."""
DESCRIPTOR_NORM = 180
"""The Euclidean length of a descriptor. Integer elements make dot products exact."""
MAX_KEYPOINTS = 56
"""The maximum number of keypoints that are detected in one pattern."""
_SCALE_STEP = 2 ** (1 / 3)
_SIGMAS = 1.2 * _SCALE_STEP ** np.arange(7)
_MIN_LOG_ASPECT_RATIO = np.log(1.2)
"""A retina whose axes differ by less than this is treated as undistorted."""
_MAX_LOG_ASPECT_RATIO = np.log(2)
_ANISOTROPY_GAIN = 2.6
"""An aspect ratio of 3:2 biases the gradient directions by about 0.16; eyes differ by 0.05."""

_SQUARE_GRID = (np.arange(-4, 5) + 1j * np.arange(-4, 5)[:, None]).ravel()
_DESCRIPTOR_GRID = 1.9 * _SQUARE_GRID[(abs(_SQUARE_GRID) > 1.2) & (abs(_SQUARE_GRID) < 4.5)]
"""The sample points of a descriptor. The centre is omitted, since it is similar in all."""
_RING_DIRECTIONS = np.tile(np.exp(2j * np.pi * np.arange(16) / 16), 3)
_RING_POINTS = _RING_DIRECTIONS * np.repeat([1.2, 2.0, 2.8], 16)
_FIXED_POINTS = 0.5 * np.exp(2j * np.pi * np.arange(6) / 6)


class _Peaks(NamedTuple):
    """Local maxima in scale space, with one element per peak in each array."""

    level_indices: Array
    centres: Array
    sigmas: Array
    strengths: Array


def compute_signature(retina: Pixels, outline: Outline) -> Array:
    """Compute the keypoints of a crop, as an array of `KEYPOINT_DTYPE`.

    If the aspect ratio looks distorted, the keypoints of the corrected image are added.
    """
    pattern = extract_vessel_pattern(retina)
    keypoints = _detect_keypoints(pattern)
    if not len(keypoints):
        return keypoints
    keypoint_sets = [keypoints]
    correction = _estimate_aspect_correction(pattern, outline)
    if correction is not None:
        corrected = _detect_keypoints(warp_pattern(pattern, correction))
        corrected["frame"] = (np.linalg.inv(correction) @ get_frame_matrices(corrected))[:, :2]
        keypoint_sets.append(corrected)
    keypoint_sets.append(_describe_fixed_points(pattern, outline))
    return np.concatenate(keypoint_sets)


def read_signature(crops: ShardReader, sha256: str) -> Array:
    """Read the stored keypoints of the photograph with checksum `sha256`."""
    return np.frombuffer(crops.read(format_member_name(sha256, "signature")), KEYPOINT_DTYPE)


def get_frame_matrices(keypoints: Array) -> Array:
    """Return the frames of `keypoints` as 3x3 affine matrices."""
    matrices = np.zeros((len(keypoints), 3, 3), np.float32)
    matrices[:, :2] = keypoints["frame"]
    matrices[:, 2, 2] = 1
    return matrices


def _estimate_aspect_correction(pattern: VesselPattern, outline: Outline) -> Array | None:
    """Return the 3x3 transform that makes an oval retina round, or None if it is round.

    A rotated or zoomed copy has no oval outline. The distortion is then estimated from the
    vessels, whose directions are about uniform in an undistorted retina.
    """
    distortion = complex(np.log(outline.radius_y / outline.radius_x))
    if abs(distortion) < _MIN_LOG_ASPECT_RATIO:
        is_inside = cv2.erode(pattern.mask, np.ones((7, 7), np.uint8))[::2, ::2] > 0
        dx = cv2.Scharr(pattern.detail, -1, dx=1, dy=0)[::2, ::2][is_inside]
        dy = cv2.Scharr(pattern.detail, -1, dx=0, dy=1)[::2, ::2][is_inside]
        distortion = _ANISOTROPY_GAIN * np.mean((dx + 1j * dy) ** 2 / (dx * dx + dy * dy + 1e-9))
    if abs(distortion) < _MIN_LOG_ASPECT_RATIO:
        return None
    axes = np.array([[distortion.real, distortion.imag], [distortion.imag, -distortion.real]])
    axes = axes / abs(distortion)
    log_stretch = min(abs(distortion), _MAX_LOG_ASPECT_RATIO) / 2
    stretch = np.cosh(log_stretch) * np.eye(2) + np.sinh(log_stretch) * axes
    translation = 0.5 - stretch.sum(axis=1) / 2  # Keeps the centre fixed.
    return np.vstack([np.column_stack([stretch, translation]), [0, 0, 1]])


def _describe_fixed_points(pattern: VesselPattern, outline: Outline) -> Array:
    """Create keypoints at fixed positions relative to the outline.

    A low-resolution copy of a hazy photograph has different peaks, but shares these keypoints
    unless it is rotated.
    """
    radius_x, radius_y = np.minimum([outline.radius_x, outline.radius_y], 0.7) * SIDE
    centre = complex(outline.x, outline.y) * SIDE - (0.5 + 0.5j)
    point_count = len(_FIXED_POINTS)
    band = blur_image(pattern.detail, 2.2) - blur_image(pattern.detail, 4)
    return _describe_keypoints(
        [band],
        band_indices=np.zeros(point_count),
        centres=centre + radius_x * _FIXED_POINTS.real + 1j * radius_y * _FIXED_POINTS.imag,
        x_axes=np.full(point_count, radius_x + 0j) / 28,
        y_axes=np.full(point_count, radius_y * 1j) / 28,
    )


def _detect_keypoints(pattern: VesselPattern) -> Array:
    """Detect and describe the `MAX_KEYPOINTS` keypoints whose frames are the most stable."""
    levels = [blur_image(pattern.detail, np.sqrt(sigma**2 - FINEST_SIGMA**2)) for sigma in _SIGMAS]
    peaks = _find_peaks(levels, pattern.mask)
    if not len(peaks.centres):
        return np.zeros(0, KEYPOINT_DTYPE)
    inner_levels = levels[1:-1]  # The first and the last level have no peaks.
    inner_indices = peaks.level_indices - 1

    # The first circular harmonic gives a keypoint's orientation, and the second its handedness.
    ring_points = peaks.centres[:, None] + peaks.sigmas[:, None] * _RING_POINTS
    ring_values = _sample_images(inner_levels, inner_indices, ring_points)
    first_harmonic = (ring_values * _RING_DIRECTIONS).sum(axis=1)
    orientation = np.exp(1j * np.angle(first_harmonic))
    second_harmonic = ((ring_values * _RING_DIRECTIONS**2).sum(axis=1) / orientation**2).imag
    x_axes = peaks.sigmas * orientation
    y_axes = x_axes * np.where(second_harmonic > 0, 1j, -1j)

    stability = np.sqrt(peaks.strengths) * np.minimum(abs(first_harmonic), 2 * abs(second_harmonic))
    selected = np.argsort(-stability, kind="stable")[:MAX_KEYPOINTS]
    coarser_levels = [*levels[3:], blur_image(levels[-2], 1.25 * _SIGMAS[-2])]
    bands = [fine - coarse for fine, coarse in zip(inner_levels, coarser_levels, strict=True)]
    return _describe_keypoints(
        bands,
        band_indices=inner_indices[selected],
        centres=peaks.centres[selected],
        x_axes=x_axes[selected],
        y_axes=y_axes[selected],
    )


def _describe_keypoints(
    bands: list[Array], band_indices: Array, centres: Array, x_axes: Array, y_axes: Array
) -> Array:
    """Create keypoints from their centres and axes in pixels, sampling each from its own band."""
    points = (
        centres[:, None]
        + np.outer(x_axes, _DESCRIPTOR_GRID.real)
        + np.outer(y_axes, _DESCRIPTOR_GRID.imag)
    )
    descriptors = _sample_images(bands, band_indices, points)
    descriptors *= DESCRIPTOR_NORM / (np.linalg.norm(descriptors, axis=1, keepdims=True) + 1e-9)
    frame_columns = np.column_stack([x_axes, y_axes, centres + 0.5 + 0.5j])
    keypoints = np.zeros(len(centres), KEYPOINT_DTYPE)
    keypoints["frame"] = np.stack([frame_columns.real, frame_columns.imag], axis=1) / SIDE
    keypoints["descriptor"] = descriptors.round().clip(-127, 127)
    return keypoints


def _sample_images(images: list[Array], image_indices: Array, points: Array) -> Array:
    """Interpolate row i of `points` in the image `images[image_indices[i]]`."""
    # The images are stacked vertically, so that one call to `remap` samples all of them.
    x = points.real.astype(np.float32)
    y = (points.imag.clip(0, SIDE - 1) + image_indices[:, None] * SIDE).astype(np.float32)
    return cv2.remap(np.vstack(images), x, y, cv2.INTER_LINEAR)


def _find_peaks(levels: list[Array], mask: Array) -> _Peaks:
    """Find blobs and vessel junctions: the strongest maxima of the Hessian's determinant."""
    response = np.empty((len(levels), *mask.shape), np.float32)
    for level_index, image in enumerate(levels):
        dxx = cv2.Sobel(image, -1, dx=2, dy=0)
        dyy = cv2.Sobel(image, -1, dx=0, dy=2)
        dxy = cv2.Sobel(image, -1, dx=1, dy=1)
        response[level_index] = abs(dxx * dyy - dxy * dxy) * float(_SIGMAS[level_index] ** 5)
    flat_response = response.ravel()

    # A peak is the maximum of its 3x3x3 neighbourhood in position and scale.
    level_maxima = np.array([cv2.dilate(layer, np.ones((3, 3), np.uint8)) for layer in response])
    adjacent_maxima = np.maximum(level_maxima[:-2], level_maxima[2:])
    neighbourhood_maxima = np.maximum(adjacent_maxima, level_maxima[1:-1].clip(min=1e-3))
    peak_indices = np.flatnonzero(response[1:-1] >= neighbourhood_maxima) + mask.size

    level_indices, y, x = np.unravel_index(peak_indices, response.shape)
    edge_distance = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 3)
    peak_indices = peak_indices[edge_distance[y, x] > 5 * _SIGMAS[level_indices]]
    peak_indices = peak_indices[
        np.argsort(-flat_response[peak_indices], kind="stable")[: 2 * MAX_KEYPOINTS]
    ]
    level_indices, y, x = np.unravel_index(peak_indices, response.shape)

    x_offsets = _interpolate_peak_offsets(flat_response, peak_indices, stride=1)
    y_offsets = _interpolate_peak_offsets(flat_response, peak_indices, stride=mask.shape[1])
    level_offsets = _interpolate_peak_offsets(flat_response, peak_indices, stride=mask.size)
    return _Peaks(
        level_indices=level_indices,
        centres=x + x_offsets + 1j * (y + y_offsets),
        sigmas=_SIGMAS[level_indices] * _SCALE_STEP**level_offsets,
        strengths=flat_response[peak_indices],
    )


def _interpolate_peak_offsets(values: Array, peak_indices: Array, stride: int) -> Array:
    """Return the offset of the vertex of the parabola through each peak and its two neighbours."""
    before = values[peak_indices - stride]
    after = values[peak_indices + stride]
    return np.asarray((after - before) / (2 * (2 * values[peak_indices] - before - after) + 1e-6))
