"""The `features` rule: pass a shard of images through a frozen backbone, once for all folds."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from fundusflow.common.arrays import Array, Pixels
from fundusflow.common.parallel import map_in_threads
from fundusflow.images.settings import Augment
from fundusflow.images.shard_archives import ShardReader
from fundusflow.images.shards import find_earlier_shards
from fundusflow.images.views import create_view
from fundusflow.networks.devices import acquire_device
from fundusflow.networks.feature_files import TRUNK, TRUNK_WEIGHTS, read_features, write_features
from fundusflow.networks.hardware import require_bf16
from fundusflow.networks.pooling import pool_features
from fundusflow.networks.runtime import CpuBackbone, build_pixel_maps
from fundusflow.networks.settings import Device, Network, Pooling, Precision


def extract_features(
    images: Path,
    network: Network,
    weights: Path | None,
    onnx: Path | None,
    pooling: list[Pooling],
    view: int,
    augment: Augment,
    device: Device,
    precision: Precision,
    features: Path,
    threads: int,
    gpu_allotted: bool,
    reuse: bool,
) -> dict[str, object]:
    """Compute the rows that no earlier file holds. Without `onnx`, the features are the pixels."""
    shard = ShardReader([images])
    rows = read_features(find_earlier_shards(features, reuse))
    checksums = shard.list_checksums()
    new_checksums = [checksum for checksum in checksums if checksum not in rows]

    def load_image(checksum: str) -> Pixels:
        return create_view(shard.read_image(checksum), checksum, view, augment)

    notes: dict[str, str] = {}
    if new_checksums:
        with acquire_device(device, gpu_allotted) as torch_device:
            if torch_device == "cpu":
                computed, notes = extract_cpu_features(
                    onnx, pooling, load_image, new_checksums, threads, precision
                )
            else:
                from fundusflow.networks.batched import ImageSource, extract_batched_features
                from fundusflow.networks.trunk import BackboneModule

                source = ImageSource(
                    shard.read_image, new_checksums, threads, view=view, augment=augment
                )
                computed, notes = extract_batched_features(
                    BackboneModule(network, weights), pooling, source, torch_device, precision
                )
        rows.update(zip(new_checksums, computed, strict=True))
    write_features(features, checksums, np.array([rows[checksum] for checksum in checksums]))
    return {"images": len(checksums), "computed": len(new_checksums), **notes}


def embed_shard(
    images: Path,
    network: Path,
    pooling: list[Pooling],
    features: Path,
    threads: int,
    architecture: Network | None = None,
    flips: bool = False,
    device: Device = "cpu",
    gpu_allotted: bool = False,
) -> dict[str, str]:
    """Compute a trained network's features of external images, in fp32 like its test features.

    `network` is the directory that the `train` rule wrote. A GPU rebuilds the trunk from
    `architecture` and `flips`, which the CPU's ONNX file already contains.
    """
    shard = ShardReader([images])
    checksums = shard.list_checksums()
    with acquire_device(device, gpu_allotted) as torch_device:
        if torch_device == "cpu" or architecture is None:
            onnx = network / TRUNK
            rows, notes = extract_cpu_features(
                onnx, pooling, shard.read_image, checksums, threads, "fp32"
            )
        else:
            from safetensors.torch import load_file

            from fundusflow.networks.batched import ImageSource, extract_batched_features
            from fundusflow.networks.trunk import BackboneModule

            trunk = BackboneModule(architecture)
            trunk.load_state_dict(load_file(network / TRUNK_WEIGHTS))
            trunk.flips = flips
            source = ImageSource(shard.read_image, checksums, threads)
            rows, notes = extract_batched_features(trunk, pooling, source, torch_device, "fp32")
    write_features(features, checksums, rows)
    return notes


def extract_cpu_features(
    onnx: Path | None,
    poolings: Sequence[Pooling],
    load_image: Callable[[str], Pixels],
    checksums: Sequence[str],
    threads: int,
    precision: Precision,
) -> tuple[Array, dict[str, str]]:
    """Return the pooled features of each image, and notes on the device and precision."""
    if precision == "bf16":
        require_bf16()
    compute_maps = (
        CpuBackbone(onnx, threads, fp32=precision != "bf16") if onnx else build_pixel_maps
    )

    def extract_row(checksum: str) -> Array:
        return np.asarray(pool_features(compute_maps(load_image(checksum)), poolings))

    rows = list(map_in_threads(extract_row, checksums, threads, "Features"))
    return np.concatenate(rows), {"device": "cpu", "precision": precision}
