"""Training batches: patches of photographs, each seen through a simulated camera."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from fundusflow.common.arrays import Array
from fundusflow.images.codec import decode_jpeg, encode_jpeg
from fundusflow.images.crop import resize_image
from fundusflow.images.filters import apply_even_filter, apply_graham_filter
from fundusflow.images.outline import Outline
from fundusflow.lesions import KINDS, SIZE
from fundusflow.lesions.network import centre_images
from fundusflow.lesions.train.cameras import simulate_camera
from fundusflow.lesions.train.idrid import Photograph

_PATCH_SIDE = 128
BATCH_SIZE = 16
_CACHED_VIEW_COUNT = 48
_BATCHES_PER_NEW_VIEW = 2
_LESION_PATCH_FRACTION = 0.5
_GRAHAM_FRACTION = 0.06
"""Some public datasets come as small copies, already filtered."""


class _View(NamedTuple):
    image: Array
    masks: Array
    """On the map's grid, from 0 to 255."""
    has_disc: bool
    positions: list[Array]
    """The cells of the retina, then those of each kind of outline that it has."""


class Batch(NamedTuple):
    """Patches and their masks, both as batch x channel x row x column."""

    images: Tensor
    masks: Tensor
    has_disc: Tensor
    """Whether each patch's photograph has its optic disc outlined."""


def generate_batches(
    photographs: Sequence[Photograph], random: np.random.Generator
) -> Iterator[Batch]:
    """Yield batches for ever. Simulating a view is slow, so each view serves several batches."""
    views: deque[_View] = deque(maxlen=_CACHED_VIEW_COUNT)
    while True:
        for index in random.permutation(len(photographs)):
            views.append(_simulate_view(photographs[index], random))
            if len(views) >= min(_CACHED_VIEW_COUNT, len(photographs)):
                for _ in range(_BATCHES_PER_NEW_VIEW):
                    yield _sample_batch(views, random)


def _sample_batch(views: Sequence[_View], random: np.random.Generator) -> Batch:
    images, masks, has_disc = [], [], []
    for index in random.integers(len(views), size=BATCH_SIZE):
        image, mask = _sample_patch(views[index], random)
        images.append(image)
        masks.append(mask)
        has_disc.append(views[index].has_disc)
    return Batch(
        images=torch.from_numpy(np.stack(images)).movedim(3, 1),
        masks=torch.from_numpy(np.stack(masks)).movedim(3, 1) / 255,
        has_disc=torch.tensor(has_disc),
    )


def _simulate_view(photograph: Photograph, random: np.random.Generator) -> _View:
    map_side = round(SIZE / 2 * np.exp(random.uniform(-0.2, 0.25)))
    outline = photograph.crop.outline
    if random.random() < 0.3:  # A narrower field, whose rim may cross the disc.
        x, y = np.array(outline[:2]) + random.uniform(-0.06, 0.06, 2)
        outline = Outline(x, y, 0.41, 0.41, *outline[4:])
    retina = simulate_camera(
        resize_image(photograph.crop.retina, 2 * map_side, 2 * map_side), outline, random
    )
    if random.random() < _GRAHAM_FRACTION:
        image = resize_image(
            apply_graham_filter(resize_image(retina, map_side, map_side), outline),
            2 * map_side,
            2 * map_side,
        )
    else:
        image = apply_even_filter(retina, outline)
    pixels = torch.from_numpy(decode_jpeg(encode_jpeg(image))).movedim(2, 0)[None].float()
    scaled = centre_images(pixels)[0].movedim(0, 2).numpy() * np.exp(random.uniform(-0.25, 0.25))

    inside = outline.draw_mask(map_side, map_side, inset=0.012) > 0
    masks = np.zeros((map_side, map_side, len(KINDS) + 1), np.uint8)
    if photograph.masks is not None:
        for channel, mask in enumerate(np.moveaxis(photograph.masks, 2, 0)):
            # Half a cell counts in full, or no microaneurysm would ever be certain.
            masks[..., channel] = (
                cv2.convertScaleAbs(resize_image(mask, map_side, map_side), alpha=2) * inside
            )
    regions = [inside, *np.moveaxis(masks > 127, 2, 0)]
    positions = [np.argwhere(region) for region in regions if region.any()]
    return _View(scaled.astype(np.float32), masks, photograph.masks is not None, positions)


def _sample_patch(view: _View, random: np.random.Generator) -> tuple[Array, Array]:
    positions, map_side = view.positions[0], _PATCH_SIDE // 2
    if random.random() < _LESION_PATCH_FRACTION:
        positions = view.positions[random.integers(len(view.positions))]
    centre = positions[random.integers(len(positions)), ::-1] + random.integers(-20, 21, 2) + 0.5
    # Interpolation smooths noise away, so half of the rotations are right angles, which need none.
    angle = random.uniform(0, 4) if random.random() < 0.5 else random.integers(4)
    cos, sin = np.cos(angle * np.pi / 2), np.sin(angle * np.pi / 2)
    rotation = np.array([[cos, -sin], [sin, cos]]) * (1, random.choice([-1, 1]))

    def extract_square(values: Array, square_centre: Array, side: int, interpolation: int) -> Array:
        matrix = np.column_stack([rotation, square_centre - rotation.sum(axis=1) * (side - 1) / 2])
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(values, matrix, (side, side), flags=flags)

    masks = [
        extract_square(mask, centre, map_side, cv2.INTER_LINEAR) for mask in cv2.split(view.masks)
    ]
    return extract_square(view.image, 2 * centre + 0.5, _PATCH_SIDE, cv2.INTER_CUBIC), np.dstack(
        masks
    )
