"""A working directory, driven through the commands that users type."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measure import time_call
from fundusflow.common.files import read_json
from fundusflow.common.layout import ROOT
from fundusflow.jobs.job_records import RECORD_DIRECTORY


@dataclass
class Project:
    directory: Path

    def run_command(self, *arguments, repeats=1):
        """Run `fundusflow`. Return the shortest time in seconds, and the largest peak MB."""
        started = time.time()
        seconds, peak = self.execute(
            sys.executable, "-m", "fundusflow", *arguments, repeats=repeats
        )
        # Job records are preferred: `wait4` never reports less than the parent's memory.
        return seconds, max((job["peak_mb"] for job in self.read_jobs(started)), default=peak)

    def execute(self, *command, repeats=1):
        return min(self._execute_once(command) for _ in range(repeats))

    def _execute_once(self, command):
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        process_options = {"cwd": self.directory, "env": os.environ | {"PYTHONPATH": path}}
        with (self.directory / "output.txt").open("w") as output:
            process = subprocess.Popen(command, stdout=output, stderr=output, **process_options)
            seconds, (_, status, usage) = time_call(lambda: os.wait4(process.pid, 0))
        if status:
            sys.exit((self.directory / "output.txt").read_text()[-3000:])
        return seconds, usage.ru_maxrss / 1024

    def run(self, study, *arguments, repeats=1):
        config = {"datasets": {"d": {"format": "table", "path": "data"}}, "studies": {"s": study}}
        (self.directory / "config.yaml").write_text(json.dumps(config))
        return self.run_command("run", *arguments, repeats=repeats)

    def read_jobs(self, since=0):
        """Yield each job's record, oldest first. Its `stage` is its rule and classifier."""
        paths = sorted(
            self.directory.glob(f"results/**/{RECORD_DIRECTORY}/*.json"), key=os.path.getmtime
        )
        for record in (read_json(path) for path in paths if path.stat().st_mtime >= since):
            output, job = record["made"][0], record["jobs"][record["made"][0]]
            head = Path(output).parent.name.rpartition("+")[2].rpartition("-")[0]
            yield job | {"stage": f"fit {head}" if job["rule"] == "fit" else job["rule"]}

    def summarize_stages(self):
        """Return each stage's seconds, and the peak MB of its largest job."""
        stages = defaultdict(lambda: (0, 0))
        for job in self.read_jobs():
            seconds, peak = stages[job["stage"]]
            stages[job["stage"]] = seconds + job["seconds"], max(peak, job["peak_mb"])
        return dict(stages)


@contextmanager
def create_project(options):
    if options.keep:
        yield Project(Path(tempfile.mkdtemp(dir=options.keep)))
        return
    with tempfile.TemporaryDirectory() as name:
        yield Project(Path(name))
