"""Augmented views of an image. Frozen backbones and the trainer share one parameter sampler."""

import cv2
import numpy as np

from fundusflow.common.arrays import Array, Pixels
from fundusflow.images.settings import Augment


def sample_augmentations(
    augment: Augment, count: int, random: np.random.Generator
) -> tuple[Array, Array]:
    """Sample `count` augmentations, and return their affine transforms and colour gains.

    A transform is a 2x3 matrix from output to input coordinates, which range from -1 to 1.
    The gains have one column for each of red, green and blue.
    """
    angle = np.radians(random.uniform(min(augment.rotation), max(augment.rotation), count))
    angle *= random.choice([-1, 1], count)
    rotation = np.stack([np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)], -1)
    flip = random.choice([-1, 1] if augment.flip else [1], (count, 1, 2))
    zoom = random.uniform(min(augment.scale), max(augment.scale), (count, 1, 1))
    shift = random.uniform(-2 * augment.shift, 2 * augment.shift, (count, 2, 1))
    transforms = np.concatenate([rotation.reshape(-1, 2, 2) * flip / zoom, shift], axis=2)
    brightness_change = random.uniform(-1, 1, (count, 1))
    colour_change = random.uniform(-0.5, 0.5, (count, 3))
    gains = 1 + augment.jitter * (brightness_change + colour_change)
    return transforms.astype(np.float32), gains.astype(np.float32)


def draw_view_transform(sha256: str, view: int, augment: Augment) -> tuple[Array, Array]:
    """Return `sample_augmentations` for a batch of one, seeded by `sha256` and `view` only."""
    random = np.random.default_rng([int(sha256[:16], 16), view])
    return sample_augmentations(augment, count=1, random=random)


def create_view(pixels: Pixels, sha256: str, view: int, augment: Augment) -> Pixels:
    """Create the augmented view number `view` of a square image. View 0 is the image itself."""
    if view == 0:
        return pixels
    (transform,), (gains,) = draw_view_transform(sha256, view, augment)
    side = len(pixels)
    linear_part = transform[:, :2]
    centre = np.full(2, (side - 1) / 2)
    translation = centre - linear_part @ centre + transform[:, 2] * side / 2
    # With a softer interpolation, a classifier could recognise augmented views by their blur.
    warped = cv2.warpAffine(
        pixels,
        np.column_stack([linear_part, translation]),
        (side, side),
        flags=cv2.INTER_LANCZOS4 | cv2.WARP_INVERSE_MAP,
        borderValue=pixels[0, 0].tolist(),
    )
    return np.asarray(cv2.transform(warped, np.diag(gains)), np.uint8)
