"""Frozen features on all the CPU's cores, against PyTorch in fp32 with channels last."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.inputs import load_full_size_photographs
from benchmarks.measure import Row, measure_best_time, measure_time_and_memory
from fundusflow.common.parallel import count_available_cores, map_in_threads
from fundusflow.images.crop import crop_photograph
from fundusflow.images.filters import preprocess_image
from fundusflow.networks.catalogue import resolve_backbone
from fundusflow.networks.convert import export_onnx
from fundusflow.networks.pooling import pool_features
from fundusflow.networks.runtime import CpuBackbone
from fundusflow.networks.settings import Backbone
from fundusflow.networks.trunk import BackboneModule
from fundusflow.networks.weights import fetch_weights

BACKBONES = (
    "mobilenet_v2",
    "efficientnet_b0",
    "resnet50",
    "densenet201",
    "inception_resnet_v2",
    "vgg16",
    "dinov2_small",
    "lesions",
)
IMAGES = 16


def generate_rows(options):
    crops = [
        crop_photograph(data, 512, 10**8)
        for data in load_full_size_photographs(options.photographs)
    ]
    square = torch.rand(2048, 2048)
    flops_per_second = 2 * 2048**3 / measure_best_time(lambda: square @ square)
    measured = []
    for name in BACKBONES:
        with tempfile.TemporaryDirectory() as directory:
            measured.append(
                measure_backbone(name, (crops * IMAGES)[:IMAGES], flops_per_second, Path(directory))
            )
        yield measured[-1]
    fundusflow_ms, baseline = np.exp(
        np.log([(row.ours, row.baseline) for row in measured]).mean(axis=0)
    )
    yield Row("Features, geometric mean", "ms", fundusflow_ms, None, "PyTorch", baseline)


def measure_backbone(name, crops, flops_per_second, directory):
    backbone = Backbone.model_validate(name)
    network = resolve_backbone(backbone)
    weights = directory / "w.safetensors"
    size, preprocessing = network.size, backbone.preprocess or "graham"
    fetch_weights(network, None, None, weights)
    export_onnx(trunk := BackboneModule(network, weights), network, directory / "n.onnx")
    trunk.eval().to(memory_format=torch.channels_last)
    converted = CpuBackbone(directory / "n.onnx", count_available_cores())
    images = np.stack(
        [preprocess_image(crop.retina, crop.outline, preprocessing, size) for crop in crops]
    )

    def run_fundusflow():
        return np.concatenate(
            list(
                map_in_threads(
                    lambda image: pool_features(converted(image), ["mean"]),
                    images,
                    count_available_cores(),
                )
            )
        )

    @torch.no_grad()
    def run_baseline():
        return torch.cat(
            [trunk(batch)[0].mean((2, 3)) for batch in torch.from_numpy(images).split(8)]
        )

    with FlopCounterMode(display=False) as counter:
        expected = run_baseline()
    cosine = torch.cosine_similarity(torch.from_numpy(run_fundusflow()), expected).min()
    seconds, peak = measure_time_and_memory(run_fundusflow, 2)
    times = (
        seconds,
        measure_best_time(run_baseline, 2),
        counter.get_total_flops() / flops_per_second,
    )
    measurement, baseline, floor = (1000 * seconds / IMAGES for seconds in times)
    return Row(
        f"Features, {name}",
        "ms",
        measurement,
        peak,
        "PyTorch",
        baseline,
        floor,
        f"{converted.precision}, cosine {cosine:.4f}",
    )
