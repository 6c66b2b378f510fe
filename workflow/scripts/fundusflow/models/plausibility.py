"""Our own heuristic for whether an image is a fundus photograph."""

import cv2
import numpy as np

from fundusflow.images.crop import Crop, resize_image

_SIDE = 128


def describe_implausibility(crop: Crop) -> str | None:
    """Return why `crop` is not a fundus photograph, or None if it could be one."""
    is_retina = crop.outline.draw_mask(_SIDE, _SIDE, inset=0.06) > 0
    if is_retina.mean() < 0.25:
        return "its lit area is too narrow"
    pixels = resize_image(crop.retina, _SIDE, _SIDE).astype(np.float32)
    luminance = pixels.sum(axis=2) / 3
    high_pass = np.abs(luminance - cv2.GaussianBlur(luminance, (0, 0), 2))
    detail = high_pass[is_retina] / (luminance[is_retina].mean() + 30)
    if np.percentile(detail, 95) < 0.004:
        return "it has no detail"
    if crop.looks_filtered:  # Filtering strengthens edges and removes colour, but not the surround.
        ends = (slice(8), slice(-8, None))
        corners = [crop.whole[rows, columns] for rows in ends for columns in ends]
        min_spread = min(corner.std(axis=(0, 1)).max() for corner in corners)
        return None if min_spread < 12 else "it has no surround"
    if np.percentile(detail, 90) > 0.15:
        return "it has too many sharp edges"
    red, green, blue = pixels[is_retina].T
    if max(crop.outline.radius_x, crop.outline.radius_y) < 0.68:  # It has a round edge.
        has_retinal_colour = np.mean(red + 25 > np.maximum(green, blue)) > 0.5
    else:
        has_retinal_colour = np.mean((red > 1.15 * green) & (red > 1.3 * blue)) > 0.8
    return None if has_retinal_colour else "its colours are not a retina's"
