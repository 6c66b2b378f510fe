import argparse
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from pydantic import ValidationError
from safetensors.torch import save_file

from fundusflow.common.errors import UserError
from fundusflow.networks.catalogue import resolve_backbone
from fundusflow.networks.convert import convert_backbone
from fundusflow.networks.runtime import CpuBackbone
from fundusflow.networks.settings import Backbone, Network
from fundusflow.networks.trunk import BackboneModule, compute_blank_maps
from fundusflow.networks.weights import fetch_weights
from helpers import ROOT, run_command

IMAGE = torch.from_numpy(np.random.default_rng(0).integers(256, size=(1, 160, 160, 3), dtype="u1"))
USER_SOURCE = """
import torch

def build():
    private_layer = torch.nn.Conv2d(3, 4, 5, stride=4)
    return torch.nn.Sequential(private_layer, torch.nn.ReLU())
"""


@pytest.fixture(autouse=True)
def change_to_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load_trunk(**settings):
    backbone = Backbone(**settings)
    network = resolve_backbone(backbone)
    fetch_weights(network, backbone.weights, None, Path("stored.safetensors"))
    return BackboneModule(network, Path("stored.safetensors")).eval().requires_grad_(False)


def build_perturbed_model(architecture, **options):
    """Change every parameter from its initial value, so that an unloaded one is detected."""
    model = timm.create_model(architecture, **options).eval().requires_grad_(False)
    for values in model.parameters():
        values += 0.05 * torch.randn_like(values)
    return model


def add_prefix(prefix, tensors):
    return {prefix + key: value for key, value in tensors.items()}


def convert_to_retfound_layout(tensors):
    encoder = {key: value for key, value in tensors.items() if not key.startswith("head")}
    rest = (
        "mask_token",
        "decoder_pos_embed",
        "decoder_embed.weight",
        "decoder_blocks.0.norm1.bias",
    )
    return {
        "model": encoder | {key: torch.ones(3) for key in rest},
        "optimizer": {"state": {}, "param_groups": [{"lr": np.float64(0.1)}]},
        "epoch": 800,
        "args": argparse.Namespace(model="mae_vit_large_patch16"),
    }


LAYOUTS = {
    "plain": lambda tensors: tensors,
    "parallel": lambda tensors: {"state_dict": add_prefix("module.", tensors), "epoch": 3},
    "lightning": lambda tensors: {"state_dict": add_prefix("model.", tensors)},
    "retfound": convert_to_retfound_layout,
    "dino": lambda tensors: {
        "student": add_prefix("module.backbone.", {key: 0 * tensors[key] for key in tensors}),
        "teacher": add_prefix("backbone.", tensors) | {"dino_head.mlp.0.weight": torch.ones(2)},
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_loaded_checkpoint_reproduces_the_features_of_the_saved_network(layout):
    model = build_perturbed_model("test_vit", num_classes=5)
    torch.save(LAYOUTS[layout](model.state_dict()), "mine.pth")
    trunk = load_trunk(name="test_vit", weights="mine.pth", mean=[0.4, 0.3, 0.2], std=0.25)
    scaled = (IMAGE / 255 - torch.tensor([0.4, 0.3, 0.2])) / 0.25
    expected = model.forward_features(scaled.permute(0, 3, 1, 2))[:, 1:]
    assert torch.allclose(trunk(IMAGE)[0].flatten(2).mT, expected, atol=1e-4)


def test_mean_pooled_transformer_loads_at_another_input_size():
    model = build_perturbed_model("test_vit", global_pool="avg")
    torch.save({"model": model.state_dict()}, "tuned.pt")
    expected = model.forward_features((IMAGE / 127.5 - 1).permute(0, 3, 1, 2))[:, 1:]
    (actual,) = load_trunk(name="test_vit", weights="tuned.pt")(IMAGE)
    assert torch.allclose(actual.flatten(2).mT, expected, atol=1e-4)
    smaller = load_trunk(name="test_vit", weights="tuned.pt", size=64)
    assert smaller(IMAGE[:, :64, :64])[0].shape == (1, 64, 4, 4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda tensors: tensors.pop("blocks.2.mlp.fc1.weight"),
            r"1 missing \(blocks.2.mlp.fc1.weight\)",
        ),
        (
            lambda tensors: tensors.update({"blocks.9.x": torch.ones(1)}),
            r"1 unexpected \(blocks.9.x\)",
        ),
        (
            lambda tensors: tensors.update({"norm.bias": torch.ones(1)}),
            r"another shape \(norm.bias\)",
        ),
        (lambda tensors: tensors.update({"backbone.norm.bias": torch.ones(64)}), "unexpected"),
        (
            lambda tensors: tensors.update({"patch_embed.proj.weight": torch.ones(64, 3, 8, 8)}),
            "another shape",
        ),
    ],
)
def test_partially_matching_weights_are_rejected_before_any_job(change, message):
    change(tensors := timm.create_model("test_vit").state_dict())
    save_file(tensors, "mine.safetensors")
    with pytest.raises(UserError, match=f"mine.safetensors do not fit.*{message}"):
        resolve_backbone(Backbone(name="test_vit", weights="mine.safetensors"))


def test_torchvision_and_timm_mobilenet_weights_are_distinguished():
    save_file(torchvision.models.mobilenet_v2().state_dict(), "mine.safetensors")
    with pytest.raises(UserError, match=r"missing \(conv_stem.weight.*unexpected \(features.0"):
        resolve_backbone(Backbone(name="mobilenet_v2", weights="mine.safetensors"))


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda: torch.save(torch.nn.Linear(1, 1), "w.pth"), "holds a torch.nn.*could run code"),
        (lambda: torch.save({"ema": {"a": torch.ones(1)}}, "w.pth"), "it holds ema"),
        (lambda: Path("w.pth").write_text("<html>Sign in</html>"), "not a complete checkpoint"),
        (lambda: None, "does not exist"),
    ],
)
def test_files_that_are_not_checkpoints_are_reported(save, message):
    save()
    with pytest.raises(UserError, match=f"w.pth .*{message}"):
        resolve_backbone(Backbone(name="test_vit", weights="w.pth"))


def test_invalid_settings_are_rejected():
    for mean in ([0.5, 0.5], 127.5):
        with pytest.raises(ValidationError):
            Backbone(name="resnet50", mean=mean)
    for settings in ({"std": 0}, {"stages": 9}, {"name": "pixels", "mean": 0}, {"name": "a.py"}):
        with pytest.raises(UserError):
            resolve_backbone(Backbone(**{"name": "test_resnet", **settings}))


def find_smallest_model(family):
    names = timm.list_models(module=family, pretrained=True)
    return min(names, key=lambda name: ("tiny" not in name, "small" not in name), default=None)


@pytest.mark.parametrize(
    ("name", "message"),
    [("volo_d1_224", "cannot be converted to ONNX"), ("vit_giant_patch14_dinov2", "4.2 GiB")],
)
def test_unexportable_networks_are_rejected_before_any_job(name, message):
    with pytest.raises(UserError, match=message):
        resolve_backbone(Backbone(name=name, size=224))


@pytest.mark.slow
@pytest.mark.parametrize("name", list(filter(None, map(find_smallest_model, timm.list_modules()))))
def test_each_timm_family_converts_or_is_rejected_before_any_job(name):
    try:
        network = resolve_backbone(Backbone(name=name))
    except UserError as error:
        assert "ONNX" in str(error)  # noqa: PT017
        return
    save_file(timm.create_model(name).state_dict(), weights := Path("w.safetensors"))
    convert_backbone(network, weights, Path("n.onnx"))
    weights.unlink()
    Path("n.onnx").unlink()


@pytest.mark.parametrize("name", ["crossvit_tiny_240", "efficientvim_m1", "selecsls42b"])
def test_unusual_families_load_their_weights_and_return_all_channels(name):
    network = Network(architecture=name, size=timm.get_pretrained_cfg(name).input_size[-1])
    full_model = timm.create_model(name)
    save_file(full_model.state_dict(), "w.safetensors")
    channels = [
        maps.shape[1]
        for maps in compute_blank_maps(BackboneModule(network, Path("w.safetensors")), network)
    ]
    assert full_model.num_features in (channels[-1], sum(channels))


def test_short_names_are_resolved_and_downloaded_without_torch(tmp_path):
    script = """
import sys, pathlib, huggingface_hub
from fundusflow.networks import catalogue, settings, weights
pathlib.Path("hub.safetensors").write_text("weights")
huggingface_hub.hf_hub_download = lambda *_, **__: "hub.safetensors"
for name in ("pixels", "small_cnn", "xception", "mobilenet_v2"):
    network = catalogue.resolve_backbone(settings.Backbone(name=name))
notes = weights.fetch_weights(network, None, None, pathlib.Path("w"))
print(notes["source"], "torch" in sys.modules)
"""
    scripts = str(ROOT / "workflow" / "scripts")
    assert (
        run_command([sys.executable, "-c", script], tmp_path, PYTHONPATH=scripts) == "timm False\n"
    )


def test_users_network_is_frozen_seeded_and_converted_without_its_code():
    Path("my_net.py").write_text(USER_SOURCE)
    backbone = Backbone(name="my_net.py:build", size=160)
    network = resolve_backbone(backbone)
    assert (backbone.title, backbone.files) == ("my_net", [Path("my_net.py")])
    Path("my_net.py").write_text(USER_SOURCE.replace("4, 5", "6, 5"))
    assert resolve_backbone(backbone) != network

    fetch_weights(network, None, None, weights := Path("w.safetensors"))
    convert_backbone(network, weights, onnx := Path("n.onnx"))
    torch.manual_seed(0)
    expected = torch.nn.Conv2d(3, 4, 5, stride=4)(IMAGE.permute(0, 3, 1, 2) / 255).relu()
    (actual,) = CpuBackbone(onnx, 1, fp32=True)(IMAGE[0].numpy())
    assert actual == pytest.approx(expected.detach().numpy(), abs=1e-5)
    assert b"private_layer" not in onnx.read_bytes()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (USER_SOURCE.replace("Conv2d", "Conv"), "my_net.py, line 5: AttributeError"),
        (USER_SOURCE.replace("build", "make"), "define `build"),
        ("def build(): return 3", "must return a torch.nn.Module"),
        (USER_SOURCE.replace("(3, 4", "(1, 4"), "cannot run at size 224"),
    ],
)
def test_errors_in_a_user_network_file_are_reported(source, message):
    Path("my_net.py").write_text(source)
    with pytest.raises(UserError, match=message):
        resolve_backbone(Backbone(name="my_net.py:build"))


def test_network_that_tracing_would_change_is_rejected():
    source = """
import torch
class build(torch.nn.Conv2d):
    def __init__(self): super().__init__(3, 4, 1)
    def forward(self, x): return super().forward(x - float(x.mean()))
"""
    network = Network(architecture="my_net.build", size=16, source=source)
    fetch_weights(network, None, None, weights := Path("w.safetensors"))
    with pytest.raises(UserError, match="other features than torch"):
        convert_backbone(network, weights, Path("n.onnx"))
