"""Convert a backbone to ONNX, so that CPU jobs and `predict` do not need torch."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from textwrap import shorten
from typing import Any

import numpy as np
import torch

from fundusflow.common.errors import UserError
from fundusflow.networks.bundled import BUNDLED_BACKBONES
from fundusflow.networks.runtime import CpuBackbone
from fundusflow.networks.settings import FROM_SCRATCH, PRETRAINED_ARCHITECTURES, Network
from fundusflow.networks.trunk import BackboneModule, build_run_error, compute_blank_maps

_KNOWN_TO_CONVERT = {*BUNDLED_BACKBONES, *FROM_SCRATCH, *PRETRAINED_ARCHITECTURES}
_MAX_RELATIVE_ERROR = 0.01
_MAX_ONNX_BYTES = 2**31


def convert_backbone(network: Network, weights: Path, onnx: Path) -> None:
    """Build `network` with `weights`, and write it to `onnx`."""
    export_onnx(BackboneModule(network, weights), network, onnx)


def export_onnx(module: BackboneModule, network: Network, onnx: Path) -> None:
    """Write `module` as a graph for one image at a time. An unknown architecture is verified."""
    with _report_conversion_errors(network):
        _trace_module(module, network, onnx)
        if network.architecture not in _KNOWN_TO_CONVERT:
            _compare_with_torch(module, network, onnx)


def check_convertible(network: Network, weights: Path | None) -> None:
    """Raise UserError if the network would fail to build, load its weights, run or convert."""
    # Shapes are enough for these checks, except that the user's own code may need real tensors.
    with torch.device("meta" if network.source is None else "cpu"):
        try:
            module = BackboneModule(network, weights)
        except UserError:
            raise
        except Exception as error:
            raise build_run_error(network, error) from None
        compute_blank_maps(module, network)
    byte_count = sum(parameter.nbytes for parameter in module.parameters())
    if byte_count >= _MAX_ONNX_BYTES:
        raise UserError(
            f"{network.architecture} has {byte_count / 2**30:.1f} GiB of weights, but the ONNX file"
            " that CPU jobs and model directories need is limited to 2 GiB. Choose a smaller"
            " backbone, such as a ViT-L."
        )
    if network.architecture not in _KNOWN_TO_CONVERT:
        with _report_conversion_errors(network):
            _trace_module(BackboneModule(network), network, onnx=None)


def _trace_module(module: BackboneModule, network: Network, onnx: Path | None) -> None:
    """Export `module` to `onnx`, or discard the graph if `onnx` is None."""
    output_count = len(compute_blank_maps(module, network))
    image = torch.zeros(1, network.size, network.size, 3, dtype=torch.uint8)
    destination: Any = onnx or io.BytesIO()
    torch.onnx.export(
        module,
        (image,),
        destination,
        input_names=["image"],
        output_names=[f"map{index}" for index in range(output_count)],
        export_params=onnx is not None,
        dynamo=False,  # Tracing takes a second or two, where the newer exporter takes tens.
    )


@contextmanager
def _report_conversion_errors(network: Network) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (RuntimeError, TypeError) as error:
        cause, _, _ = str(error).partition(". Please")
        raise UserError(
            f"{network.architecture} cannot be converted to ONNX, which CPU jobs and model"
            f" directories need ({shorten(cause, 200)}). Choose another backbone."
        ) from None


@torch.no_grad()
def _compare_with_torch(module: BackboneModule, network: Network, onnx: Path) -> None:
    """A trace freezes the branches that the blank image took, and any number read from it."""
    shape = (network.size, network.size, 3)
    image = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    actual_maps = CpuBackbone(onnx, threads=1, fp32=True)(image)
    expected_maps = module(torch.from_numpy(image)[None])
    for actual, expected in zip(actual_maps, expected_maps, strict=True):
        error = (torch.from_numpy(actual) - expected).norm()
        if not error <= _MAX_RELATIVE_ERROR * expected.norm():  # NaN fails too.
            raise RuntimeError("the converted network gives other features than torch")
