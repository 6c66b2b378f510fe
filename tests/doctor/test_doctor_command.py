import os
import re

import huggingface_hub
import pytest
import torch
import yaml

from fundusflow.cli.main import main
from fundusflow.common.errors import TransientError
from fundusflow.doctor import device_pass, machine
from fundusflow.networks import hardware
from helpers import write_clinic_dataset, write_file

BASE = {
    "datasets": {"d": {"format": "table", "path": "data"}},
    "studies": {"s": {"backbones": ["pixels"], "classifiers": ["knn"]}},
    "device": "cpu",
}


@pytest.fixture
def doctor(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_clinic_dataset(tmp_path / "data", 2)

    def run_doctor(edit, *arguments):
        write_file(tmp_path / "config.yaml", yaml.safe_dump(BASE | edit))
        status = main(["doctor", *arguments])
        output = capsys.readouterr().out
        assert status == ("FAILED" in output)
        return output

    return run_doctor


def test_valid_setup_passes_and_leaves_no_files(doctor, tmp_path):
    output = doctor({}, "--local")
    assert [line.split()[0] for line in output.splitlines()] == ["ok"] * 5
    assert "dataset d: 4 images" in output
    assert sorted(os.listdir(tmp_path)) == ["config.yaml", "data"]


@pytest.mark.parametrize(
    ("edit", "line"),
    [
        ({"devise": "cpu"}, "config.yaml: .*Did you mean 'device'"),
        ({"datasets": {"d": {"format": "aptos", "path": "data"}}}, "dataset d: .*no train.csv"),
        ({"studies": {"s": {"backbones": ["w.pth"]}}}, "studies: .*w.pth does not exist"),
        ({"studies": {"s": {"backbones": ["vgg19"]}}}, "weights of vgg19.*fundusflow run download"),
    ],
)
def test_each_failure_names_its_fix(doctor, monkeypatch, edit, line):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", "empty")
    assert re.search(f"^FAILED +{line}", doctor(edit, "--local"), re.MULTILINE)


def test_broken_installation_is_reported(doctor, monkeypatch):
    monkeypatch.setitem(machine.sys.modules, "timm", None)
    assert re.search("FAILED +install: timm cannot .*make setup", doctor({}, "--local"))


@pytest.mark.parametrize(
    ("sbatch", "line"),
    [
        ("echo 'sbatch: error: Invalid account' >&2; exit 1", "Set `slurm.account`"),
        ("echo 'sbatch: error: invalid partition: gpus' >&2; exit 1", "Set `slurm.cpu_partition`"),
        ("", "Work in a directory that the nodes share"),
        ("mv data away; sh; mv away data", "cannot read .*data. Put the data on a file system"),
    ],
)
def test_node_failure_is_reported_with_its_cause(doctor, tmp_path, monkeypatch, sbatch, line):
    for name, text in {"sbatch": sbatch, "squeue": "", "scancel": ""}.items():
        write_file(tmp_path / "bin" / name, f"#!/bin/sh\n{text}\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    assert re.search(f"FAILED +a CPU job: .*{line}", doctor({}, "--wait", "0"))


def test_gpu_with_an_old_driver_names_the_torch_build(doctor, monkeypatch):
    gpu = hardware.Gpu(0, "GPU-a", "A100", 8.0, free_memory_mb=40_000, driver_version=535)
    monkeypatch.setattr(hardware, "list_visible_gpus", lambda: [gpu])
    monkeypatch.setattr(hardware, "read_torch_cuda_version", lambda: (13, 0))
    output = doctor({"device": "auto"}, "--local")
    assert re.search("FAILED +this machine: .*driver 535.*make setup TORCH=cu126", output)


def test_training_pass_accepts_16_bit_rounding_and_rejects_wrong_gradients(monkeypatch):
    monkeypatch.setattr(device_pass, "select_training_dtype", lambda *_: torch.bfloat16)
    assert device_pass.check_training_pass("cpu", "mixed") == "cpu in bfloat16"
    gradient_scales = iter([1, 1.5])
    compute_gradients = torch.autograd.grad
    monkeypatch.setattr(
        torch.autograd,
        "grad",
        lambda loss, inputs: compute_gradients(loss * next(gradient_scales), inputs),
    )
    with pytest.raises(TransientError, match="differ from the CPU's by 50%"):
        device_pass.check_training_pass("cpu", "mixed")
