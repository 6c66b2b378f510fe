"""Query SLURM about partitions and a run's jobs, and cancel the jobs of a killed run."""

import os
import re
import shutil
import subprocess
import time
from dataclasses import dataclass

from fundusflow.common.errors import UserError
from fundusflow.common.files import read_json, remove_path, write_json
from fundusflow.common.layout import RESULTS

FINAL_STATES = {
    "COMPLETED": "ended",
    "BOOT_FAIL": "lost its node",
    "CANCELLED": "was cancelled",
    "DEADLINE": "missed its deadline",
    "FAILED": "failed",
    "NODE_FAIL": "lost its node",
    "OUT_OF_MEMORY": "ran out of memory",
    "PREEMPTED": "was pre-empted",
    "TIMEOUT": "ran out of time",
}
"""SLURM's final job states, with their descriptions. A requeued job is pending instead."""
# `InvalidAccount` and `InvalidQOS` are absent: SLURM 23.11 without accounting shows the first for
# jobs that do start, and sbatch itself refuses an account or QOS that is really invalid.
_UNSCHEDULABLE_REASONS = re.compile(
    r"Partition(TimeLimit|Config)|BadConstraints|\w+NotAllowed|QOSMin\w+"
    r"|(QOS|Assoc)Max\w+Per(Job|Node)(Limit)?"
)
_ADVICE_BY_WAITING_REASON = {
    "JobHeldAdmin": "An administrator must release it.",
    "held|hold": "Release it with `scontrol release {job_id}`.",
    "Invalid(Account|QOS)": "This can clear by itself. If not, check `slurm.account` and `qos`.",
    "Partition(Down|Inactive)": "It starts when its partition is up again; see `sinfo`.",
}
_ADVICE_BY_REFUSAL = {
    "invalid partition|no partition": "Set `slurm.cpu_partition` and `gpu_partition` to names that"
    " `sinfo` lists, and the latter to null if there are no GPUs.",
    "time ?limit|wall": "Set `slurm.max_runtime` to the limit that `sinfo` or your QOS gives.",
    "account": "Set `slurm.account` to one that `sacctmgr show associations user=$USER` lists.",
    "qos": "Set `slurm.qos` to one that `sacctmgr show associations user=$USER` lists.",
    "reservation": "Set `slurm.reservation` to one that `scontrol show reservations` lists.",
    "feature|constraint": "Set `slurm.constraint` to features that `sinfo -o '%P %f'` lists.",
    "gres|gpus|configuration|partitionconfig": "Compare `slurm.gpu_partition`, `gpu_model`, `gres`"
    " and the job's memory with what `sinfo -o '%P %G %m %c'` lists.",
}
_OPTION_VARIABLE_PREFIXES = ("SQUEUE_", "SINFO_", "SCANCEL_")
_LAST_RUN_FILE = RESULTS / ".slurm_run.json"
_CANCEL_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class JobStatus:
    """A job's state and the reason for it, as `squeue` reports them."""

    job_id: str
    state: str
    reason: str

    @property
    def has_ended(self) -> bool:
        """Whether the job is in a final state."""
        return self.state in FINAL_STATES

    @property
    def is_unschedulable(self) -> bool:
        """Whether SLURM keeps the job pending although it can never start."""
        return self.state == "PENDING" and bool(_UNSCHEDULABLE_REASONS.fullmatch(self.reason))

    def explain_blockage(self) -> str | None:
        """Return a warning if the job may wait until somebody acts, such as when it is held."""
        if self.state not in ("PENDING", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"):
            return None
        for pattern, advice in _ADVICE_BY_WAITING_REASON.items():
            if re.search(pattern, f"{self.state} {self.reason}", re.IGNORECASE):
                advice = advice.format(job_id=self.job_id)
                return f"SLURM job {self.job_id} is waiting ({self.reason}). {advice}"
        return None


def run_slurm_command(*command: str) -> str | None:
    """Return the command's output, or None if it fails, as it can when the controller is busy."""
    # A user's defaults, such as SQUEUE_PARTITION, would hide jobs or change the format.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_OPTION_VARIABLE_PREFIXES)
    }
    process = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    return None if process.returncode else process.stdout


def query_job_statuses(run_name: str) -> dict[str, JobStatus] | None:
    """Return this user's jobs named `run_name` by id, or None if SLURM does not answer.

    SLURM drops a job from this list some minutes after it ends.
    """
    options = ["--all", "--noheader", "--states=all", "--format=%i|%T|%r"]
    output = run_slurm_command("squeue", *options, f"--user={os.getuid()}", f"--name={run_name}")
    if output is None:
        return None
    return {
        job_id: JobStatus(job_id=job_id, state=state, reason=reason)
        for job_id, state, reason in re.findall(r"^(\w+)\|(\w+)\|?(.*)", output, re.MULTILINE)
    }


def query_time_limits() -> dict[str, int] | None:
    """Return the minutes that each partition with a limit allows, or None without an answer.

    The default partition is also listed under the empty name.
    """
    output = run_slurm_command("sinfo", "--all", "--noheader", "--format=%P|%l")
    if output is None:
        return None
    limits = {}
    pattern = r"^(\S+?)(\*?)\|(?:(\d+)-)?(?:(\d+):)?(\d+):\d\d$"
    for name, default_mark, days, hours, minutes in re.findall(pattern, output, re.MULTILINE):
        limits[name] = (int(days or 0) * 24 + int(hours or 0)) * 60 + int(minutes)
        if default_mark:
            limits[""] = limits[name]
    return limits


def extract_sbatch_errors(output: str) -> str:
    """Return sbatch's error messages in `output`, on one line."""
    errors = re.findall(r"sbatch: (?:error: )?(.*?)(?:'\.)?$", output, re.MULTILINE)
    return "; ".join(errors) or " ".join(output.split())


def format_refusal(reason: str) -> str:
    """Return sbatch's error, or the reason why a job can never start, with the setting to fix."""
    advice = "Check `slurm:` in your config."
    for pattern, specific_advice in _ADVICE_BY_REFUSAL.items():
        if re.search(pattern, reason.lower()):
            advice = specific_advice
            break
    return f"SLURM refuses the job: {reason.rstrip('.')}. {advice}"


def record_run(run_name: str) -> None:
    """Store the name that all of this run's jobs share, for `cancel_recorded_run`."""
    write_json(_LAST_RUN_FILE, run_name)


def cancel_recorded_run() -> None:
    """Cancel the recorded run's jobs, and wait until they can no longer write results."""
    if not _LAST_RUN_FILE.exists() or not shutil.which("scancel"):
        return
    try:
        run_name = read_json(_LAST_RUN_FILE)
    except ValueError:  # A power cut can leave the file empty.
        return
    deadline = time.monotonic() + _CANCEL_TIMEOUT_SECONDS
    while True:
        statuses = query_job_statuses(run_name)
        if statuses is not None and all(status.has_ended for status in statuses.values()):
            break
        if time.monotonic() > deadline:
            raise UserError(
                "an earlier run's jobs could not be stopped. Run again when `squeue --name"
                f" {run_name}` shows none. If they were on another cluster, delete"
                f" {_LAST_RUN_FILE}."
            )
        run_slurm_command("scancel", "--name", run_name)
        time.sleep(2)
    remove_path(_LAST_RUN_FILE)
