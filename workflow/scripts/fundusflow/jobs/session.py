"""What happens around a run: the lock, the clean-up, and the closing messages."""

import atexit
import csv
import errno
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from fundusflow.common.errors import UserError
from fundusflow.common.files import remove_path
from fundusflow.common.layout import RESULTS
from fundusflow.jobs.failures import FAILURE_DIRECTORY, read_failure_messages
from fundusflow.scoring.baselines import BASELINES
from fundusflow.tables.formulas import unescape_formula

_LONG_TRAINING_SECONDS = 120
_METRIC_TITLES = {"accuracy": "accuracy", "auc": "AUC", "qwk": "QWK"}
_held_locks: list[BaseFileLock] = []


def lock_results(results: Path) -> None:
    """Lock `results` until this process ends, so that a killed run needs no `--unlock`."""
    file_lock = FileLock(results / ".lock", thread_local=False, fallback_to_soft=False)
    try:
        file_lock.acquire(blocking=False)
    except Timeout:
        raise UserError("another run is using this results folder. Wait, or stop it.") from None
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        _lock_without_flock(results / ".soft_lock")
    else:
        _held_locks.append(file_lock)


def _lock_without_flock(path: Path) -> None:
    """Lock by creating `path`, which stays behind if the process is killed."""
    soft_lock = SoftFileLock(path, thread_local=False)
    try:
        soft_lock.acquire(blocking=False)
    except Timeout:
        raise UserError(
            "this file system does not support `flock`, so a killed run leaves its lock behind."
            f" If no other run is using these results, delete {path} and run again."
        ) from None
    _held_locks.append(soft_lock)
    atexit.register(soft_lock.release)


def remove_leftovers() -> None:
    """Delete the failure messages and the temporary outputs of earlier runs."""
    for path in [FAILURE_DIRECTORY, *RESULTS.rglob(".partial-*")]:
        remove_path(path)


def warn_of_long_training(cpu_seconds: float) -> None:
    """Print the estimated time of the pending trainings on a CPU, if it is long."""
    if cpu_seconds < _LONG_TRAINING_SECONDS:
        return
    minutes = cpu_seconds / 60
    duration = f"{minutes / 60:,.1f} hours" if minutes > 90 else f"{minutes:.0f} minutes"
    print(
        f"Training on a CPU will take roughly {duration} of one core, shared among the cores,"
        " unless it stops early. For less, lower `training.epochs` or shorten `finetune`.",
        file=sys.stderr,
    )


def print_failures() -> None:
    """Print the message of each failed job."""
    for message in read_failure_messages():
        print(f"\nfundusflow: {message}\n", file=sys.stderr)


def list_finished_studies(results: Path) -> list[str]:
    """Return the names of the finished studies in `results`, whichever config made them."""
    directories = (path.parent for path in results.glob("studies/*/provenance.json"))
    return [directory.name for directory in directories if (directory / "leaderboard.csv").exists()]


def format_summary(results: Path, datasets: Iterable[str], studies: Iterable[str]) -> Iterator[str]:
    """Yield a line for each dataset's audit, and each study's winner and report, if they exist."""
    for name in datasets:
        if (audit_page := results / "datasets" / name / "audit.html").exists():
            yield f"Audit: {audit_page.resolve()}"
    for name in studies:
        directory = results / "studies" / name
        if (leaderboard := directory / "leaderboard.csv").exists():
            yield f"Study {name}: the winner is {_describe_winner(leaderboard)}"
        if (report := directory / "report.html").exists():
            yield f"Report: {report.resolve()}"


def _describe_winner(leaderboard: Path) -> str:
    with leaderboard.open(encoding="utf-8") as file:
        winner = next(row for row in csv.DictReader(file) if row["model"] not in BASELINES)
    # With more than two classes, give the AUC for referral, as the report's first screen does.
    winner["auc"] = winner.get("referable_auc", winner["auc"])
    metrics = ", ".join(
        f"{title} {float(winner[key]):.3f}" for key, title in _METRIC_TITLES.items() if winner[key]
    )
    return f"{unescape_formula(winner['model'])} ({metrics})"
