"""Find the retina's outline: an axis-aligned ellipse, clipped by the camera's field stop."""

from typing import NamedTuple

import cv2
import numpy as np

from fundusflow.common.arrays import Array, Pixels
from fundusflow.images.decode import UnusableImageError

_SEARCH_SIDE = 256
_CORNER_SIDE = 10
_OPENING_KERNEL = cv2.getStructuringElement(cv2.MORPH_RECT, (5, 5))
_RANSAC_SAMPLES = np.random.default_rng(0).random((48, 4))
"""For each trial of the ellipse fit, four positions along the contour."""


class Outline(NamedTuple):
    """An ellipse and the box that clips it, as fractions of an image's width and height."""

    x: float = 0.5
    y: float = 0.5
    radius_x: float = 0.5
    radius_y: float = 0.5
    left: float = 0.0
    top: float = 0.0
    right: float = 1.0
    bottom: float = 1.0

    @property
    def is_round(self) -> bool:
        """Whether a round edge was found. Otherwise the ellipse encloses the whole box."""
        box_width = self.right - self.left
        box_height = self.bottom - self.top
        return bool(np.hypot(box_width / self.radius_x, box_height / self.radius_y) > 2.02)

    def draw_mask(self, height: int, width: int, inset: float = 0.0) -> Pixels:
        """Return a mask that is 255 on the retina, shrunk by the fraction `inset` of each side."""
        mask = np.zeros((height, width), np.uint8)
        centre = (self.x * width - 0.5, self.y * height - 0.5)
        radius_x = max(self.radius_x - inset, 0) * width
        radius_y = max(self.radius_y - inset, 0) * height
        cv2.ellipse(mask, (centre, (2 * radius_x, 2 * radius_y), 0), 255, cv2.FILLED)
        mask[: round((self.top + inset) * height)] = 0
        mask[round((self.bottom - inset) * height) :] = 0
        mask[:, : round((self.left + inset) * width)] = 0
        mask[:, round((self.right - inset) * width) :] = 0
        return mask


def create_thumbnail(pixels: Pixels) -> Pixels:
    """Downscale a photograph to the size at which its outline is searched for."""
    height, width = pixels.shape[:2]
    scale = min(1.0, _SEARCH_SIDE / max(height, width))
    size = [max(1, round(side * scale)) for side in (width, height)]
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR), np.uint8)


def is_graham_filtered(small: Pixels) -> bool:
    """Return whether the image has detail on a flat mid-grey, as after Graham's filter."""
    return bool(_measure_distance_from_grey(small) < 9 and _crop_centre(small)[::2, ::2].std() > 2)


def is_grey(pixels: Pixels) -> bool:
    """Return whether the centre is roughly mid-grey, as after Graham's filter with any blur."""
    return _measure_distance_from_grey(pixels) < 26


def _measure_distance_from_grey(pixels: Pixels) -> float:
    patches = cv2.resize(_crop_centre(pixels), (4, 4), interpolation=cv2.INTER_AREA).astype(
        np.int16
    )
    return float(np.percentile(np.abs(patches - 128), 85))


def find_outline(small: Pixels) -> Outline:
    """Fit the retina's outline in a `create_thumbnail`."""
    height, width = small.shape[:2]
    if min(height, width) < 2 * _CORNER_SIDE:
        raise UnusableImageError("no retina: the image is too small or too narrow")
    contours, _ = cv2.findContours(
        compute_foreground_mask(small), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
    )
    largest = max(contours, key=cv2.contourArea, default=None)
    if largest is None or cv2.contourArea(largest) < 0.03 * height * width:
        raise UnusableImageError("no retina: the image is black or blank")
    left, top, box_width, box_height = cv2.boundingRect(largest)
    right, bottom = left + box_width, top + box_height
    points = largest[:, 0] + 0.5
    # Points on the bounding box belong to the frame or to a straight cut, not to the arc.
    is_on_arc = ((points > (left + 1, top + 1)) & (points < (right - 1, bottom - 1))).all(axis=1)
    ellipse = _fit_ellipse(points[is_on_arc], side=max(width, height))
    box = np.array([left, top, right, bottom], float)
    if ellipse is None or not _contains_points(ellipse, points):
        # No round edge, as in a close-up: keep everything that is lit.
        radius = np.hypot(box_width, box_height) / 2
        ellipse = np.array([left + box_width / 2, top + box_height / 2, radius, radius])
    elif not _has_straight_edge(points, box):
        box = np.array([0, 0, width, height], float)  # A dark side is still retina.
    return Outline(*(np.concatenate([ellipse, box]) / np.tile((width, height), 4)).tolist())


def _crop_centre(image: Array) -> Array:
    height, width = image.shape[:2]
    return image[height // 4 : height - height // 4, width // 4 : width - width // 4]


def compute_foreground_mask(small: Pixels) -> Array:
    """Return a mask that is 255 where the image differs from the colour of its corners."""
    ends = (slice(_CORNER_SIDE), slice(-_CORNER_SIDE, None))
    corners = np.concatenate([small[rows, columns] for rows in ends for columns in ends])
    background = np.median(corners.reshape(-1, 3), axis=0)
    if np.ptp(background) > 24:  # Coloured corners are retina: the photograph has no surround.
        background = np.zeros(3)
    red, green, blue = cv2.split(cv2.absdiff(small, np.array([*background, 0.0])))
    contrast = cv2.blur(cv2.max(cv2.max(red, green), blue), (3, 3))
    threshold = np.clip(0.2 * cv2.mean(_crop_centre(contrast))[0], 3, 32)
    _, mask = cv2.threshold(contrast, threshold, 255, cv2.THRESH_BINARY)
    return cv2.morphologyEx(mask, cv2.MORPH_OPEN, _OPENING_KERNEL)  # Removes burnt-in text.


def _fit_ellipse(points: Array, side: int) -> Array | None:
    """Fit x^2 + a y^2 + b x + c y + d = 0 by RANSAC, which ignores notches and shadows.

    Returns the centre's x and y and the two radii, in pixels, or None if no ellipse fits.
    """
    if len(points) < side // 4:
        return None
    x, y = (points[:: max(1, len(points) // 128)] / side).T
    terms = np.column_stack([y * y, x, y, np.ones_like(x)])
    targets = -x * x
    sample_indices = (_RANSAC_SAMPLES * len(x)).astype(int)
    sample_terms = terms[sample_indices] + 1e-9 * np.eye(4)  # A sample can repeat a point.
    trials = np.linalg.solve(sample_terms, targets[sample_indices][..., None])[..., 0]
    errors = np.abs(trials @ terms.T - targets)
    squared_aspect_ratios = trials[:, :1]
    is_plausible = (squared_aspect_ratios > 0.25) & (squared_aspect_ratios < 4)
    inliers_by_trial = (errors < 1.0 / side) & is_plausible
    is_inlier = inliers_by_trial[inliers_by_trial.sum(axis=1).argmax()]
    if is_inlier.mean() < 0.3:
        return None
    a, b, c, d = np.linalg.lstsq(terms[is_inlier], targets[is_inlier])[0]
    squared_radius = b * b / 4 + c * c / (4 * a) - d
    if a <= 0 or squared_radius <= 0:
        return None
    radii = np.sqrt([squared_radius, squared_radius / a])
    # The blur spreads the edge outwards by about the half pixel that a contour lies within it.
    return np.asarray(np.array([-b / 2, -c / (2 * a), *radii]) * side)


def _contains_points(ellipse: Array, points: Array) -> bool:
    """Return whether at least nine tenths of `points` are inside `ellipse` or on its edge."""
    centre, radii = np.split(ellipse, 2)
    distances = np.hypot(*((points - centre) / radii).T)
    return bool(np.mean(distances < 1.03) > 0.9)


def _has_straight_edge(points: Array, box: Array) -> bool:
    """Return whether the contour `points` follows one side of `box` for a long distance."""
    is_on_side = np.abs(np.tile(points, 2) - box) < 1
    top_left, bottom_right = np.split(box, 2)
    return bool(is_on_side.sum(axis=0).max() > 0.25 * (bottom_right - top_left).max())
