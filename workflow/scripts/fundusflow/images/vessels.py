"""Extract a retina's vessel pattern independently of the lighting, and compare two patterns."""

from typing import NamedTuple

import cv2
import numpy as np

from fundusflow.common.arrays import Array, Pixels
from fundusflow.images.crop import resize_image

SIDE = 144
FINEST_SIGMA = 1.0
"""The standard deviation, in pixels, of the Gaussian blur that a pattern has."""
_COARSEST_SIGMA = 5.0
_EDGE_KERNEL = np.ones((5, 5), np.uint8)
_CENTRE_SAMPLES = np.s_[SIDE // 4 : -SIDE // 4 : 4, SIDE // 4 : -SIDE // 4 : 4]
_NOISE_VARIANCE = 1.0
"""The variance, in squared grey levels, that JPEG adds to a flat patch. It is not amplified."""
_MIN_EDGE_GRADIENT = 7
"""In grey levels per pixel."""
_TILES_PER_SIDE = 12
_INNER_TILE_COUNT = 24
_MIN_OVERLAP = 0.55
_TILE_RADII = np.hypot(
    *(np.indices((_TILES_PER_SIDE, _TILES_PER_SIDE)) - (_TILES_PER_SIDE - 1) / 2)
)
_TILES_FROM_CENTRE = np.argsort(_TILE_RADII, axis=None, kind="stable")


class VesselPattern(NamedTuple):
    """A vessel pattern, as two float32 images of `SIDE` pixels square."""

    detail: Array
    """The band-passed brightness, with normalised contrast."""
    mask: Array
    """1 on the retina, and 0 in the background or in the padding of a rotated copy."""


def blur_image(image: Array, sigma: float) -> Array:
    """Apply a Gaussian blur whose kernel extends three times `sigma` from its centre."""
    kernel_side = 2 * round(3 * sigma) + 1
    return cv2.GaussianBlur(image, (kernel_side, kernel_side), sigma)


def extract_vessel_pattern(retina: Pixels) -> VesselPattern:
    """Band-pass the brightness of `retina`, and normalise its local contrast.

    Without the normalisation the optic disc, which is similar in every eye, would dominate.
    """
    red, green, _ = cv2.split(resize_image(retina, SIDE, SIDE))
    grey = cv2.addWeighted(green, 0.75, red, 0.25, 0, dtype=cv2.CV_32F)
    mask = _compute_retina_mask(np.maximum(red, green), grey)
    weight = blur_image(mask, _COARSEST_SIGMA) + 1e-4
    local_mean = blur_image(grey * mask, _COARSEST_SIGMA) / weight
    detail = blur_image((grey - local_mean) * mask, FINEST_SIGMA)
    energy = blur_image(detail * detail, _COARSEST_SIGMA) / weight
    local_contrast = np.sqrt(energy + 0.3 * np.median(energy[_CENTRE_SAMPLES]) + _NOISE_VARIANCE)
    return VesselPattern(detail=detail / local_contrast, mask=mask)


def _compute_retina_mask(brightness: Array, grey: Array) -> Array:
    """Mask out black regions, and long strong edges such as the rim of a filtered photograph."""
    mask = (brightness > np.median(brightness[_CENTRE_SAMPLES]) / 4).astype(np.uint8)
    mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, _EDGE_KERNEL)  # Filtered vessels can be black.
    smoothed = blur_image(grey, 2.5)
    gradient = cv2.magnitude(cv2.Sobel(smoothed, -1, 1, 0), cv2.Sobel(smoothed, -1, 0, 1)) / 8
    edges = (gradient > _MIN_EDGE_GRADIENT).astype(np.uint8)
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(edges)
    is_long = statistics[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1) > SIDE / 3
    mask[is_long[labels] & (edges > 0)] = 0
    return cv2.erode(mask, _EDGE_KERNEL, borderValue=(0,)).astype(np.float32)


def warp_pattern(pattern: VesselPattern, mapping: Array) -> VesselPattern:
    """Apply the 3x3 affine transform `mapping`, whose coordinates are fractions of the side."""
    to_pixels = np.array([[SIDE, 0, -0.5], [0, SIDE, -0.5], [0, 0, 1]])
    matrix = to_pixels[:2] @ mapping @ np.linalg.inv(to_pixels)
    return VesselPattern(
        detail=cv2.warpAffine(pattern.detail, matrix, (SIDE, SIDE)),
        mask=cv2.warpAffine(pattern.mask, matrix, (SIDE, SIDE)),
    )


def compute_similarity(first: VesselPattern, second: VesselPattern, mapping: Array) -> float:
    """Warp `first` by `mapping`, and return the lower quartile of its tile correlations.

    A camera's dust and reflections recur in different eyes, but affect only some of the tiles.
    The innermost tiles must also reach the value on their own, so that a matching rim or
    background cannot outweigh the retina. The result is 0 if the patterns barely overlap.
    """
    warped = warp_pattern(first, mapping)
    overlap = warped.mask * second.mask
    first_ridges = cv2.Laplacian(blur_image(warped.detail, 2), -1) * overlap
    second_ridges = cv2.Laplacian(blur_image(second.detail, 2), -1) * overlap
    coverage = _average_tiles(overlap)
    covariance = _average_tiles(first_ridges * second_ridges)
    first_energy = _average_tiles(first_ridges * first_ridges)
    second_energy = _average_tiles(second_ridges * second_ridges)
    # A grey background is flat in both patterns, and says nothing about the eye.
    is_informative = (coverage > 0.6) & (first_energy + second_energy > 1e-4)
    correlations = (covariance / np.sqrt(first_energy * second_energy + 1e-12))[is_informative]
    smaller_area = min(first.mask.sum() * abs(np.linalg.det(mapping)), second.mask.sum())
    if len(correlations) < _INNER_TILE_COUNT or overlap.sum() < _MIN_OVERLAP * smaller_area:
        return 0.0
    inner_correlations = correlations[:_INNER_TILE_COUNT]
    return float(min(np.quantile(correlations, 0.25), np.quantile(inner_correlations, 0.25)))


def _average_tiles(image: Array) -> Array:
    """Return the mean of each tile of `image`, ordered from the centre outwards."""
    size = (_TILES_PER_SIDE, _TILES_PER_SIDE)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA).ravel()[_TILES_FROM_CENTRE]
