"""Where weights come from. No test here uses the network."""

import shutil
from types import SimpleNamespace

import huggingface_hub
import pytest
import timm
import torch
from huggingface_hub.errors import GatedRepoError
from safetensors.torch import load_file

from fundusflow.common.errors import UserError
from fundusflow.networks.settings import PRETRAINED_ARCHITECTURES, Network
from fundusflow.networks.weights import fetch_weights, find_weights_source


@pytest.fixture
def checkpoint(tmp_path):
    torch.save({"conv.weight": torch.ones(2)}, tmp_path / "checkpoint.pth")
    return tmp_path / "checkpoint.pth"


@pytest.fixture
def offline_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    return tmp_path / "hub"


def fetch_tensors(architecture, directory):
    path = directory / "weights.safetensors"
    fetch_weights(Network(architecture=architecture, size=64), None, None, path)
    return {name: tensor.tolist() for name, tensor in load_file(path).items()}


@pytest.mark.parametrize("architecture", sorted(PRETRAINED_ARCHITECTURES))
def test_short_name_has_the_source_that_timm_publishes(architecture):
    expected = timm.get_pretrained_cfg(architecture)
    actual = find_weights_source(architecture)
    assert (actual.repository, actual.file_name) == (expected.hf_hub_id, expected.hf_hub_filename)
    assert actual.repository or actual.url == expected.url


def test_url_is_downloaded_once_into_the_torch_hub_cache(tmp_path, monkeypatch, checkpoint):
    urls = []

    def download(url, destination, progress):
        urls.append(url)
        shutil.copyfile(checkpoint, destination)

    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setattr(torch.hub, "download_url_to_file", download)
    for _ in range(2):
        assert fetch_tensors("legacy_xception.tf_in1k", tmp_path) == {"conv.weight": [1, 1]}
    assert urls == [timm.get_pretrained_cfg("legacy_xception.tf_in1k").url]


def test_repository_outside_the_timm_organisation_is_used(tmp_path, monkeypatch, checkpoint):
    repositories = []

    def download(repository, file_name, revision):
        repositories.append(repository)
        return checkpoint

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    fetch_tensors("cspnext_s.rsb_a1_in1k", tmp_path)
    assert repositories == [timm.get_pretrained_cfg("cspnext_s.rsb_a1_in1k").hf_hub_id]
    assert not repositories[0].startswith("timm/")


def test_offline_node_finds_cached_pytorch_model_bin(tmp_path, offline_cache, checkpoint):
    repository, commit = offline_cache / "models--timm--resnet50.a1_in1k", "0" * 40
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text(commit)
    (repository / "snapshots" / commit).mkdir(parents=True)
    shutil.copyfile(checkpoint, repository / "snapshots" / commit / "pytorch_model.bin")
    assert fetch_tensors("resnet50.a1_in1k", tmp_path) == {"conv.weight": [1, 1]}


def test_offline_node_without_cached_weights_names_the_address(tmp_path, offline_cache):
    with pytest.raises(UserError, match=r"could not be downloaded.*co/timm/resnet50\.a1_in1k"):
        fetch_tensors("resnet50.a1_in1k", tmp_path)


def test_gated_repository_has_its_own_message(tmp_path, monkeypatch):
    def refuse(repository, file_name, revision):
        response = SimpleNamespace(headers={}, request=None)
        raise GatedRepoError("gated", response=response)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(UserError, match=r"are gated\. Accept their terms at .*HF_TOKEN"):
        fetch_tensors("resnet50.a1_in1k", tmp_path)
