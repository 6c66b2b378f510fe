"""Submit a tiny CPU or GPU job, with the flags that a run would use."""

import os
import shlex
import subprocess
import sys
import time
import uuid
from pathlib import Path

from fundusflow.cluster import queue
from fundusflow.cluster.executor import clear_allocation_variables, format_sbatch_command
from fundusflow.common.errors import UserError
from fundusflow.common.files import read_json, write_json
from fundusflow.common.layout import PACKAGE, STATE
from fundusflow.config.schema import Config
from fundusflow.doctor.machine import NodeRequest, NodeResponse
from fundusflow.planning.resources import ExecutionEnvironment, ResourceRequest

_DIRECTORY = STATE / "doctor"
_RUNTIME_MINUTES = 3
_MEMORY_MB = 3000


class ProbeJob:
    """A SLURM job that runs the node checks. It is submitted on construction."""

    def __init__(self, config: Config, on_gpu: bool) -> None:
        self._name = f"fundusflow-doctor-{uuid.uuid4().hex[:8]}"
        stem = (_DIRECTORY / self._name).absolute()
        self._request_file = stem.with_suffix(".in")
        self._response_file = stem.with_suffix(".out")
        self._log_file = stem.with_suffix(".log")
        self._submission_error: UserError | None = None
        request = NodeRequest(
            paths=_list_dataset_paths(config), has_gpu=on_gpu, precision=config.precision
        )
        write_json(self._request_file, request.model_dump())
        try:
            self._submit(config, on_gpu)
        except UserError as error:
            self._submission_error = error

    def _submit(self, config: Config, on_gpu: bool) -> None:
        environment = ExecutionEnvironment(
            config=config, is_cluster=True, has_gpus=on_gpu, has_bf16=False
        )
        request = ResourceRequest(memory_mb=_MEMORY_MB, can_use_gpu=on_gpu)
        resources = environment.resolve_resources(request) | {"runtime": _RUNTIME_MINUTES}
        clear_allocation_variables()
        files = [str(self._request_file), str(self._response_file)]
        command = shlex.join([sys.executable, "-m", "fundusflow.doctor.machine", *files])
        process = subprocess.run(
            format_sbatch_command(resources, name=self._name, log_file=self._log_file),
            shell=True,
            input=f"#!/bin/sh\n{command}\n",
            env=os.environ | {"PYTHONPATH": str(PACKAGE.parent)},
            capture_output=True,
            text=True,
        )
        if process.returncode:
            raise UserError(queue.format_refusal(queue.extract_sbatch_errors(process.stderr)))

    def wait_for_result(self, deadline: float) -> str:
        """Return the node's summary, or raise `TimeoutError` if the job is queued at `deadline`."""
        if self._submission_error:
            raise self._submission_error
        while True:
            statuses = queue.query_job_statuses(self._name)
            if self._response_file.exists():
                response = NodeResponse.model_validate(read_json(self._response_file))
                if not response.is_ok:
                    raise UserError(response.message)
                return response.message
            status = next(iter(statuses.values())) if statuses else None
            if status and status.is_unschedulable:
                raise UserError(queue.format_refusal(status.reason))
            if status and status.has_ended and status.state != "COMPLETED":
                raise UserError(self._explain_missing_response())
            # A shared file system can be slow to show what a completed job wrote.
            if time.monotonic() <= deadline:
                time.sleep(1)
            elif statuses is None:
                raise TimeoutError("SLURM accepted the job, but `squeue` does not answer.")
            elif status is None or status.has_ended:
                raise UserError(self._explain_missing_response())
            else:
                raise TimeoutError(
                    f"SLURM accepted the job, which is still {status.state.lower()}"
                    f" ({status.reason}). To see it run, pass a longer --wait."
                )

    def _explain_missing_response(self) -> str:
        if not self._log_file.exists():
            return (
                f"the job wrote nothing in {Path.cwd()}. Work in a directory that the nodes share."
            )
        last_line = self._log_file.read_text(errors="replace").strip().rpartition("\n")[2]
        return (
            f"the job stopped with '{last_line}'. The nodes must be able to run {sys.executable},"
            f" and to read {PACKAGE}: install on a file system that they share."
        )

    def close(self) -> None:
        """Cancel the job, and delete its files."""
        queue.run_slurm_command("scancel", "--name", self._name)
        for path in (self._request_file, self._response_file, self._log_file):
            path.unlink(missing_ok=True)


def _list_dataset_paths(config: Config) -> list[str]:
    """Return the paths that jobs read. Labels and weights are read on the submit host."""
    paths = [dataset.path.expanduser() for dataset in config.datasets.values() if dataset.path]
    return [os.path.abspath(path) for path in paths if path.exists()]
