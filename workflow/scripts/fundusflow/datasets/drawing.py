"""Draw a fundus-like photograph whose lesions grow with the grade. It does not model disease."""

from typing import NamedTuple

import cv2
import numpy as np

from fundusflow.common.arrays import Array, Pixels

_LESIONS_PER_GRADE = (0, 2, 7, 16, 26)
_BLOOD = np.array([0.62, 0.38, 0.42])
_EXUDATE = (245, 215, 110)


class Drawing(NamedTuple):
    """A drawn photograph and its lesion mask."""

    pixels: Pixels
    lesions: Pixels
    """255 where a lesion was painted."""


def draw_eye(grade: int, eye: str, random: np.random.Generator, height: int = 336) -> Drawing:
    """Draw the `left` or `right` eye, `height` pixels high, with lesions for `grade`."""
    width = height * 4 // 3
    radius = height * random.uniform(0.45, 0.54)  # The larger ones lose their top and bottom.
    centre = np.array([width, height]) / 2 + random.uniform(-3, 3, 2)
    offset = np.array([0.5 if eye == "right" else -0.5, 0]) + random.uniform(-0.1, 0.1, 2)
    disc = centre + radius * offset
    columns, rows = (np.arange(side, dtype=np.float32) for side in (width, height))

    def compute_squared_distance(point: Array, radius_fraction: float = 1) -> Array:
        x, y = point.tolist()
        unit = radius_fraction * radius
        return np.asarray(((rows[:, None] - y) / unit) ** 2 + ((columns - x) / unit) ** 2)

    colour = random.uniform([165, 70, 25], [215, 110, 55])
    from_centre = compute_squared_distance(centre)
    shade = 1 - 0.35 * from_centre
    macula = centre - 0.2 * radius * offset
    shade -= 0.25 * np.exp(-compute_squared_distance(macula, 0.16).clip(max=50))
    shade += cv2.resize(random.normal(0, 0.012, (30, 40)).astype(np.float32), (width, height))
    glow = np.exp(-(compute_squared_distance(disc, 0.13).clip(max=7) ** 2))
    mixed = cv2.transform(cv2.merge([shade, glow]), np.column_stack([colour, [60, 110, 90]]))
    pixels = mixed.clip(0, 255).astype(np.uint8)

    blood = (colour * _BLOOD).tolist()
    for heading in np.linspace(0, 2 * np.pi, 10, endpoint=False) + random.uniform(0, 1):
        _draw_vessel(pixels, disc, heading, radius, blood, random)
    lesions = np.zeros((height, width), np.uint8)
    for number in range(round(_LESIONS_PER_GRADE[grade] * random.uniform(0.6, 1.4))):
        spot = (centre + radius * random.uniform(-0.58, 0.58, 2)).astype(int).tolist()
        size = round(radius * random.uniform(0.012, 0.018 + 0.007 * grade))
        is_exudate = grade >= 2 and number % 2
        cv2.circle(pixels, spot, size, _EXUDATE if is_exudate else blood, cv2.FILLED, cv2.LINE_AA)
        cv2.circle(lesions, spot, size, 255, cv2.FILLED)
    blurred = cv2.GaussianBlur(pixels, (0, 0), 0.8)
    is_inside = from_centre <= 1
    return Drawing(np.asarray(cv2.copyTo(blurred, is_inside.view(np.uint8)), np.uint8), lesions)


def _draw_vessel(
    pixels: Pixels,
    start: Array,
    heading: float,
    radius: float,
    colour: list[float],
    random: np.random.Generator,
) -> None:
    headings = heading + np.cumsum(random.normal(random.uniform(-0.05, 0.05), 0.17, 30))
    path = start + np.cumsum(np.column_stack([np.cos(headings), np.sin(headings)]), 0) * radius / 22
    for part, thickness in ((path[:14], radius / 70), (path[13:], radius / 150)):
        points = [part.astype(np.int32)]
        cv2.polylines(pixels, points, False, colour, max(1, round(thickness)), cv2.LINE_AA)
