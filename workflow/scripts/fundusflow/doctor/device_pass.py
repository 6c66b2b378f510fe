"""A forward and backward pass through convolution, batch norm and attention on a device."""

import copy

import torch
from torch import Tensor, nn

from fundusflow.common.errors import TransientError
from fundusflow.networks.settings import Precision
from fundusflow.networks.torch_device import (
    FP32_TOLERANCE,
    compute_relative_error,
    describe_device,
    disable_tf32,
    enable_autocast,
    select_training_dtype,
)

_WIDTH = 64
_16_BIT_TOLERANCE = 0.1


def check_training_pass(device: str, precision: Precision) -> str:
    """Compare the device's gradients at `precision` with the CPU's, and describe the device."""
    dtype = select_training_dtype(device, precision)
    notes = describe_device(device, dtype)
    summary = f"{notes['device']} in {notes['precision']}"
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Conv2d(3, _WIDTH, kernel_size=4, stride=4, bias=False),
        nn.BatchNorm2d(_WIDTH),
        nn.Flatten(start_dim=2),  # An 8 x 8 map becomes one token of `_WIDTH` values per channel.
        nn.TransformerEncoderLayer(_WIDTH, 2, _WIDTH, 0.0, activation="gelu", batch_first=True),
    )
    images, targets = torch.randn(4, 3, 32, 32), torch.randn(4, _WIDTH, _WIDTH)

    def compute_gradients(device: str, dtype: torch.dtype) -> list[Tensor]:
        model = copy.deepcopy(network).to(device)
        with disable_tf32():
            with enable_autocast(device, dtype):
                outputs = model(images.to(device))
            loss = (outputs.float() * targets.to(device)).sum()
            return list(torch.autograd.grad(loss, list(model.parameters())))

    expected = compute_gradients("cpu", torch.float32)
    try:
        error = compute_relative_error(compute_gradients(device, dtype), expected)
    except RuntimeError as failure:
        cause = str(failure).partition("\n")[0]
        raise TransientError(f"a training pass failed on the {summary}: {cause}") from None
    if not error <= (FP32_TOLERANCE if dtype == torch.float32 else _16_BIT_TOLERANCE):
        raise TransientError(
            f"gradients on the {summary} differ from the CPU's by {error:.0%}. The GPU, its driver"
            " or the torch build is faulty. Try another node, or set `precision: fp32`."
        )
    return summary
