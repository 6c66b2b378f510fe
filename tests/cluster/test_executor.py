"""How the executor treats each answer of a fake `squeue`. tests/slurm uses a real SLURM."""

import asyncio
import logging
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from fundusflow.cluster import executor, queue
from fundusflow.common.errors import UserError
from fundusflow.jobs import failures
from helpers import write_file

CHECKPOINT = Path("fold/checkpoint.pt")


class PolledJob:
    """SLURM job 7, submitted on the first of its three attempts, and an executor that polls it."""

    def __init__(self):
        self.job = SimpleNamespace(
            jobid=1,
            rules=["train"],
            log=["train.log"],
            output=["fold/scores.csv"],
            attempt=1,
            restart_times=2,
            is_group=lambda: False,
        )
        self._outcomes = []
        self._executor = object.__new__(executor.Executor)
        vars(self._executor).update(
            run_uuid="run",
            logger=logging.getLogger(),
            executor_settings=SimpleNamespace(
                keep_successful_logs=True, init_seconds_before_status_checks=5
            ),
            _tmpdir=str(Path.cwd()),
            _next_seconds_between_status_checks=5,
            _checkpoint_times={1: executor._read_checkpoint_time(self.job)},
            _logged_warnings=set(),
            report_job_success=lambda _: self._outcomes.append("done"),
            report_job_error=self._record_error,
        )

    def _record_error(self, *_, **__):
        self._outcomes.append({0: "resume", 1: "retry", 3: "stop"}[self.job.attempt])

    def poll(self):
        submission = SimpleNamespace(
            job=self.job, external_jobid="7", aux={"slurm_logfile": Path("7.log")}
        )

        async def check_jobs():
            async for _ in self._executor.check_active_jobs([submission]):
                self._outcomes.append("wait")

        asyncio.run(check_jobs())
        (outcome,) = self._outcomes
        self._outcomes.clear()
        return outcome


@pytest.mark.parametrize(
    ("squeue", "outcome", "message"),
    [
        ("exit 1", "wait", ""),
        ("echo '7|PENDING|QOSMaxJobsPerUserLimit'", "wait", ""),
        ("echo '7|PENDING|InvalidAccount'", "wait", ""),
        ("echo '7|PENDING|ReqNodeNotAvail, Reserved for maintenance'", "wait", ""),
        ("echo '7|COMPLETING|None'", "wait", ""),
        ("echo '7|COMPLETED|None'", "done", ""),
        ("touch 1.succeeded", "done", ""),
        ("echo '8|RUNNING|None'", "retry", "left the queue unfinished"),
        ("echo '7|OUT_OF_MEMORY|OutOfMemory'", "retry", "RULE:mem_mb"),
        ("echo '7|PREEMPTED|None'", "retry", "was pre-empted"),
        ("echo '7|NODE_FAIL|NodeDown'", "retry", "lost its node"),
        ("echo '7|PENDING|QOSMaxWallDurationPerJobLimit'", "stop", "slurm.max_runtime"),
    ],
)
def test_squeue_output_maps_to_a_job_outcome(install_program, squeue, outcome, message):
    install_program("squeue", squeue)
    install_program("scancel", "echo $1 > cancelled")
    assert PolledJob().poll() == outcome
    assert [message in text for text in failures.read_failure_messages()] == (
        [True] if message else []
    )
    assert Path("cancelled").exists() == (outcome == "stop")


@pytest.mark.parametrize(
    ("status", "advice"),
    [
        ("PENDING|JobHeldUser", "scontrol release 7"),
        ("PENDING|launch failed requeued held", "scontrol release 7"),
        ("PENDING|JobHeldAdmin", "administrator"),
        ("PENDING|InvalidAccount", "slurm.account"),
        ("PENDING|Priority", None),
    ],
)
def test_blocked_job_is_reported_once(install_program, caplog, status, advice):
    install_program("squeue", f"echo '7|{status}'")
    job = PolledJob()
    assert [job.poll(), job.poll()] == ["wait", "wait"]
    assert [advice in message for message in caplog.messages] == ([True] if advice else [])


@pytest.mark.parametrize(
    ("squeue", "has_progressed", "outcome"),
    [
        ("echo '7|TIMEOUT|TimeLimit'", True, "resume"),
        ("true", True, "resume"),
        ("echo '7|TIMEOUT|TimeLimit'", False, "retry"),
        ("echo '7|OUT_OF_MEMORY|OutOfMemory'", True, "retry"),
        ("echo '7|CANCELLED|None'", True, "retry"),
    ],
)
def test_interrupted_job_with_a_newer_checkpoint_uses_no_retry(
    install_program, squeue, has_progressed, outcome
):
    install_program("squeue", squeue)
    os.utime(write_file(CHECKPOINT, "state"), (0, 0))
    job = PolledJob()
    if has_progressed:
        CHECKPOINT.touch()
    assert job.poll() == outcome
    assert bool(failures.read_failure_messages()) == (outcome == "retry")


@pytest.mark.parametrize(("is_bad_input", "outcome"), [(True, "stop"), (False, "retry")])
def test_crash_is_retried_and_bad_input_is_not(install_program, is_bad_input, outcome):
    install_program("squeue", "echo '7|FAILED|NonZeroExitCode'")
    failures.record_failure("train.log", "The job's own message", is_bad_input)
    assert PolledJob().poll() == outcome
    assert failures.read_failure_messages() == ["The job's own message"]


def test_query_ignores_the_users_defaults_and_other_users_jobs(install_program, monkeypatch):
    install_program("squeue", 'echo "7|RUNNING|$SQUEUE_PARTITION $*"')
    monkeypatch.setenv("SQUEUE_PARTITION", "hidden")
    arguments = queue.query_job_statuses("run")["7"].reason
    assert "hidden" not in arguments
    assert f"--user={os.getuid()}" in arguments


def test_run_does_not_start_beside_jobs_that_cannot_be_cancelled(install_program, monkeypatch):
    monkeypatch.setattr(queue, "_CANCEL_TIMEOUT_SECONDS", -1)
    install_program("scancel", "")
    install_program("squeue", "echo '7|COMPLETING|None'")
    queue.record_run("earlier")
    with pytest.raises(UserError, match="squeue --name earlier"):
        queue.cancel_recorded_run()


def test_run_inside_sbatch_keeps_only_the_sites_variables(monkeypatch):
    allocation = {"SLURM_JOB_ID": "1", "SLURM_MEM_PER_CPU": "500", "SLURM_NTASKS": "2"}
    expected = {"SLURM_CONF": "/cm/slurm.conf", "HOME": "/home"}
    monkeypatch.setattr(os, "environ", allocation | expected)
    executor.clear_allocation_variables()
    assert os.environ == expected
