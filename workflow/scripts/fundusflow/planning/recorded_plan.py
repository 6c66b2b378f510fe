"""Keep the plan of a config's last run, so that graphs and dry runs can show the jobs that ran."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from fundusflow.common.files import hash_json, write_atomically
from fundusflow.common.layout import RESULTS
from fundusflow.planning.job import JOB_TYPES
from fundusflow.planning.specs import Plan

_PLAN_DIRECTORY = RESULTS / ".plans"


def get_plan_path(raw_config: Mapping[str, Any]) -> Path:
    """Return the path of the recorded plan of a config. The `slurm` settings do not count."""
    settings = {key: value for key, value in raw_config.items() if key != "slurm"}
    return _PLAN_DIRECTORY / f"{hash_json(to_jsonable_python(settings, fallback=str))[:16]}.json"


def write_recorded_plan(plan: Plan, path: Path) -> None:
    """Write `plan` to `path`."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(plan.model_dump_json(), "utf-8")


def read_recorded_plan(path: Path) -> Plan | None:
    """Return the plan at `path`, or None if it is missing, damaged, or made for other rules."""
    try:
        plan = Plan.model_validate_json(path.read_bytes())
    except (OSError, ValueError):
        return None
    return plan if plan.jobs.keys() == JOB_TYPES.keys() else None
