"""Precision, transfers, memory limits and a self-check for networks that run in torch."""

import logging
import platform
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TypeVar

import torch
from torch import Tensor, nn

from fundusflow.common.arrays import Array
from fundusflow.common.errors import TransientError
from fundusflow.networks.hardware import require_bf16
from fundusflow.networks.settings import Precision

Result = TypeVar("Result")
FP32_TOLERANCE = 0.01
"""The largest relative difference between a GPU's and the CPU's fp32 feature maps."""

log = logging.getLogger(__name__)


def select_training_dtype(device: str, precision: Precision) -> torch.dtype:
    """Return the autocast type for training: bfloat16, or float16 on a GPU that lacks it."""
    if precision == "fp32":
        return torch.float32
    if device == "cpu":
        require_bf16()
        return torch.bfloat16
    has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if has_bfloat16 else torch.float16


def enable_autocast(device: str, dtype: torch.dtype) -> torch.autocast:
    """Return a context that computes in `dtype`, and does nothing for float32."""
    return torch.autocast(torch.device(device).type, dtype, enabled=dtype != torch.float32)


def disable_tf32() -> AbstractContextManager[None]:
    """Return a context in which cuDNN is deterministic and does not round fp32 to 10 bits."""
    return torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)


def pin_array(array: Array, device: str) -> Tensor:
    """Return `array` as a tensor that can be copied to `device` without blocking."""
    tensor = torch.from_numpy(array)
    return tensor if device == "cpu" else tensor.pin_memory()


def upload_array(array: Array, device: str) -> Tensor:
    """Copy `array` to `device` without waiting for the work that is queued there."""
    return pin_array(array, device).to(device, non_blocking=True)


def describe_device(device: str, dtype: torch.dtype) -> dict[str, str]:
    """Return the device name and precision for a job's record."""
    name = "cpu" if device == "cpu" else torch.cuda.get_device_name(device)
    return {"device": name, "precision": str(dtype).removeprefix("torch.")}


@torch.no_grad()
def move_and_verify(trunk: nn.Module, images: Tensor, device: str) -> list[Tensor]:
    """Move `trunk` from the CPU to `device`, and return its CPU feature maps of `images`.

    Raise `TransientError` if the device's fp32 maps differ by more than `FP32_TOLERANCE`.
    """
    expected: list[Tensor] = trunk.eval()(images)
    trunk.to(device)
    with disable_tf32():
        error = compute_relative_error(trunk(images.to(device)), expected)
    if not error <= FP32_TOLERANCE:
        raise TransientError(
            f"On the {torch.cuda.get_device_name(device)} of {platform.node()}, the features of"
            f" {len(images)} images differ from the CPU's by {error:.1%}. The GPU, its driver or"
            f" torch {torch.__version__} is faulty. Try another node or torch build, or set"
            " `device: cpu`."
        )
    return expected


def compute_relative_error(actual: Sequence[Tensor], expected: Sequence[Tensor]) -> float:
    """Return the norm of the difference over the norm of `expected`, across all tensors."""
    actual_values, expected_values = _concatenate_on_cpu(actual), _concatenate_on_cpu(expected)
    return float((actual_values - expected_values).norm() / expected_values.norm().clamp(min=1e-12))


def _concatenate_on_cpu(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.detach().float().cpu().flatten() for tensor in tensors])


class MicroBatcher:
    """Limits the images per pass through a network, and halves the limit when memory runs out."""

    def __init__(self, batch_size: int, min_size: int = 1) -> None:
        self.size = batch_size
        self._batch_size = batch_size
        self._min_size = min_size

    @property
    def is_splitting(self) -> bool:
        """Whether batches are split into micro-batches."""
        return self.size < self._batch_size

    def run_with_limit(self, function: Callable[[int], Result]) -> Result:
        """Call `function` with the limit, and again with half of it while memory runs out."""
        while True:
            try:
                return function(self.size)
            except torch.OutOfMemoryError:
                if self.size <= self._min_size:
                    raise
            # The traceback holds the failed attempt's tensors until the `except` block ends.
            torch.cuda.empty_cache()
            self.size = max(self._min_size, self.size // 2)
            log.info("Out of GPU memory: continuing with micro-batches of %d images", self.size)

    def map_batch(self, function: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        """Apply `function` to each micro-batch of `images`, and concatenate the results."""

        def map_micro_batches(size: int) -> Tensor:
            return torch.cat([function(micro_batch) for micro_batch in torch.split(images, size)])

        return self.run_with_limit(map_micro_batches)
