"""Tell Snakemake what this machine or cluster allows, and pass the plan on to its jobs."""

import os
from typing import Any

from fundusflow.cluster.settings import Slurm
from fundusflow.common.files import hash_json, read_json, write_json
from fundusflow.common.layout import STATE
from fundusflow.common.memory import get_available_memory_mb

RESOURCES = ("mem_mb", "runtime", *Slurm.model_construct().get_job_resources(on_gpu=False))
_MAX_GROUPED_MINUTES = 30
_PLAN_VARIABLE = "FUNDUSFLOW_PLAN"


def configure_workflow(workflow: Any, gpu_count: int) -> None:
    """Install our SLURM executor, or set this machine's limits.

    Snakemake reads its limits before `onstart`, so this must run while the DAG is built.
    """
    if workflow.executor_plugin and workflow.executor_plugin.name == "slurm":
        from fundusflow.cluster.executor import install_executor

        install_executor(workflow)
    if is_cluster_run(workflow):
        return
    # A job that requests more than the limit gets all of it, and so runs alone.
    for name, limit in {"gpu": gpu_count, "mem_mb": get_available_memory_mb()}.items():
        if limit and name not in workflow.global_resources:
            workflow.register_resource(name, limit)
    for rule in workflow.rules:
        rule.group = None  # Otherwise a dry run lists groups that the real run does not have.
    _drop_default_rate_limit(workflow.scheduling_settings)


def _drop_default_rate_limit(settings: Any) -> None:
    """No local run reaches the limit, and its timer delays Snakemake's exit by a second."""
    limit = settings and settings.max_jobs_per_timespan
    if limit and (limit.max_jobs, limit.timespan) == (100, 1):
        settings.max_jobs_per_timespan = None


def is_cluster_run(workflow: Any) -> bool:
    """Return whether jobs run on a cluster, or would if this were not a dry run or a graph."""
    # Graphs and dry runs replace the executor, and keep only the settings that it implied.
    has_job_limit = bool(workflow.resource_settings.nodes)
    if workflow.executor_plugin is None:
        return has_job_limit
    if workflow.dryrun or workflow.touch:
        return has_job_limit and workflow.execution_settings.use_threads
    return bool(workflow.non_local_exec)


def freeze_plan(workflow: Any, plan: dict[str, Any]) -> None:
    """Store `plan` for the jobs that start Snakemake again, so that they ignore config edits."""
    if workflow.executor_plugin and not workflow.dryrun:
        os.environ[_PLAN_VARIABLE] = f"plans/{hash_json(plan)}.json"
        write_json(STATE / os.environ[_PLAN_VARIABLE], plan, indent=None)


def read_frozen_plan() -> Any:
    """Return the plan that `freeze_plan` stored in the main process."""
    return read_json(STATE / os.environ[_PLAN_VARIABLE])


def select_group(resources: dict[str, Any], group: str) -> str | None:
    """Return the group of a short job, or None for a long one. GPU jobs have their own groups."""
    if resources["runtime"] > _MAX_GROUPED_MINUTES:
        return None
    return f"gpu_{group}" if resources["gpu"] else group
