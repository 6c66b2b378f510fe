"""Device selection, torch builds, the self-check and batched features, without a GPU."""

import os
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fundusflow.common.errors import TransientError, UserError
from fundusflow.images.crop import resize_image
from fundusflow.images.settings import Augment
from fundusflow.images.views import create_view
from fundusflow.networks import batched, devices, hardware, torch_device
from fundusflow.networks.batched import ImageSource, extract_batched_features, load_batches
from fundusflow.networks.settings import Network
from fundusflow.networks.trunk import BackboneModule
from helpers import draw_test_eye, write_file

NETWORK = Network(architecture="small_cnn", size=48)
IMAGES = {f"{seed:x}" * 64: resize_image(draw_test_eye(seed).pixels, 48, 48) for seed in range(6)}
CUDA_13_ARCHITECTURES = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]
V100 = "0, GPU-a, Tesla V100, 7.0, 16000, 580.65.06"
needs_cuda_build_without_gpu = pytest.mark.skipif(
    torch.cuda.is_available() or not torch.backends.cuda.is_built(),
    reason="needs a CUDA build of torch on a machine without a GPU",
)


@pytest.fixture(autouse=True)
def _use_small_batches(monkeypatch):
    monkeypatch.setattr(batched, "_PIXELS_PER_BATCH", 4 * 48 * 48)


@pytest.fixture
def install_gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(hardware, "read_torch_cuda_version", lambda: (13, 0))

    def install(*lines):
        script = "".join(f"echo '{line}'\n" for line in lines)
        write_file(tmp_path / "nvidia-smi", f"#!/bin/sh\n{script}").chmod(0o755)

    return install


def test_cuda_version_is_read_without_importing_torch():
    expected = torch.version.cuda and tuple(map(int, torch.version.cuda.split(".")))
    assert hardware.read_torch_cuda_version() == expected


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("0, GPU-a, NVIDIA A100, 8.0, 40000, 580.65.06", None),
        ("0, GPU-a, NVIDIA A100, 8.0, [N/A], 535.104.05", "make setup TORCH=cu126"),
        (V100, "make setup TORCH=cu126"),
        ("0, GPU-a, NVIDIA B200, 10.0, 180000, 570.86", "Update the NVIDIA driver to 580"),
    ],
)
def test_only_supported_gpus_are_counted(install_gpus, capsys, line, advice):
    install_gpus("WARNING: infoROM is corrupted", line)
    assert hardware.count_usable_gpus() == (0 if advice else 1)
    message = capsys.readouterr().err
    assert advice in message if advice else not message


@pytest.mark.parametrize(
    ("visible", "count"), [("1", 1), ("0", 0), ("2,1", 2), ("GPU-c", 1), ("", 0), ("-1", 0)]
)
def test_hidden_gpus_are_not_counted(install_gpus, monkeypatch, visible, count):
    install_gpus(V100, "1, GPU-b, T4, 7.5, 1, 580.1", "2, GPU-c1, T4, 7.5, 1, 580.1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert hardware.count_usable_gpus() == count


def replace_cuda_devices(monkeypatch, capabilities):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: CUDA_13_ARCHITECTURES)
    monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla")
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda index: SimpleNamespace(uuid="abc"[index])
    )


def test_jobs_take_different_usable_gpus_in_order_of_free_memory(
    install_gpus, monkeypatch, tmp_path
):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    install_gpus(V100, "1, GPU-b, T4, 7.5, 900, 580.1", "2, GPU-c, L4, 8.9, 15000, 580.1")
    replace_cuda_devices(monkeypatch, [(7, 0), (7, 5), (8, 9)])
    ranking = devices._rank_usable_gpus()
    with (
        devices.lock_first_free_gpu(ranking) as first,
        devices.lock_first_free_gpu(ranking) as second,
    ):
        assert (first, second) == (2, 1)
    with devices.lock_first_free_gpu(ranking) as after_release:
        assert after_release == 2


def test_gpu_without_kernels_is_rejected_with_the_install_command(monkeypatch):
    replace_cuda_devices(monkeypatch, [(6, 0)])
    with pytest.raises(UserError, match=r"no kernels.*pip install torch==[\d.]+\+cu126 "):
        devices._rank_usable_gpus()


@needs_cuda_build_without_gpu
def test_missing_gpu_is_retried_only_if_it_was_allotted(install_gpus):
    install_gpus()
    with pytest.raises(TransientError, match=r"allotted a GPU.*device: cpu"):
        devices.acquire_device("auto", gpu_allotted=True).__enter__()
    with pytest.raises(UserError, match="`device: cuda` needs a GPU"):
        devices.acquire_device("cuda", gpu_allotted=False).__enter__()
    with devices.acquire_device("cpu", gpu_allotted=True) as device:
        assert device == "cpu"


@needs_cuda_build_without_gpu
def test_old_driver_is_not_retried_and_names_the_build(install_gpus):
    install_gpus("0, GPU-a, NVIDIA A100, 8.0, 40000, 535.104.05")
    with pytest.raises(UserError, match=r"driver 535.*TORCH=cu126"):
        devices.acquire_device("auto", gpu_allotted=True).__enter__()


@pytest.mark.parametrize(("free_gb", "error_class"), [(2, TransientError), (15, UserError)])
def test_out_of_memory_is_retried_if_other_processes_held_the_gpu(free_gb, error_class):
    assert type(devices._explain_out_of_memory(free_gb * 2**30, 16 * 2**30)) is error_class


def test_gpu_that_disagrees_with_the_cpu_is_a_transient_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla")
    trunk = BackboneModule(NETWORK)
    gains = [1, 1.001, 1, 1.05]
    images = torch.from_numpy(np.stack(list(IMAGES.values())))
    trunk.register_forward_hook(lambda _, __, maps: [maps[0] * gains.pop(0)])
    torch_device.move_and_verify(trunk, images, "cpu")
    with pytest.raises(TransientError, match=r"Tesla.*differ from the CPU's by 5\.0%"):
        torch_device.move_and_verify(trunk, images, "cpu")


@pytest.mark.parametrize(("major", "dtype"), [(7, torch.float16), (8, torch.bfloat16)])
def test_bfloat16_is_used_only_where_the_gpu_has_it(monkeypatch, major, dtype):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "_check_bf16_tensor_supported", lambda _: True)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(major=major))
    assert torch_device.select_training_dtype("cuda:0", "mixed") == dtype


def test_micro_batches_give_the_same_features_and_are_recorded():
    trunk = BackboneModule(NETWORK)
    max_images = 4

    def check_batch_size(_, inputs):
        if len(inputs[0]) > max_images:
            raise torch.OutOfMemoryError

    def extract():
        source = ImageSource(IMAGES.get, list(IMAGES), threads=1)
        return extract_batched_features(trunk, ["mean", "top"], source, "cpu", "fp32")

    trunk.register_forward_pre_hook(check_batch_size)
    expected, notes = extract()
    assert "micro_batch_size" not in notes
    max_images = 3
    actual, notes = extract()
    assert actual == pytest.approx(expected, abs=1e-6)
    assert notes["micro_batch_size"] == "2"
    max_images = 0
    with pytest.raises(torch.OutOfMemoryError):
        extract()


def test_batched_views_equal_opencvs():
    augment = Augment(rotation=(0, 180), shift=0.3, scale=(0.6, 1.3), flip=True, jitter=0.2)
    images = {checksum: pixels // 2 + 60 for checksum, pixels in IMAGES.items()}
    source = ImageSource(images.get, list(images), threads=1, view=2, augment=augment)
    actual = torch.cat(list(load_batches(source, "cpu")))[: len(images)].numpy()
    expected = [create_view(pixels, checksum, 2, augment) for checksum, pixels in images.items()]
    difference = np.abs(actual.astype(int) - np.stack(expected))
    assert difference.max() <= 3
    assert difference.mean() < 0.1
