"""Real SLURM clusters on loopback, and projects that run on them."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from helpers import ROOT, run_command, write_file

SCRIPT = Path(__file__).with_name("cluster.sh")


@dataclass
class Project:
    directory: Path
    command_prefix: list

    def configure(self, config):
        write_file(self.directory / "config.yaml", yaml.safe_dump(config))

    def run(self, *arguments, check=True):
        return run_command([*self.command_prefix, *arguments], self.directory, check)

    def build_command(self, *arguments):
        return [sys.executable, "-m", "fundusflow", "run", *arguments, "--profile", "slurm"]

    def start(self, *arguments, **variables):
        with (self.directory / "log").open("w") as log:
            line = [*self.command_prefix, *self.build_command(*arguments)]
            return subprocess.Popen(
                line, cwd=self.directory, env=os.environ | variables, stdout=log, stderr=log
            )

    def read_log(self):
        return (self.directory / "log").read_text()

    def list_jobs(self, states="all", field="%i"):
        return self.run("squeue", "-h", "-t", states, "-o", field).split()

    def wait_until(self, condition):
        deadline = time.monotonic() + 300
        while not (result := condition()):
            assert time.monotonic() < deadline, self.read_log()
            time.sleep(0.5)
        return result

    def hold_queue(self, is_held=True):
        self.run("scontrol", "update", "partition=cpu", f"state={'down' if is_held else 'up'}")


@contextmanager
def start_cluster(**variables):
    with tempfile.TemporaryDirectory() as state:
        os.chmod(state, 0o755)  # munge wants a socket that all can reach.
        try:
            run_command([SCRIPT, "up"], state, STATE=state, **variables)
            yield ["env", f"STATE={state}", f"PYTHONPATH={ROOT}/workflow/scripts", SCRIPT, "exec"]
        finally:
            run_command([SCRIPT, "down"], state, STATE=state)


@pytest.fixture(scope="module")
def cluster(request):
    with start_cluster(ACCOUNTING=str(int(request.module.HAS_ACCOUNTING))) as command_prefix:
        yield command_prefix


@pytest.fixture
def project(cluster, tmp_path):
    project = Project(tmp_path / "a project", cluster)
    shutil.copytree(ROOT / "profiles" / "slurm", project.directory / "slurm")
    yield project
    project.run("scancel", "--user", "root")
    project.wait_until(lambda: not project.list_jobs("PD,R,CG,ST"))
    project.hold_queue(False)
