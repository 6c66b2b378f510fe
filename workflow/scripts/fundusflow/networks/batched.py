"""Frozen features in batches, for a GPU: threads decode ahead while the device computes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fundusflow.common.arrays import Array, Pixels
from fundusflow.common.parallel import map_in_threads
from fundusflow.images.settings import Augment
from fundusflow.images.views import draw_view_transform
from fundusflow.networks.batched_views import apply_views
from fundusflow.networks.pooling import pool_features
from fundusflow.networks.settings import Pooling, Precision
from fundusflow.networks.torch_device import (
    MicroBatcher,
    compute_relative_error,
    describe_device,
    disable_tf32,
    enable_autocast,
    move_and_verify,
    pin_array,
    upload_array,
)
from fundusflow.networks.trunk import BackboneModule

FLOAT16_TOLERANCE = 0.05
_PIXELS_PER_BATCH = 64 * 224 * 224
_VERIFICATION_IMAGE_COUNT = 2


@dataclass(frozen=True)
class ImageSource:
    """The images to compute features of, and how to read them."""

    load_image: Callable[[str], Pixels]
    """Returns the unaltered image that has a checksum. It is called from several threads."""
    checksums: Sequence[str]
    threads: int
    view: int = 0
    augment: Augment = field(default_factory=Augment)


def extract_batched_features(
    trunk: BackboneModule,
    poolings: Sequence[Pooling],
    source: ImageSource,
    device: str,
    precision: Precision,
) -> tuple[Array, dict[str, str]]:
    """Move `trunk` to `device`, and return a feature row per image with notes for the job record.

    Unless `precision` is `fp32`, a GPU computes in float16, which has three more bits than
    bfloat16. A network that is inaccurate in float16, or overflows it, runs in fp32.
    """
    checksums = source.checksums[:_VERIFICATION_IMAGE_COUNT]
    sample = torch.from_numpy(np.stack([source.load_image(checksum) for checksum in checksums]))
    # torch 2.13's annotations lack this overload.
    trunk.eval().to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]
    if device != "cpu":
        expected = move_and_verify(trunk, sample, device)
        with torch.no_grad(), enable_autocast(device, torch.float16):
            error = compute_relative_error(trunk(sample.to(device)), expected)
        if precision != "fp32" and error <= FLOAT16_TOLERANCE:
            features, notes = compute_features(trunk, poolings, source, device, torch.float16)
            if np.isfinite(features).all():
                return features, notes
    return compute_features(trunk, poolings, source, device, torch.float32)


@torch.no_grad()
def compute_features(
    trunk: BackboneModule,
    poolings: Sequence[Pooling],
    source: ImageSource,
    device: str,
    dtype: torch.dtype,
) -> tuple[Array, dict[str, str]]:
    """Return the features in `dtype` from a `trunk` that is on `device`, with notes."""
    side = len(source.load_image(source.checksums[0]))
    batcher = MicroBatcher(select_batch_size(side))

    def pool_maps(images: Tensor) -> Tensor:
        with disable_tf32(), enable_autocast(device, dtype):
            maps = trunk(images)
        rows: Tensor = pool_features([values.float() for values in maps], poolings, torch)
        return rows

    batches = [batcher.map_batch(pool_maps, images) for images in load_batches(source, device)]
    features = torch.cat(batches)[: len(source.checksums)].cpu().numpy()
    notes = describe_device(device, dtype)
    if batcher.is_splitting:
        notes["micro_batch_size"] = str(batcher.size)
    return features, notes


def select_batch_size(side: int) -> int:
    """Return the largest power of two whose images of `side` pixels fit `_PIXELS_PER_BATCH`."""
    max_image_count = max(1, _PIXELS_PER_BATCH // side**2)
    return 1 << (max_image_count.bit_length() - 1)


def load_batches(source: ImageSource, device: str) -> Iterator[Tensor]:
    """Yield the source's view of its images on `device`, in batches of equal size.

    The last batch is padded, since another shape would select kernels that round differently.
    """
    image_shape = source.load_image(source.checksums[0]).shape
    batch_size = select_batch_size(image_shape[0])
    starts = range(0, len(source.checksums), batch_size)
    groups = [source.checksums[start : start + batch_size] for start in starts]
    decode = partial(_decode_batch, source, (batch_size, *image_shape), device)
    decoded = map_in_threads(decode, groups, source.threads, "Features")
    for checksums, pinned_images in zip(groups, decoded, strict=True):
        images = pinned_images.to(device, non_blocking=True)
        if source.view:
            transforms = np.zeros((batch_size, 2, 3), np.float32)
            gains = np.zeros((batch_size, 3), np.float32)
            for index, checksum in enumerate(checksums):
                (transforms[index],), (gains[index],) = draw_view_transform(
                    checksum, source.view, source.augment
                )
            images = apply_views(
                images, upload_array(transforms, device), upload_array(gains, device)
            )
        yield images


def _decode_batch(
    source: ImageSource, batch_shape: tuple[int, ...], device: str, checksums: Sequence[str]
) -> Tensor:
    images = np.zeros(batch_shape, np.uint8)
    for index, checksum in enumerate(checksums):
        images[index] = source.load_image(checksum)
    return pin_array(images, device)
