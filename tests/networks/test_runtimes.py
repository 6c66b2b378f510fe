import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import timm
import torch
from onnx import helper, numpy_helper

from fundusflow.images.crop import resize_image
from fundusflow.networks.batched import ImageSource, extract_batched_features
from fundusflow.networks.convert import convert_backbone
from fundusflow.networks.features import extract_cpu_features
from fundusflow.networks.pooling import pool_features
from fundusflow.networks.runtime import CpuBackbone
from fundusflow.networks.settings import PRETRAINED, Network
from fundusflow.networks.trunk import BackboneModule, compute_blank_maps
from helpers import ROOT, draw_test_eye, run_command, write_random_weights


def write_test_weights(directory, architecture):
    return Path(write_random_weights(directory / "w.safetensors", architecture))


@pytest.mark.parametrize(
    ("architecture", "stages"), [("test_resnet", ()), ("test_vit", ()), ("test_vit", (1, -1))]
)
def test_both_runtimes_match_timm_features(tmp_path, architecture, stages):
    network = Network(architecture=architecture, size=160, stages=stages)
    weights = write_test_weights(tmp_path, architecture)
    images = {str(n): resize_image(draw_test_eye(n).pixels, 160, 160) for n in range(3)}
    convert_backbone(network, weights, tmp_path / "n.onnx")
    converted, _ = extract_cpu_features(
        tmp_path / "n.onnx", ["mean"], images.get, list(images), 2, "fp32"
    )
    batched, _ = extract_batched_features(
        BackboneModule(network, weights),
        ["mean"],
        ImageSource(images.get, list(images), 1),
        "cpu",
        "fp32",
    )

    torch.manual_seed(0)
    model = timm.create_model(architecture).eval()
    scaled = (
        np.stack(list(images.values())) / 255 - model.pretrained_cfg["mean"]
    ) / model.pretrained_cfg["std"]
    with torch.no_grad():
        last = model.forward_features(torch.tensor(scaled, dtype=torch.float32).permute(0, 3, 1, 2))
    expected = (last[:, 1:].mean(1) if last.ndim == 3 else last.mean((2, 3))).numpy()
    assert batched[:, -expected.shape[1] :] == pytest.approx(expected, abs=1e-4)
    assert converted == pytest.approx(batched, abs=1e-4)


def test_graph_in_8_bit_integers_from_release_0_3_still_runs(tmp_path):
    """Such a graph has QuantizeLinear and DequantizeLinear nodes around each convolution."""
    kernels = np.array([[2, -3], [5, 1]], np.int8).reshape(2, 2, 1, 1)
    constants = {
        "one": np.float32(1),
        "half": np.float32(0.5),
        "unsigned_zero": np.uint8(0),
        "signed_zero": np.int8(0),
        "kernels": kernels,
    }
    nodes = [
        helper.make_node("QuantizeLinear", ["image", "one", "unsigned_zero"], ["integers"]),
        helper.make_node("DequantizeLinear", ["integers", "one", "unsigned_zero"], ["inputs"]),
        helper.make_node("DequantizeLinear", ["kernels", "half", "signed_zero"], ["weights"]),
        helper.make_node("Conv", ["inputs", "weights"], ["map0"]),
    ]
    graph = helper.make_graph(
        nodes,
        "quantised",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 2, 4, 4])],
        [helper.make_tensor_value_info("map0", onnx.TensorProto.FLOAT, [1, 2, 4, 4])],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])
    onnx.save(model, tmp_path / "n.onnx")
    image = np.arange(32, dtype=np.float32).reshape(2, 4, 4)
    (actual,) = CpuBackbone(tmp_path / "n.onnx", 1, fp32=True)(image)
    assert actual[0] == pytest.approx(np.tensordot(kernels[..., 0, 0] / 2, image, axes=1))


@pytest.mark.parametrize("name", PRETRAINED)
def test_every_short_name_builds_with_its_input_size_and_normalisation(name):
    architecture, size = PRETRAINED[name].architecture, PRETRAINED[name].size
    published = timm.get_pretrained_cfg(architecture)
    assert published.has_weights
    assert (
        name in ("dinov2_small", "dinov2_base", "efficientnet_b3")
        or published.input_size[-1] == size
    )
    with torch.device("meta"):
        network = Network(architecture=architecture, size=size)
        assert compute_blank_maps(BackboneModule(network), network)[0].shape[2] in (7, 8, 10, 16)


def test_pooling_is_the_same_for_arrays_and_tensors():
    maps = np.random.default_rng(0).normal(size=(2, 3, 15, 15))
    kinds = ["mean", "max", "min", "std", "top", "bottom", "flatten"]
    assert pool_features([maps], kinds) == pytest.approx(
        pool_features([torch.tensor(maps)], kinds, torch).numpy()
    )
    assert pool_features([maps], ["top"])[0, 0] == pytest.approx(
        np.sort(maps[0, 0].ravel())[-2:].mean()
    )


def test_cpu_runtime_sends_no_telemetry(tmp_path):
    network = Network(architecture="test_resnet", size=64)
    convert_backbone(network, write_test_weights(tmp_path, "test_resnet"), tmp_path / "n.onnx")
    script = """
import sys, numpy
events, outward = [], ("socket.", "urllib.", "os.fork", "subprocess.")
sys.addaudithook(lambda name, _: name.startswith(outward) and events.append(name))
from fundusflow.networks.runtime import CpuBackbone
CpuBackbone("n.onnx", 1)(numpy.zeros((64, 64, 3), "uint8"))
print(events, [name for name in ("torch", "openvino_telemetry") if sys.modules.get(name)])
"""
    (home := tmp_path / "home").mkdir()
    scripts = str(ROOT / "workflow" / "scripts")
    assert (
        run_command(
            [sys.executable, "-c", script], tmp_path, HOME=str(home), CI="", PYTHONPATH=scripts
        )
        == "[] []\n"
    )
    assert not list(home.iterdir())
