"""Detect this machine's GPUs and CPU features without importing torch."""

import csv
import os
import re
import runpy
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib.metadata import distribution, version
from pathlib import Path

from fundusflow.common.errors import UserError

_GPU_FIELDS = "index,uuid,name,compute_cap,memory.free,driver_version"
_MIN_DRIVER_BY_CUDA_MAJOR = {12: 525, 13: 580}
_CUDA_VERSION_BY_BUILD = {"cu130": (13, 0), "cu126": (12, 6)}
"""The builds of the pinned torch that `make setup` offers, the preferred one first."""


@dataclass(frozen=True)
class Gpu:
    """An NVIDIA GPU, as `nvidia-smi` reports it."""

    index: int
    uuid: str
    name: str
    compute_capability: float
    free_memory_mb: int
    driver_version: int
    """The major version, such as 580."""


def list_gpus() -> list[Gpu]:
    """Return the GPUs that `nvidia-smi` lists, or an empty list if it is missing or fails."""
    if not shutil.which("nvidia-smi"):
        return []
    command = ["nvidia-smi", f"--query-gpu={_GPU_FIELDS}", "--format=csv,noheader,nounits"]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    gpus = []
    for fields in csv.reader(process.stdout.splitlines(), skipinitialspace=True):
        # Warnings, and the rows of GPUs that do not respond, have no compute capability.
        if len(fields) != len(_GPU_FIELDS.split(",")) or not fields[3][:1].isdigit():
            continue
        index, uuid, name, capability, free_memory, driver = fields
        gpu = Gpu(
            index=int(index),
            uuid=uuid,
            name=name,
            compute_capability=float(capability),
            free_memory_mb=int(free_memory) if free_memory.isdigit() else 0,
            driver_version=int(driver.partition(".")[0]),
        )
        gpus.append(gpu)
    return gpus


def list_visible_gpus() -> list[Gpu]:
    """Return the GPUs that `CUDA_VISIBLE_DEVICES` selects, by index or by UUID."""
    gpus = list_gpus()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return gpus
    identifiers = [identifier.strip() for identifier in visible.split(",")]
    if visible.startswith("MIG-"):  # A process can use one MIG instance, whose UUID is not listed.
        return gpus[:1]
    uuid_prefixes = tuple(name for name in identifiers if name.startswith("GPU-"))
    return [
        gpu for gpu in gpus if str(gpu.index) in identifiers or gpu.uuid.startswith(uuid_prefixes)
    ]


def count_usable_gpus() -> int:
    """Count the visible GPUs that the installed torch supports, and warn about the others."""
    count = 0
    for gpu in list_visible_gpus():
        if problem := explain_incompatibility(gpu):
            print(f"fundusflow: GPU {gpu.index} is not used. {problem}", file=sys.stderr)
        else:
            count += 1
    return count


def explain_incompatibility(gpu: Gpu) -> str | None:
    """Return why the installed torch cannot use `gpu`, with the fix, or None if it can."""
    cuda_version = read_torch_cuda_version()
    if cuda_version and _is_supported(gpu, cuda_version):
        return None
    target = "CUDA {}.{}".format(*cuda_version) if cuda_version else "CPUs only"
    return (
        f"The installed torch is built for {target}, and does not support the {gpu.name} (compute"
        f" capability {gpu.compute_capability}) with driver {gpu.driver_version}."
        f" {recommend_build(gpu)}"
    )


def recommend_build(gpu: Gpu) -> str:
    """Return the instructions that install a torch build which supports `gpu`."""
    for build, cuda_version in _CUDA_VERSION_BY_BUILD.items():
        if _is_supported(gpu, cuda_version):
            return format_install_instructions(build)
    return (
        "No build of this torch version supports that combination. Update the NVIDIA driver to"
        f" {max(_MIN_DRIVER_BY_CUDA_MAJOR.values())} or later, or use another GPU."
    )


def format_install_instructions(build: str) -> str:
    """Return the commands that replace torch with `build`, such as `cu126`."""
    # Without the local version, pip would keep the installed build.
    requirements = " ".join(
        f"{package}=={version(package).partition('+')[0]}+{build}"
        for package in ("torch", "torchvision")
    )
    return (
        f"Install the {build} build: in a checkout, delete .venv and run `make setup"
        f" TORCH={build}`; otherwise run `pip install {requirements} --index-url"
        f" https://download.pytorch.org/whl/{build}`."
    )


def read_torch_cuda_version() -> tuple[int, int] | None:
    """Return `torch.version.cuda` as (major, minor), or None for a build without CUDA."""
    version_module = distribution("torch").locate_file("torch/version.py")
    cuda_version = runpy.run_path(str(version_module))["cuda"]
    if cuda_version is None:
        return None
    major, minor = cuda_version.split(".")[:2]
    return int(major), int(minor)


def _is_supported(gpu: Gpu, cuda_version: tuple[int, int]) -> bool:
    """Apply the driver and architecture ranges of PyTorch's official builds."""
    major, _ = cuda_version
    if gpu.driver_version < _MIN_DRIVER_BY_CUDA_MAJOR.get(major, 0):
        return False
    if cuda_version >= (13, 0):
        return gpu.compute_capability >= 7.5
    if cuda_version >= (12, 8):
        return gpu.compute_capability >= 7.0
    return 5.0 <= gpu.compute_capability < 10.0


def has_bf16() -> bool:
    """Return whether the CPU has bfloat16 instructions."""
    cpu_info = Path("/proc/cpuinfo")
    return cpu_info.exists() and bool(re.search(r"\b(avx512|amx)_bf16\b", cpu_info.read_text()))


def require_bf16() -> None:
    """Raise `UserError` unless the CPU has bfloat16 instructions."""
    if not has_bf16():
        raise UserError("This processor has no bfloat16 instructions. Set `precision: fp32`.")
