"""Our own rule for whether a retina is gradable: measures of the crop, and a limit for each.

The measures are taken at one small size, so that they do not depend on the resolution. Detail is
measured in the green channel, which shows vessels and lesions best and is seldom saturated.
"""

from typing import NamedTuple

import cv2
import numpy as np

from fundusflow.common.arrays import Array
from fundusflow.images.crop import Crop, resize_image
from fundusflow.images.outline import Outline

_SIDE = 224
_RIM_FRACTION = 0.05
_FILTERED_RIM_FRACTION = 0.2
"""Graham's filter hides the outline, so only the centre of such an image is certainly retina."""
_MIN_LOCAL_DETAIL = 0.03
_MIN_RETINA_PIXELS = 256
_GRAHAM_GAIN = 4


class _Direction(NamedTuple):
    """A step between pixels, and the relative curvature of a sharp retina along it."""

    row_step: int
    column_step: int
    fine_gain: float
    coarse_gain: float


_DIRECTIONS = (
    _Direction(row_step=0, column_step=1, fine_gain=1.0, coarse_gain=1.0),
    _Direction(row_step=1, column_step=0, fine_gain=1.0, coarse_gain=1.0),
    _Direction(row_step=1, column_step=1, fine_gain=1.75, coarse_gain=1.5),
    _Direction(row_step=1, column_step=-1, fine_gain=1.75, coarse_gain=1.5),
)


class Quality(NamedTuple):
    """The quality measures of one photograph."""

    diameter: int
    """The diameter of the retina, in pixels of the original file."""
    light: float
    """The median luminance, from 0 to 255."""
    glare: float
    """The fraction of the retina that is saturated."""
    visible: float
    """The fraction of the camera's field that is not black, saturated or featureless."""
    detail: float
    """The amplitude of vessel-sized structure, in grey levels."""
    contrast: float
    """`detail` as a percentage of the median green level. Haze lowers it; exposure does not."""
    sharpness: float
    """The ratio of fine to coarse structure, in the direction where it is lowest."""
    noise: float
    """The ratio of the median grain to the amplitude of coarse structure."""


def find_quality_fault(quality: Quality) -> str | None:
    """Return the first reason why the photograph is ungradable, or None if it is gradable."""
    # Strong structure remains readable under a slight blur.
    min_sharpness = 0.24 if quality.detail < 2 else 0.195
    faults = {
        "too small": quality.diameter < 96,
        "too dark": quality.light < 34,
        "too bright": quality.light > 190 or quality.glare > 0.1,
        "much of the retina is hidden": quality.visible < 0.8,
        "blurred": quality.sharpness < min_sharpness,
        "hazy": quality.contrast < 0.85,
        "too faint": quality.detail < 0.8,
        "noisy": quality.noise > 0.7,
    }
    for reason, is_present in faults.items():
        if is_present:
            return reason
    return None


def measure_quality(crop: Crop) -> Quality:
    """Compute the quality measures of `crop`."""
    side = min(_SIDE, len(crop.retina))
    diameter = round(len(crop.retina) * crop.width / crop.whole.shape[1])
    pixels = resize_image(crop.retina, side, side)
    is_filtered = crop.looks_filtered
    inset = _FILTERED_RIM_FRACTION if is_filtered else _RIM_FRACTION
    is_retina = crop.outline.draw_mask(side, side, inset=inset) > 0
    if is_retina.sum() < _MIN_RETINA_PIXELS:
        return Quality(
            diameter, light=128, glare=0, visible=0, detail=0, contrast=0, sharpness=0, noise=0
        )
    green = pixels[..., 1].astype(np.float32)
    luminance = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    fine = cv2.GaussianBlur(green, (0, 0), 0.8)
    medium = cv2.GaussianBlur(green, (0, 0), 1.6)
    coarse = cv2.GaussianBlur(green, (0, 0), 3.2)
    vessel_amplitude = np.abs(fine - medium)
    sample_indices = np.flatnonzero(is_retina)[::3]

    def sample_quantile(image: Array, fraction: float) -> float:
        return _compute_quantile(image.ravel()[sample_indices], fraction)

    is_saturated = green > 235
    is_lit = luminance > 0.2 * sample_quantile(luminance, 0.9)
    has_detail = cv2.blur(vessel_amplitude, (side // 9, side // 9)) > _MIN_LOCAL_DETAIL
    is_visible = is_retina & is_lit & ~is_saturated & has_detail
    field_area = is_retina.sum() if is_filtered else _count_field_pixels(crop.outline, side)
    detail = sample_quantile(vessel_amplitude, 0.9)
    grain = sample_quantile(np.abs(green - fine), 0.5)
    coarse_detail = sample_quantile(np.abs(medium - coarse), 0.9)
    return Quality(
        diameter=diameter,
        light=sample_quantile(luminance, 0.5),
        glare=float(is_saturated[is_retina].mean()),
        visible=min(1.0, float(is_visible.sum() / field_area)),
        detail=detail / _GRAHAM_GAIN if is_filtered else detail,
        contrast=100 * detail / (sample_quantile(green, 0.5) + 1),
        sharpness=_measure_sharpness(fine, medium, sample_indices),
        noise=grain / (coarse_detail + 1e-6),
    )


def _compute_quantile(values: Array, fraction: float) -> float:
    rank = int(fraction * len(values))
    return float(np.partition(values, rank)[rank])


def _count_field_pixels(outline: Outline, side: int) -> int:
    """Count the pixels of the camera's field of view, including any that an eyelid covers.

    A camera cuts opposite sides equally. An eyelid cuts one side, and the outline follows it.
    """
    centre = np.array([outline.x, outline.y])
    radii = np.array([outline.radius_x, outline.radius_y])
    extent_before = centre - (outline.left, outline.top)
    extent_after = (outline.right, outline.bottom) - centre
    extent = np.minimum(np.maximum(extent_before, extent_after), radii)
    extent = np.maximum(extent, 0.72 * extent.max())
    # The field may extend beyond the crop, so it is drawn on a canvas of twice the side.
    radius_x, radius_y = radii / 2
    left, top = (0.5 - extent / 2).clip(0)
    right, bottom = 0.5 + extent / 2
    field = Outline(
        radius_x=radius_x, radius_y=radius_y, left=left, top=top, right=right, bottom=bottom
    )
    return cv2.countNonZero(field.draw_mask(2 * side, 2 * side, inset=_RIM_FRACTION / 2))


def _measure_sharpness(fine: Array, medium: Array, sample_indices: Array) -> float:
    """Measure the sharpness in the worst direction, since motion blurs only along its own."""
    fine_curvatures = []
    coarse_curvatures = []
    for direction in _DIRECTIONS:
        stride = direction.row_step * len(fine) + direction.column_step
        fine_curvature = _measure_curvature(fine, sample_indices, stride)
        coarse_curvature = _measure_curvature(medium, sample_indices, 3 * stride)
        fine_curvatures.append(fine_curvature / direction.fine_gain)
        coarse_curvatures.append(coarse_curvature / direction.coarse_gain)
    return min(fine_curvatures) / (float(np.mean(coarse_curvatures)) + 1e-6)


def _measure_curvature(image: Array, sample_indices: Array, stride: int) -> float:
    """Return the 95th percentile of the absolute second difference along a flat `stride`."""
    centre = image.take(sample_indices, mode="clip")
    after = image.take(sample_indices + stride, mode="clip")
    before = image.take(sample_indices - stride, mode="clip")
    return _compute_quantile(np.abs(after + before - 2 * centre), 0.95)
