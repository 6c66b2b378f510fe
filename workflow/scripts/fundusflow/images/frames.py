"""Detect what a screenshot or an export adds to a photograph: a frame, or more photographs."""

import cv2
import numpy as np

from fundusflow.common.arrays import Array, Pixels
from fundusflow.images.decode import UnusableImageError
from fundusflow.images.outline import Outline, compute_foreground_mask

_MAX_BLACK_LEVEL = 26
_MAX_DIM_LEVEL = 80
_COLOUR_TOLERANCE = 3
"""How far compression moves the pixels of a frame from its colour."""
_SAMPLES_PER_ROW = 96
_MIN_RIM_COVERAGE = 0.38
"""Montages measured up to 0.35, and retinas that a shadow had split in two from 0.41."""
_RIM_SECTOR_COUNT = 120


def is_ordinary(small: Pixels, outline: Outline) -> bool:
    """Return whether the image is one round retina, and little else."""
    height, width = small.shape[:2]
    radii = outline.radius_x * width, outline.radius_y * height
    if not outline.is_round or max(radii) > 1.4 * min(radii):
        return False
    is_lit, is_retina = compute_foreground_mask(small) > 0, outline.draw_mask(height, width) > 0
    return bool((is_lit ^ is_retina).sum() < 0.1 * is_retina.sum())


def remove_frame(pixels: Pixels, has_grey_surround: bool) -> Pixels:
    """Keep the longest run of rows between the lines of a frame, and then that of the columns."""
    for _ in range(2):
        is_picture = np.pad(~_find_frame_rows(pixels, has_grey_surround), 1)
        runs = np.flatnonzero(np.diff(is_picture)).reshape(-1, 2)
        start, end = max(runs, key=np.ptp, default=(0, 0))
        if len(pixels) / 8 < end - start < len(pixels):
            margin = 1 + (end - start) // 200  # Compression smears the frame into the picture.
            if start > 0:
                start += margin
            if end < len(pixels):
                end -= margin
            pixels = pixels[start:end]
        pixels = pixels.swapaxes(0, 1)
    return np.ascontiguousarray(pixels)


def refuse_montage(small: Pixels, has_grey_surround: bool) -> None:
    """Raise `UnusableImageError` if the image shows several retinas."""
    lit_mask = (
        _find_texture(small)
        if has_grey_surround
        else compute_foreground_mask(_black_out_frame(small))
    )
    contours, _ = cv2.findContours(lit_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    filled_mask = cv2.drawContours(np.zeros_like(lit_mask), contours, -1, 255, cv2.FILLED)
    if _count_discs(np.pad(filled_mask, 1)) <= 1:
        return
    # The shadow of a small pupil also leaves several lit areas, but they share one circular rim.
    if _measure_rim_coverage(np.concatenate(contours)[:, 0]) < _MIN_RIM_COVERAGE:
        raise UnusableImageError("ungradable: several photographs in one image")


def _measure_rim_coverage(edge_points: Array) -> float:
    """Return the fraction of their smallest enclosing circle that `edge_points` follow."""
    centre, radius = cv2.minEnclosingCircle(edge_points)
    x, y = (edge_points - centre).T
    angles = np.arctan2(y, x)[np.hypot(x, y) > 0.96 * radius]
    counts, _ = np.histogram(angles, _RIM_SECTOR_COUNT, range=(-np.pi, np.pi))
    return float(np.mean(counts > 0))


def _find_frame_rows(pixels: Pixels, has_grey_surround: bool) -> Array:
    """Mark each row that has one colour, other than the colour around a retina."""
    sampled = pixels[:, :: max(1, pixels.shape[1] // _SAMPLES_PER_ROW)]
    planes = np.ascontiguousarray(sampled.transpose(2, 0, 1), np.int16)
    middle_indices = [(planes.shape[2] - 1) // 2, planes.shape[2] // 2]
    median = np.sort(planes)[..., middle_indices].sum(axis=2, keepdims=True, dtype=np.int16) // 2
    is_near_median = np.abs(planes - median).max(axis=0) <= _COLOUR_TOLERANCE
    # A bright frame may lie inside a black border. A dim row with black ends is a dark retina.
    is_border = (planes.max(axis=0) <= _MAX_BLACK_LEVEL) & (median.max(axis=0) > _MAX_DIM_LEVEL)
    is_uniform = (is_near_median | is_border).mean(axis=1) > 0.9
    is_grey = has_grey_surround & (np.abs(median - 128).max(axis=(0, 2)) < 12)
    red, _, blue = median[..., 0]
    is_dim_retina = (red <= _MAX_DIM_LEVEL) & (red > 1.3 * blue)
    is_lit = median.max(axis=(0, 2)) > _MAX_BLACK_LEVEL
    return np.asarray(is_uniform & is_lit & ~is_grey & ~is_dim_retina)


def _black_out_frame(small: Pixels) -> Pixels:
    is_frame_row = _find_frame_rows(small, has_grey_surround=False)
    result = small.copy()
    result[is_frame_row] = 0
    if not is_frame_row.all():
        columns = small[~is_frame_row].swapaxes(0, 1)
        result[:, _find_frame_rows(columns, has_grey_surround=False)] = 0
    return result


def _find_texture(small: Pixels) -> Array:
    gradient = cv2.morphologyEx(small[..., 1], cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return np.asarray((gradient > _COLOUR_TOLERANCE) * 255, np.uint8)


def _count_discs(mask: Array) -> int:
    """Count the large discs that lie side by side. Return 0 if they cover little of `mask`."""
    depth = cv2.distanceTransform(mask, cv2.DIST_L2, 5)
    rows, columns = np.indices(depth.shape)
    remaining_depth = depth.copy()
    min_radius = max(0.4 * depth.max(), 8)
    centres, radii = list[tuple[np.intp, ...]](), []
    while (radius := remaining_depth.max()) > min_radius:
        row, column = centre = np.unravel_index(remaining_depth.argmax(), depth.shape)
        remaining_depth[np.hypot(rows - row, columns - column) < 0.9 * (radius + depth)] = 0
        # Two discs are separate if the mask narrows on the line between their centres.
        lines = (np.linspace(centre, other, 64).astype(int) for other in centres)
        if all(depth[*line.T].min() < 0.85 * radius for line in lines):
            centres.append(centre)
            radii.append(radius)
    # Discs cover less of ovals, as in a montage that was squeezed to fill a square.
    lit_area = np.count_nonzero(mask)
    min_coverage = 0.45 if lit_area > 0.55 * mask.size else 0.65
    return len(radii) if np.pi * np.square(radii).sum() > min_coverage * lit_area else 0
