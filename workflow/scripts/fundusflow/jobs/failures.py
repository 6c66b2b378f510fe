"""Keep the error message of each failed job, to repeat it after Snakemake's last lines.

A `job_key` is the path of the job's log or, if the job never started, its Snakemake job id.
"""

from contextlib import suppress
from pathlib import Path

from fundusflow.common.files import hash_json, read_json, remove_path, write_json
from fundusflow.common.layout import STATE

FAILURE_DIRECTORY = STATE / "failures"


def record_failure(job_key: str, message: str, is_bad_input: bool = False) -> None:
    """Record why a job failed. With `is_bad_input`, a retry would fail in the same way."""
    write_json(_get_failure_path(job_key, is_bad_input), message)


def has_bad_input(job_key: str) -> bool:
    """Return whether the job failed because of invalid input."""
    return _get_failure_path(job_key, is_bad_input=True).exists()


def has_failure(job_key: str) -> bool:
    """Return whether any failure is recorded for the job."""
    return has_bad_input(job_key) or _get_failure_path(job_key, is_bad_input=False).exists()


def clear_retryable_failures(*job_keys: str) -> None:
    """Delete the failures of jobs that are being retried, except those of invalid input."""
    for job_key in job_keys:
        remove_path(_get_failure_path(job_key, is_bad_input=False))


def read_failure_messages() -> list[str]:
    """Return the distinct messages of all recorded failures."""
    messages = set()
    for path in FAILURE_DIRECTORY.glob("[!.]*"):
        with suppress(ValueError):
            messages.add(read_json(path))
    return sorted(messages)


def _get_failure_path(job_key: str, is_bad_input: bool) -> Path:
    return FAILURE_DIRECTORY / f"{hash_json(job_key)[:20]}.{'input' if is_bad_input else 'other'}"
