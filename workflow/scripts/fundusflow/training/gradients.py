"""The forward and backward pass of a training step."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import torch
import torch.utils.deterministic
from torch import Tensor

from fundusflow.networks.torch_device import MicroBatcher, disable_tf32, enable_autocast
from fundusflow.training.model import TrainableNetwork

MIN_BATCH_SIZE = 2
"""Batch norm cannot train on a single image."""
_NONDETERMINISTIC_DEVICE_TYPES = ("cuda",)

log = logging.getLogger(__name__)


class Batch(NamedTuple):
    """Images with their classes and grades, all on the network's device."""

    images: Tensor
    truth: Tensor
    grade: Tensor


class BatchResult(NamedTuple):
    """A batch's mean loss, and the network's outputs for its images."""

    loss: Tensor
    outputs: Tensor


class GradientComputer:
    """Computes a batch's gradients, deterministically, and in micro-batches if memory runs out."""

    def __init__(
        self,
        model: TrainableNetwork,
        scaler: torch.amp.GradScaler,
        *,
        device: str,
        dtype: torch.dtype,
        batch_size: int,
    ) -> None:
        self.batcher = MicroBatcher(batch_size, min_size=MIN_BATCH_SIZE)
        self.is_deterministic = True
        self._model = model
        self._scaler = scaler
        self._device = device
        self._dtype = dtype

    def compute_gradients(self, batch: Batch) -> BatchResult:
        """Replace every parameter's gradient with that of the batch's scaled loss."""
        try:
            return self.batcher.run_with_limit(partial(self._run_pass, batch))
        except RuntimeError as error:
            if not self.is_deterministic or "use_deterministic_algorithms" not in str(error):
                raise
            log.warning("Training is not reproducible: %s", str(error).partition(", but")[0])
        self.is_deterministic = False
        return self.batcher.run_with_limit(partial(self._run_pass, batch))

    def _run_pass(self, batch: Batch, micro_batch_size: int) -> BatchResult:
        self._model.zero_grad()
        image_count = len(batch.images)
        micro_batch_count = count_even_batches(image_count, micro_batch_size)
        outputs = batch.images.new_empty(image_count, self._model.output_count, dtype=torch.float32)
        losses = []
        is_affected = torch.device(self._device).type in _NONDETERMINISTIC_DEVICE_TYPES
        with disable_tf32(), _require_determinism(is_affected and self.is_deterministic):
            for start in range(micro_batch_count):
                # Strided, since the warped images are in the first half.
                rows = slice(start, None, micro_batch_count)
                with enable_autocast(self._device, self._dtype):
                    output = self._model(batch.images[rows])
                loss = self._model.compute_loss(output, batch.truth[rows], batch.grade[rows])
                loss = loss * (len(output) / image_count)
                self._scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
                losses.append(loss.detach())
                outputs[rows] = output.detach()
        return BatchResult(loss=torch.stack(losses).sum(), outputs=outputs)


@contextmanager
def _require_determinism(is_required: bool) -> Iterator[None]:
    """Select deterministic kernels. In torch's warning mode, attention stays nondeterministic."""
    previous_mode = torch.get_deterministic_debug_mode()
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.set_deterministic_debug_mode("error" if is_required else previous_mode)
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(previous_mode)


def count_even_batches(image_count: int, max_batch_size: int) -> int:
    """Return into how many nearly equal batches to divide the images, so that none is tiny."""
    return max(1, min(math.ceil(image_count / max_batch_size), image_count // MIN_BATCH_SIZE))
