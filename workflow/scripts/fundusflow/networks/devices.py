"""Select the device of a job, and keep two jobs off the same GPU.

A wrong setting or torch build raises `UserError`, and is not retried. A fault of the GPU or its
node raises `TransientError`, so that a cluster retries the job.
"""

import getpass
import os
import re
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from fundusflow.common.errors import TransientError, UserError
from fundusflow.networks import hardware
from fundusflow.networks.settings import Device

_USE_CPU_HINT = "To run without a GPU, set `device: cpu`."


@contextmanager
def acquire_device(requested: Device, gpu_allotted: bool) -> Iterator[str]:
    """Yield `cpu` or `cuda:N`. A job that should have a GPU never falls back to the CPU."""
    if requested == "cpu" or (requested == "auto" and not gpu_allotted):
        yield "cpu"
        return
    import torch

    # Older torch versions refuse deterministic matrix products without this.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    with _translate_startup_errors(gpu_allotted):
        torch.cuda.current_device()  # Initialises CUDA.
    with lock_first_free_gpu(_rank_usable_gpus()) as index:
        with _translate_startup_errors(gpu_allotted):
            torch.cuda.set_device(index)
            torch.ones(1, device="cuda").sum().item()
            free_bytes, total_bytes = torch.cuda.mem_get_info(index)
        torch.backends.cudnn.deterministic = True
        try:
            yield f"cuda:{index}"
        except torch.OutOfMemoryError:
            raise _explain_out_of_memory(free_bytes, total_bytes) from None


@contextmanager
def _translate_startup_errors(gpu_allotted: bool) -> Iterator[None]:
    import torch

    try:
        yield
    except (AssertionError, RuntimeError) as error:
        subject = "This job was allotted a GPU" if gpu_allotted else "`device: cuda` needs a GPU"
        cause = str(error).partition("\n")[0].rstrip(".")
        message = f"{subject}, but torch {torch.__version__} cannot use one: {cause}."
        problems = [hardware.explain_incompatibility(gpu) for gpu in hardware.list_gpus()]
        if problems and all(problems):
            raise UserError(f"{message} {problems[0]} {_USE_CPU_HINT}") from None
        if "too old" in cause:
            fix = hardware.format_install_instructions("cu126")
            raise UserError(f"{message} It needs driver 525 or later. {fix}") from None
        if not gpu_allotted or not torch.backends.cuda.is_built():  # type: ignore[no-untyped-call]
            raise UserError(f"{message} {_USE_CPU_HINT}") from None
        raise TransientError(
            f"{message} If this happens on every node, check `slurm.gpu_partition`. {_USE_CPU_HINT}"
        ) from None


def _explain_out_of_memory(free_bytes: int, total_bytes: int) -> Exception:
    """Blame other processes if they held over a quarter of the memory when the job started."""
    message = (
        "The GPU ran out of memory at the smallest batch size. When the job started,"
        f" {free_bytes / 2**30:.1f} of its {total_bytes / 2**30:.1f} GB were free."
    )
    if free_bytes < 0.75 * total_bytes:
        return TransientError(f"{message} Run again when other processes have released it.")
    return UserError(
        f"{message} Lower the backbone's `size`, or request a larger GPU with `slurm.gpu_model`."
    )


def _rank_usable_gpus() -> dict[int, str]:
    """Map the index of each GPU that torch has kernels for to its UUID, most free memory first."""
    import torch

    uuids = {}
    for index in range(torch.cuda.device_count()):
        if has_kernels(torch.cuda.get_device_capability(index), torch.cuda.get_arch_list()):
            uuids[index] = f"GPU-{torch.cuda.get_device_properties(index).uuid}"
    if not uuids:
        major, minor = torch.cuda.get_device_capability(0)
        fix = hardware.format_install_instructions("cu126" if major < 10 else "cu130")
        raise UserError(
            f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(0)}"
            f" (sm_{major}{minor}), only for {', '.join(torch.cuda.get_arch_list())}. {fix} Or"
            " request another GPU with `slurm.gpu_model`."
        )
    if len(uuids) == 1:
        return uuids
    # Asking torch for the free memory would create a CUDA context on every GPU.
    free_memory_mb = {gpu.uuid: gpu.free_memory_mb for gpu in hardware.list_gpus()}
    ranking = sorted(uuids, key=lambda index: -free_memory_mb.get(uuids[index], 0))
    return {index: uuids[index] for index in ranking}


def has_kernels(capability: tuple[int, int], architectures: list[str]) -> bool:
    """Return whether a torch built for `architectures` runs on a GPU of this compute capability.

    Binary kernels (`sm_`) run on later GPUs of the same major version, and PTX (`compute_`) runs
    on all later GPUs.
    """
    targets = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(architectures))
    gpu_major, _ = capability
    for kind, major, minor in targets:
        is_old_enough = (int(major), int(minor)) <= capability
        if is_old_enough and (kind == "compute" or int(major) == gpu_major):
            return True
    return not targets  # ROCm builds name their targets differently.


@contextmanager
def lock_first_free_gpu(uuids: Mapping[int, str]) -> Iterator[int]:
    """Wait for a GPU in `uuids` that none of this user's jobs holds, and yield its index."""
    if "SLURM_JOB_ID" in os.environ and len(uuids) == 1:  # SLURM has assigned it to this job.
        yield next(iter(uuids))
        return
    from filelock import FileLock, Timeout

    lock_directory = Path(tempfile.gettempdir())
    while True:
        for index, uuid in uuids.items():
            lock = FileLock(lock_directory / f"fundusflow-{getpass.getuser()}-{uuid}.lock")
            try:
                acquired_lock = lock.acquire(blocking=False)
            except Timeout:
                continue
            with acquired_lock:
                yield index
            return
        time.sleep(1)
