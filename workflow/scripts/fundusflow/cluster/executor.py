"""All of our changes to Snakemake's SLURM executor. No other module imports that plugin.

They prevent runs from hanging, being refused or wasting the queue. They rely on the plugin's
internals, so tests/cluster/test_upstream_executor.py fails when the code they rely on changes.
"""

import asyncio
import json
import os
import shlex
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import snakemake_executor_plugin_slurm as plugin
from snakemake.iocontainers import ResourceList
from snakemake_executor_plugin_slurm.submit_string import get_submit_command
from snakemake_executor_plugin_slurm.validation import validate_slurm_extra
from snakemake_interface_common.exceptions import WorkflowError

from fundusflow.cluster import queue
from fundusflow.cluster.queue import JobStatus
from fundusflow.common.errors import UserError
from fundusflow.common.files import remove_path
from fundusflow.jobs import failures
from fundusflow.jobs.checkpoints import get_checkpoint_path

_MAX_POLL_INTERVAL_SECONDS = 60
_POLL_BACKOFF = 1.2
_SITE_VARIABLES = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT")
_INTERRUPTED_STATES = ("TIMEOUT", "PREEMPTED", "NODE_FAIL")
_ADVICE_BY_STATE = {
    "TIMEOUT": "Use a partition with a longer time limit, raise `slurm.max_runtime`, or pass"
    " `--set-resources RULE:runtime=MINUTES`.",
    "OUT_OF_MEMORY": "Pass `--set-resources RULE:mem_mb=MEGABYTES`.",
}
_time_limits: dict[str, int] | None = None


def install_executor(workflow: Any) -> None:
    """Replace the plugin's executor. Call it after the executor is chosen and before it starts."""
    # The plugin appends this function's result to the sbatch command.
    plugin.set_gres_string = format_final_flags
    workflow.executor_plugin.executor = Executor
    # The network jobs of a group run one after another on one GPU.
    workflow.resource_scopes["gpu"] = "local"
    workflow.register_resource("gpu", 1)


def format_final_flags(job: Any) -> str:
    """Return the flags for the GPU, the reservation and the capped time limit.

    The plugin's own GPU flags refuse a model with a hyphen in its name.
    """
    resources = job.resources
    flags = []
    if resources.get("gres"):
        flags.append(f"--gres={resources.get('gres')}")
    elif resources.get("gpu"):
        model = f"{resources.get('gpu_model')}:" if resources.get("gpu_model") else ""
        flags.append(f"--gpus={model}{resources.get('gpu')}")
    if resources.get("slurm_reservation"):
        flags.append(f"--reservation={resources.get('slurm_reservation')}")
    # Only here is a group's time known, as the sum of its jobs'. sbatch uses the last `--time`.
    limit = _find_time_limit(resources)
    if limit and resources.get("runtime", 0) > limit:
        flags.append(f"--time={limit}")
    return f" {shlex.join(flags)}"


def _find_time_limit(resources: Any) -> int | None:
    """Return the lowest of `slurm.max_runtime` and the limits of the job's partitions."""
    global _time_limits
    if _time_limits is None:
        _time_limits = queue.query_time_limits()
    partitions = str(resources.get("slurm_partition") or "").split(",")
    limits = [(_time_limits or {}).get(partition) for partition in partitions]
    limits.append(resources.get("slurm_max_runtime"))
    return min((int(limit) for limit in limits if limit), default=None)


def format_sbatch_command(resources: Mapping[str, Any], *, name: str, log_file: Path) -> str:
    """Return the sbatch command that a run would use for a job with these resources."""
    given = {key: value for key, value in resources.items() if value is not None}
    job = SimpleNamespace(resources=ResourceList(fromdict=given), threads=given["threads"])
    try:
        validate_slurm_extra(job)
    except WorkflowError as error:
        first_sentence = str(error).partition(". ")[0]
        raise UserError(f"`slurm.extra`: {first_sentence}. Use its own key.") from None
    parameters = {
        "run_uuid": name,
        "comment_str": "doctor",
        "slurm_logfile": log_file,
        "account": _format_flag("account", given.get("slurm_account")),
        "partition": _format_flag("partition", given.get("slurm_partition")),
        "workdir": Path.cwd(),
    }
    return str(get_submit_command(job, parameters)) + format_final_flags(job)


def _format_flag(name: str, value: object) -> str:
    return f"--{name}={shlex.quote(str(value))}" if value else ""


def clear_allocation_variables() -> None:
    """Stop a run that is itself a SLURM job from passing its tasks and memory on to its jobs."""
    if "SLURM_JOB_ID" not in os.environ:
        return
    for name in list(os.environ):
        if name.startswith("SLURM_") and not name.startswith(_SITE_VARIABLES):
            del os.environ[name]


def _read_checkpoint_time(job: Any) -> int | None:
    """Return when the job's checkpoint was written, or None if it has none."""
    if job.is_group():
        return None
    for output in job.output:
        with suppress(OSError):
            return get_checkpoint_path(Path(output)).stat().st_mtime_ns
    return None


class Executor(plugin.Executor):  # type: ignore[misc]
    """The plugin's executor, with our own submission flags, status checks and retries."""

    def __init__(self, workflow: Any, logger: Any) -> None:
        clear_allocation_variables()
        self._checkpoint_times: dict[Any, int | None] = {}
        self._logged_warnings: set[str] = set()
        super().__init__(workflow, logger)
        for rule in filter(workflow.is_local, workflow.rules):
            rule.restart_times = 0  # A retry on the submit host would get no more resources.
        self._frozen_config = Path(self.tmpdir, "config.json")
        self._frozen_config.write_text(json.dumps(workflow.config, default=str, skipkeys=True))

    def additional_general_args(self) -> str:
        """Run jobs without `srun` and a second Snakemake, on the config as the run read it."""
        return f"--executor local --configfiles {shlex.quote(str(self._frozen_config))}"

    def get_job_args(self, job: Any) -> str:
        """Limit the jobs of a group to its allocation, instead of the whole node."""
        limits = []
        for name in ("mem_mb", "gpu"):
            amount = str(job.resources.get(name))
            if amount.isdigit():
                limits.append(f"{name}={amount}")
        resources = f"--resources {' '.join(limits)}" if limits else ""
        return f"{super().get_job_args(job)} --cores {job.threads} {resources}"

    def get_job_exec_suffix(self, job: Any) -> str:
        """Leave a marker on success, for when SLURM has already dropped the job from its list."""
        return f"touch {shlex.quote(str(self._get_success_marker(job)))}"

    def _get_success_marker(self, job: Any) -> Path:
        return Path(self.tmpdir, f"{job.jobid}.succeeded")

    def get_account_arg(self, job: Any) -> Iterator[str]:
        """Let sbatch check the account, since the plugin's check fails without accounting."""
        yield _format_flag("account", job.resources.get("slurm_account"))

    def run_jobs(self, jobs: list[Any]) -> None:
        """Record the run and the state of each job's checkpoint, then submit the jobs."""
        queue.record_run(self.run_uuid)
        for job in jobs:
            failures.clear_retryable_failures(str(job.jobid), *job.log)
            self._checkpoint_times[job.jobid] = _read_checkpoint_time(job)
        super().run_jobs(jobs)

    async def check_active_jobs(self, active_jobs: list[Any]) -> AsyncIterator[Any]:
        """Report the jobs that have ended, and yield the others.

        The plugin waits for ever after a failed query, or for a job that SLURM no longer lists.
        """
        statuses: dict[str, JobStatus] | None = {}
        if active_jobs:
            statuses = await asyncio.to_thread(queue.query_job_statuses, self.run_uuid)
        has_changed = not active_jobs
        for submission in active_jobs:
            if statuses is None:
                yield submission
                continue
            status = statuses.get(submission.external_jobid)
            if status and not (status.has_ended or status.is_unschedulable):
                self._warn_once(status.explain_blockage())
                yield submission
                continue
            has_changed = True
            self._report_ending(submission, status)
        interval = self.executor_settings.init_seconds_before_status_checks
        if not has_changed:
            longer_interval = _POLL_BACKOFF * self.next_seconds_between_status_checks
            interval = min(longer_interval, _MAX_POLL_INTERVAL_SECONDS)
        self.next_seconds_between_status_checks: float = interval

    def _warn_once(self, warning: str | None) -> None:
        if warning and warning not in self._logged_warnings:
            self._logged_warnings.add(warning)
            self.logger.warning(warning)

    def _report_ending(self, submission: Any, status: JobStatus | None) -> None:
        """Report a job that has ended, can never start, or (without `status`) is not listed."""
        job, slurm_log = submission.job, submission.aux["slurm_logfile"]
        if status:
            has_succeeded = status.state == "COMPLETED"
        else:
            has_succeeded = self._get_success_marker(job).exists()
        if has_succeeded:
            if not self.executor_settings.keep_successful_logs:
                remove_path(slurm_log)
            self.report_job_success(submission)
            return
        if status and status.is_unschedulable:
            queue.run_slurm_command("scancel", submission.external_jobid)
            failures.record_failure(str(job.jobid), queue.format_refusal(status.reason))
            job.attempt = job.restart_times + 1  # Snakemake then does not retry.
        else:
            self._prepare_retry(submission, status.state if status else None)
        self.report_job_error(submission, aux_logs=[str(slurm_log)])

    def _prepare_retry(self, submission: Any, state: str | None) -> None:
        """Record why the job ended, and set the attempt number that decides on its retry."""
        job = submission.job
        ending = queue.FINAL_STATES[state] if state else "left the queue unfinished"
        summary = (
            f"SLURM job {submission.external_jobid} ({', '.join(sorted(job.rules))}) {ending}."
        )
        has_own_message = any(map(failures.has_failure, job.log))
        was_interrupted = not has_own_message and (state is None or state in _INTERRUPTED_STATES)
        previous_checkpoint_time = self._checkpoint_times.get(job.jobid)
        if was_interrupted and _read_checkpoint_time(job) not in (None, previous_checkpoint_time):
            self.logger.warning(f"{summary} The next job resumes from its checkpoint.")
            job.attempt -= 1  # A job that made progress does not use up a retry.
            return
        self.logger.warning(summary)
        if not has_own_message:
            advice = _ADVICE_BY_STATE.get(state or "", f"See {submission.aux['slurm_logfile']}.")
            failures.record_failure(str(job.jobid), f"{summary} {advice}")
        if any(map(failures.has_bad_input, job.log)):
            job.attempt = job.restart_times + 1

    def _report_job_error_threadsafe(self, job_info: Any, msg: str) -> None:
        """Record why sbatch refused a job. The plugin calls this when a submission fails."""
        refusal = queue.format_refusal(queue.extract_sbatch_errors(msg))
        failures.record_failure(str(job_info.job.jobid), refusal)
        super()._report_job_error_threadsafe(job_info, msg)

    def shutdown(self) -> None:
        """Cancel the run's jobs by name, which includes those that were still being submitted."""
        super().shutdown()
        with suppress(UserError):  # The next run tries again.
            queue.cancel_recorded_run()
