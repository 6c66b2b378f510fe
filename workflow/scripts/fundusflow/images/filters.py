"""The preprocessing filters, which convert a stored crop to a network's input."""

from collections.abc import Callable

import cv2
import numpy as np

from fundusflow.common.arrays import Array, Pixels
from fundusflow.images.codec import encode_jpeg
from fundusflow.images.crop import resize_image
from fundusflow.images.outline import Outline

_GRAHAM_RADII_PER_SIGMA = 30
_GRAHAM_GAIN = 4
_RIM_FRACTION = 0.012
"""The fraction of the side that is dropped at the retina's edge, where the light falls off."""
_BLUR_SIDE = 128
EVEN_COLOUR = (170, 105, 70)
"""The mean RGB colour of an image after the `even` filter."""
_EVEN_CONTRAST = np.array([2.4, 3.6, 2.2])
"""The contrast of each channel after the `even` filter."""
_EVEN_RADII_PER_SIGMA = 12
_MIN_CONTRAST = 0.002


def apply_graham_filter(retina: Pixels, outline: Outline) -> Pixels:
    """Apply Graham's filter: subtract the local mean colour and add 50% grey."""
    mask = outline.draw_mask(len(retina), len(retina), inset=_RIM_FRACTION)
    local_mean = _compute_local_mean(retina, mask, _GRAHAM_RADII_PER_SIGMA)
    detail = cv2.addWeighted(retina, _GRAHAM_GAIN, local_mean, -_GRAHAM_GAIN, 128, dtype=cv2.CV_8U)
    return np.asarray(cv2.copyTo(detail, mask, np.full_like(retina, 128)), np.uint8)


def apply_even_filter(retina: Pixels, outline: Outline) -> Pixels:
    """Normalise the lighting, colour and contrast, which differ between cameras.

    Dividing by the local mean cancels exposure, white balance and shading. Scaling the remainder
    to a fixed contrast cancels gamma and haze.
    """
    mask = outline.draw_mask(len(retina), len(retina), inset=_RIM_FRACTION)
    local_mean = _compute_local_mean(retina, mask, _EVEN_RADII_PER_SIGMA)
    # The offset limits the gain in shadows, which contain mostly noise.
    offset = 0.1 * np.mean(cv2.mean(retina, mask)[:3]) + 1
    detail = cv2.copyTo((retina - local_mean) / (local_mean + np.float32(offset)), mask)
    contrast = _measure_fine_contrast(detail, mask)
    # A saturated red or an empty blue channel has no contrast to restore, so the gains of both
    # are bounded by that of green.
    green_contrast = contrast[1]
    gains = _EVEN_CONTRAST / contrast.clip(0.4 * green_contrast, 2 * green_contrast)
    normalised = cv2.transform(detail, np.column_stack([np.diag(gains), EVEN_COLOUR]))
    return np.asarray(np.rint(normalised).clip(0, 255), np.uint8)


def _measure_fine_contrast(detail: Array, mask: Pixels) -> Array:
    """Measure each channel's contrast at the scale of vessels, which glare and noise spare."""
    size = (_BLUR_SIDE, _BLUR_SIDE)
    downscaled = cv2.resize(detail, size, interpolation=cv2.INTER_AREA)
    amplitude = np.abs(downscaled - cv2.GaussianBlur(downscaled, (0, 0), 1.0))
    is_retina = cv2.resize(mask, size, interpolation=cv2.INTER_AREA) == 255
    if not is_retina.any():
        return np.full(3, _MIN_CONTRAST)
    return np.asarray(np.maximum(np.quantile(amplitude[is_retina], 0.7, axis=0), _MIN_CONTRAST))


def _compute_local_mean(retina: Pixels, mask: Pixels, radii_per_sigma: float) -> Array:
    """Blur inside `mask` only, so that the black background does not cause a bright rim."""
    side = len(retina)
    blur_side = min(side, _BLUR_SIDE)  # The blur is so wide that downscaling loses nothing.
    masked = resize_image(np.asarray(cv2.copyTo(retina, mask), np.uint8), blur_side, blur_side)
    with_alpha = np.dstack([masked, resize_image(mask, blur_side, blur_side)]).astype(np.float32)
    blurred = cv2.GaussianBlur(with_alpha, (0, 0), blur_side / 2 / radii_per_sigma)
    weight = cv2.cvtColor(np.maximum(blurred[..., 3], 1e-3), cv2.COLOR_GRAY2RGB)
    local_mean = cv2.divide(cv2.cvtColor(blurred, cv2.COLOR_RGBA2RGB), weight, scale=255)
    return cv2.resize(local_mean, (side, side), interpolation=cv2.INTER_LINEAR)


def _apply_median_filter(retina: Pixels, outline: Outline) -> Pixels:
    """Remove speckle with a 3x3 median filter."""
    return np.asarray(cv2.medianBlur(retina, 3), np.uint8)


def _apply_no_filter(pixels: Pixels, outline: Outline) -> Pixels:
    return pixels


FILTERS: dict[str, Callable[[Pixels, Outline], Pixels]] = {
    "graham": apply_graham_filter,
    "even": apply_even_filter,
    "median": _apply_median_filter,
    "crop": _apply_no_filter,
    "none": _apply_no_filter,
}
"""The filter for each value of the `preprocess` setting."""


def prepare_jpeg(
    stored: Callable[[str], Pixels], outline: Outline, is_filtered: bool, name: str, size: int
) -> bytes:
    """Create a network's input with the filter `name`, for both the workflow and `predict`.

    `stored` loads the crop when called with "retina", and the uncropped image with "whole".
    An image that `is_filtered` already is only resized.
    """
    filter_name = "none" if is_filtered else name
    source = stored("whole" if filter_name == "none" else "retina")
    return encode_jpeg(preprocess_image(source, outline, filter_name, size))


def preprocess_image(source: Pixels, outline: Outline, name: str, size: int) -> Pixels:
    """Resize `source` to `size` pixels square, and apply the filter `name`.

    `source` is the uncropped image for the filter "none", and the crop for every other filter.
    """
    return FILTERS[name](resize_image(source, size, size), outline)
