"""Plan every recipe at EyePACS's size, and ask `sbatch --test-only` about each distinct request.

It runs inside the test cluster, and prints a JSON line for each request.
"""

import json
import subprocess
from pathlib import Path

from fundusflow.cluster.executor import format_sbatch_command
from fundusflow.common.layout import RECIPES
from fundusflow.planning.plan import Planner

EYEPACS_PATIENT_COUNT = 17_563


def is_accepted(command):
    process = subprocess.run(f"{command} --test-only --wrap true", shell=True, capture_output=True)
    return process.returncode == 0


config = {
    "datasets": {"d": {"format": "synthetic", "patients": EYEPACS_PATIENT_COUNT}},
    "studies": {path.stem: {"recipe": path.stem} for path in RECIPES.glob("*.yaml")},
    "slurm": {"cpu_partition": "hour", "gpu_partition": "gpu-hour"},
}
requests = {}
planner = Planner(config)
for rule, jobs in planner.make_plan(planner.detect_hardware(is_cluster=True)).jobs.items():
    for job in jobs.values():
        command = format_sbatch_command(job.resources, name="test", log_file=Path("log"))
        requests[command] = {"rule": rule, "minutes": job.resources["runtime"]}
for command, request in requests.items():
    request["is_accepted"] = is_accepted(command)
    request["is_accepted_uncapped"] = is_accepted(f"{command} --time={request['minutes']}")
    print(json.dumps(request))
