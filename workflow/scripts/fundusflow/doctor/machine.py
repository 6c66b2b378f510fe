"""Checks of one machine.

On a compute node, they run as `python -m fundusflow.doctor.machine REQUEST_FILE RESPONSE_FILE`.
"""

import os
import platform
import sys
from importlib import import_module
from pathlib import Path

from pydantic import BaseModel

from fundusflow import __version__
from fundusflow.common.errors import TransientError, UserError
from fundusflow.common.files import read_json, write_json
from fundusflow.common.memory import get_available_memory_mb
from fundusflow.common.parallel import count_available_cores
from fundusflow.jobs.libraries import get_version
from fundusflow.networks import hardware
from fundusflow.networks.devices import acquire_device
from fundusflow.networks.settings import Device


class NodeRequest(BaseModel):
    """What a compute node is asked to check."""

    paths: list[str]
    has_gpu: bool
    precision: str


class NodeResponse(BaseModel):
    """A compute node's summary, or the first error that it found."""

    is_ok: bool
    message: str


def check_installation() -> str:
    """Import every module that jobs run, and return the main versions."""
    from fundusflow.planning.plan import load_job_types

    steps = [job_type.step.partition(":")[0] for job_type in load_job_types().values()]
    step_modules = [f"fundusflow.{step}" for step in steps]
    for module in ("snakemake", "fundusflow.networks.runtime", "timm", *step_modules):
        try:
            import_module(module)
        except Exception as error:  # A broken library can raise anything.
            raise UserError(
                f"{module} cannot be imported: {error}. Install again, with `make setup` in a"
                " checkout or else with pip."
            ) from None
    versions = (f"{name} {get_version(name)}" for name in ("snakemake", "torch", "openvino"))
    return f"fundusflow {__version__}, Python {platform.python_version()}, {', '.join(versions)}"


def check_device(requested: Device, precision: str, has_gpu: bool) -> str:
    """Check that networks can run at the config's `precision`, and name the device."""
    with acquire_device(requested, has_gpu) as device:
        if device != "cpu":
            from fundusflow.doctor.device_pass import check_training_pass

            return check_training_pass(device, "fp32" if precision == "fp32" else "mixed")
    if precision == "bf16":
        hardware.require_bf16()
    return "CPU"


def check_local_machine(requested: Device, precision: str) -> str:
    """Describe this machine and its device. Having only unusable GPUs is an error under `auto`."""
    problems = [hardware.explain_incompatibility(gpu) for gpu in hardware.list_visible_gpus()]
    has_usable_gpu = None in problems
    if requested == "auto" and problems and not has_usable_gpu:
        raise UserError(f"{problems[0]} Until then, networks run on the CPU.")
    device = check_device(requested, precision, has_usable_gpu)
    memory_gb = get_available_memory_mb() / 1024
    return f"{count_available_cores()} cores, {memory_gb:.1f} GB free; networks run on its {device}"


def check_node(request: NodeRequest) -> NodeResponse:
    """Check that this compute node can read the data and use its device."""
    node = platform.node()
    try:
        for path in request.paths:
            if not os.access(path, os.R_OK):
                raise UserError(
                    f"{node} cannot read {path}. Put the data on a file system that the compute"
                    " nodes share."
                )
        device = check_device("auto", request.precision, request.has_gpu)
    except (UserError, TransientError) as error:
        return NodeResponse(is_ok=False, message=str(error))
    return NodeResponse(is_ok=True, message=f"{node} sees the data; networks run on its {device}")


if __name__ == "__main__":
    request_file, response_file = map(Path, sys.argv[1:])
    response = check_node(NodeRequest.model_validate(read_json(request_file)))
    write_json(response_file, response.model_dump())
