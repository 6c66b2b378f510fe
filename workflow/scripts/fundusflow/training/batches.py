"""Load batches of prepared images, and augment them on the network's device."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from fundusflow.common.arrays import Array, Pixels
from fundusflow.common.parallel import map_in_threads
from fundusflow.images.settings import Augment
from fundusflow.images.shard_archives import ShardReader
from fundusflow.images.views import create_view, sample_augmentations
from fundusflow.networks.torch_device import pin_array, upload_array

_CACHE_BYTES = 2 * 2**30


class BatchLoader:
    """Decodes images in threads, and caches the decoded pixels up to `cache_bytes`."""

    def __init__(
        self,
        shards: Sequence[Path],
        augment: Augment,
        device: str,
        threads: int,
        cache_bytes: int = _CACHE_BYTES,
    ) -> None:
        self.device = device
        self._reader = ShardReader(shards)
        self._augment = augment
        self._threads = threads
        self._cache_bytes = cache_bytes
        self._cache: dict[str, Pixels] = {}

    def load_batches(self, rows: pd.DataFrame, batch_indices: Sequence[Array]) -> Iterator[Tensor]:
        """Yield a batch of images on the device for each array of indices into `rows`."""
        checksums = rows["sha256"].to_numpy()
        views = rows["view"].to_numpy()

        def load_batch(indices: Array) -> Tensor:
            images = [self._load_image(checksums[index], int(views[index])) for index in indices]
            return pin_array(np.stack(images), self.device)

        for images in map_in_threads(load_batch, batch_indices, self._threads):
            yield images.to(self.device, non_blocking=True)

    def _load_image(self, sha256: str, view: int) -> Pixels:
        pixels = self._cache.get(sha256)
        if pixels is None:
            pixels = self._reader.read_image(sha256)
            if len(self._cache) * pixels.nbytes < self._cache_bytes:
                self._cache[sha256] = pixels
        return create_view(pixels, sha256, view, self._augment)


def augment_batch(images: Tensor, augment: Augment, random: np.random.Generator) -> Tensor:
    """Warp and jitter the first half of a shuffled batch, and at most flip the second half.

    Resampling blurs fine detail, and a network trained only on blurred images misreads sharp ones.
    """
    if not augment.alters:
        return images
    device = str(images.device)
    warped_count = (len(images) + 1) // 2
    transforms, gains = sample_augmentations(augment, warped_count, random)
    planes = images[:warped_count].permute(0, 3, 1, 2).float()
    border_colour = planes[:, :, :1, :1]  # Black for crops, grey after Graham's filter.
    grid = functional.affine_grid(
        upload_array(transforms, device), list(planes.shape), align_corners=False
    )
    warped = functional.grid_sample(planes - border_colour, grid, "bicubic", align_corners=False)
    jittered = (warped + border_colour) * upload_array(gains, device)[:, :, None, None]
    flip_axes = [axis for axis in (1, 2) if augment.flip and random.random() < 0.5]
    flipped = images[warped_count:].flip(flip_axes).float()
    return torch.cat([jittered.clamp_(0, 255).permute(0, 2, 3, 1), flipped]).contiguous()
