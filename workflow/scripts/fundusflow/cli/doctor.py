"""`fundusflow doctor`: a line for each thing that a run needs, with the fix where it is missing."""

import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from fundusflow.common.errors import TransientError, UserError
from fundusflow.common.layout import ROOT
from fundusflow.config.files import parse_file
from fundusflow.config.load import load_config
from fundusflow.config.schema import Config
from fundusflow.doctor import machine

if TYPE_CHECKING:
    from fundusflow.doctor.nodes import ProbeJob

Result = TypeVar("Result")


class _CheckRunner:
    """Runs checks, prints a line for each, and counts the failures."""

    def __init__(self) -> None:
        self.failure_count = 0

    def run_check(self, subject: str, check: Callable[[], Result]) -> Result | None:
        """Return the check's result, or None if it fails. A string result is printed."""
        result = None
        try:
            result = check()
            status, message = "ok", result if isinstance(result, str) else "valid"
        except TimeoutError as error:
            status, message = "unknown", str(error)
        except (UserError, TransientError) as error:
            status, message = "FAILED", str(error)
            self.failure_count += 1
        print(f"{status:8}{subject}: {message}", flush=True)
        return result


def doctor(configfile: Path | None, local: bool, wait: float, gpu: bool) -> int:
    """Run the checks, or with `gpu` only the GPU's tables. Return 1 if any of them fails."""
    runner = _CheckRunner()
    if gpu:
        from fundusflow.doctor.gpu.report import check_gpu

        runner.run_check("GPU", check_gpu)
        return int(runner.failure_count > 0)
    deadline = time.monotonic() + wait
    path = configfile or Path("config.yaml")
    if not configfile and not path.is_file():
        path = ROOT / "config" / "config.yaml"
    config = runner.run_check(str(path), lambda: load_config(parse_file(path).parsed, [path]))
    with ExitStack() as stack:
        probes = {}
        # The jobs are submitted first, so that they wait in the queue during the other checks.
        if config and not local and shutil.which("sbatch"):
            probes = _submit_probes(config, stack)
        if runner.run_check("install", machine.check_installation) and config:
            _check_inputs(config, runner)
            if not probes:
                check = partial(machine.check_local_machine, config.device, config.precision)
                runner.run_check("this machine", check)
        for subject, probe in probes.items():
            runner.run_check(subject, partial(probe.wait_for_result, deadline))
    return int(runner.failure_count > 0)


def _submit_probes(config: Config, stack: ExitStack) -> dict[str, "ProbeJob"]:
    from fundusflow.doctor.nodes import ProbeJob

    probes = {"a CPU job": stack.enter_context(closing(ProbeJob(config, on_gpu=False)))}
    if config.slurm.gpu_partition and config.device != "cpu":
        probes["a GPU job"] = stack.enter_context(closing(ProbeJob(config, on_gpu=True)))
    return probes


def _check_inputs(config: Config, runner: _CheckRunner) -> None:
    from fundusflow.doctor import inputs

    for name in config.datasets:
        runner.run_check(f"dataset {name}", partial(inputs.check_dataset, name, config))
    for architecture in runner.run_check("studies", partial(inputs.list_downloads, config)) or ():
        runner.run_check(f"weights of {architecture}", partial(inputs.check_weights, architecture))
