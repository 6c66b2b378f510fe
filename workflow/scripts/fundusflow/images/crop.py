"""Crop a photograph to its retina. Every later size and filter starts from this crop."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from fundusflow.common.arrays import Array, Pixels
from fundusflow.images import frames
from fundusflow.images.decode import decode_photograph
from fundusflow.images.outline import (
    Outline,
    create_thumbnail,
    find_outline,
    is_graham_filtered,
    is_grey,
)


@dataclass(frozen=True)
class Crop:
    """A cropped photograph, with the width and height of its original file."""

    retina: Pixels
    """A square around the retina, with a black background."""
    outline: Outline
    """The position of the retina in that square."""
    whole: Pixels
    """The uncropped photograph without any frame, at the same scale."""
    width: int
    height: int
    is_filtered: bool
    """Whether Graham's filter had already been applied to the file."""

    @cached_property
    def looks_filtered(self) -> bool:
        """`is_filtered`, or filtered with a wide blur, which is cropped like any photograph."""
        return self.is_filtered or is_grey(resize_image(self.retina, 128, 128))


class _LocatedRetina(NamedTuple):
    pixels: Pixels
    """The photograph without any frame."""
    outline: Outline
    is_filtered: bool


def crop_photograph(data: bytes, size: int, max_pixels: int) -> Crop:
    """Decode `data` and crop it to a square of `size` pixels, or less: nothing is enlarged."""
    photograph = decode_photograph(data, size, max_pixels)
    located = _find_retina(photograph.pixels)

    # Each pair is (x, y), as fractions of the photograph's width and height.
    source = located.outline
    centre = np.array([source.x, source.y])
    radii = np.array([source.radius_x, source.radius_y])
    top_left = np.maximum(centre - radii, (source.left, source.top))
    bottom_right = np.minimum(centre + radii, (source.right, source.bottom))
    full_size = _get_size(located.pixels)
    diameter = ((bottom_right - top_left) * full_size).max()
    side = min(size, round(diameter))
    width, height = np.maximum(np.rint(full_size * side / diameter), 1)
    whole = resize_image(located.pixels, width, height)

    whole_size = _get_size(whole)
    corner = np.rint((top_left + bottom_right) / 2 * whole_size - side / 2)
    square = _cut_square(whole, left=int(corner[0]), top=int(corner[1]), side=side)

    def convert_to_square(point: Array) -> Array:
        return np.asarray((point * whole_size - corner) / side)

    coordinates = [
        convert_to_square(centre),
        radii * whole_size / side,
        convert_to_square(top_left).clip(0, 1),
        convert_to_square(bottom_right).clip(0, 1),
    ]
    outline = Outline(*np.concatenate(coordinates).round(4).tolist())
    return Crop(
        retina=np.asarray(cv2.copyTo(square, outline.draw_mask(side, side)), np.uint8),
        outline=outline,
        whole=whole,
        width=photograph.width,
        height=photograph.height,
        is_filtered=located.is_filtered,
    )


def _find_retina(pixels: Pixels) -> _LocatedRetina:
    """Remove any frame and fit the outline. Raise `UnusableImageError` for a montage."""
    thumbnail = create_thumbnail(pixels)
    is_filtered = is_graham_filtered(thumbnail)
    outline = Outline() if is_filtered else find_outline(thumbnail)
    if is_filtered or not frames.is_ordinary(thumbnail, outline):
        has_grey_surround = is_filtered or is_grey(thumbnail)
        frames.refuse_montage(thumbnail, has_grey_surround)
        unframed = frames.remove_frame(pixels, has_grey_surround)
        if unframed.shape != pixels.shape:
            return _find_retina(unframed)
    return _LocatedRetina(pixels, outline, is_filtered)


def resize_image(pixels: Pixels, width: float, height: float) -> Pixels:
    """Resize without aliasing: halve by area averaging while possible, then interpolate."""
    resized: cv2.typing.MatLike = pixels
    while resized.shape[1] >= 2 * width and resized.shape[0] >= 2 * height:
        resized = cv2.resize(resized, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    size = int(width), int(height)
    return np.asarray(cv2.resize(resized, size, interpolation=cv2.INTER_LINEAR), np.uint8)


def _get_size(pixels: Pixels) -> Array:
    height, width = pixels.shape[:2]
    return np.array([width, height])


def _cut_square(pixels: Pixels, left: int, top: int, side: int) -> Pixels:
    """Return a square region of `pixels`, padded with black where it extends beyond them."""
    overlap = pixels[max(top, 0) : top + side, max(left, 0) : left + side]
    height, width = overlap.shape[:2]
    top_padding = max(-top, 0)
    left_padding = max(-left, 0)
    square = np.zeros((side, side, 3), np.uint8)
    square[top_padding : top_padding + height, left_padding : left_padding + width] = overlap
    return square
