# Load the plan, adapt it to the command line, and prepare the results directory for a run.

from functools import cache
from pathlib import Path

from fundusflow.cluster import queue
from fundusflow.common.errors import UserError
from fundusflow.common.files import remove_path
from fundusflow.common.layout import STATE
from fundusflow.jobs import session
from fundusflow.jobs.driver import DRIVER_PID_VARIABLE
from fundusflow.jobs.integrity import DamageKind, find_damage, keep_altered_copy
from fundusflow.planning.plan import Planner
from fundusflow.planning.recorded_plan import get_plan_path, read_recorded_plan, write_recorded_plan
from fundusflow.planning.specs import Plan

# Without its .snakemake directory, Snakemake would miss a changed setting. This directory is then
# newer than every result, so the files with fixed names are rebuilt.
FIRST_RUN = STATE / "first_run"
FIRST_RUN.mkdir(parents=True, exist_ok=True)
RECORDED_PLAN_PATH = get_plan_path(config)
os.environ[DRIVER_PID_VARIABLE] = str(os.getpid())


def load_initial_plan():
    """Return the planner, its plan for this machine, and the error that prevented planning.

    If the user's files are not on this machine, the plan is that of the last run, which serves
    for graphs and dry runs.
    """
    load_job_types()
    if not workflow.is_main_process:
        return None, Plan.model_validate(scheduling.read_frozen_plan()), None
    try:
        planner = Planner(config, workflow.configfiles)
        return planner, planner.make_plan(), None
    except UserError as error:
        recorded_plan = read_recorded_plan(RECORDED_PLAN_PATH)
        if recorded_plan is None or all(map(os.path.exists, recorded_plan.list_user_paths())):
            sys.exit(f"fundusflow: {error}")
        return None, recorded_plan, error


PLANNER, INITIAL_PLAN, PLANNING_ERROR = load_initial_plan()


def is_real_run():
    """Return whether jobs will run, unlike for a graph, a summary, a report or a dry run."""
    return workflow.executor_plugin is not None and not workflow.dryrun


def print_note(text):
    """Print a line that `fundusflow run` passes on to the user."""
    print(f"Note: {text}", file=sys.stderr)


def select_plan():
    """Return the plan for the executor or, if no job will run, for the hardware of the last run."""
    if PLANNING_ERROR:
        if is_real_run():
            sys.exit(f"fundusflow: {PLANNING_ERROR}")
        print_note(f"these are the jobs of the last run. A new run would stop: {PLANNING_ERROR}")
        return INITIAL_PLAN
    hardware = PLANNER.detect_hardware(is_cluster=scheduling.is_cluster_run(workflow))
    previews_submission = hardware.is_cluster and workflow.executor_plugin is not None
    if not is_real_run() and not previews_submission:
        recorded_plan = read_recorded_plan(RECORDED_PLAN_PATH)
        if recorded_plan and recorded_plan.hardware != hardware:
            hardware = recorded_plan.hardware
            location = "a cluster" if hardware.is_cluster else "other hardware"
            print_note(
                f"these are the jobs as they last ran, on {location}. A run with this command may"
                " use another device or precision, and then runs the networks again."
            )
    return INITIAL_PLAN if hardware == INITIAL_PLAN.hardware else PLANNER.make_plan(hardware)


def is_listing(job):
    """Return whether a job lists a dataset."""
    return job.call.rule == "listing"


def get_rule(job):
    """Return a job's rule. Each dataset has a listing rule of its own."""
    if is_listing(job):
        return getattr(rules, f"list_{job.wildcards['dataset']}")
    return getattr(rules, job.call.rule)


def list_outputs(job):
    """Return the paths of a job's outputs."""
    return [str(pattern).format(**job.wildcards) for pattern in get_rule(job).output]


def is_forced(job):
    """Return whether the command line forces this job itself."""
    dag = workflow.dag
    return get_rule(job).rule in dag.forcerules or not dag.forcefiles.isdisjoint(list_outputs(job))


def force_if_damaged(job):
    """Make Snakemake rerun a job if its outputs differ from its record."""
    outputs = list_outputs(job)
    for damage in find_damage(list(map(Path, outputs)), may_be_deleted=job.is_hashed):
        workflow.dag.forcefiles.update(outputs)
        note = f"{damage.path} {damage.kind}, so it must be rebuilt."
        if is_real_run() and not workflow.touch:
            if not job.is_hashed and damage.path.is_file():
                note += f" A copy is kept as {keep_altered_copy(damage.path)}."
            if job.is_hashed and damage.kind != DamageKind.UNRECORDED:
                # Below a listing that reruns, Snakemake ignores forcing but not a missing file.
                remove_path(damage.output)
        print_note(note)


def claim_results():
    """Lock the results, and stop and delete what a killed run left behind."""
    try:
        session.lock_results(RESULTS)
        queue.cancel_recorded_run()
    except UserError as error:
        sys.exit(f"fundusflow: {error}")
    session.remove_leftovers()


@cache
def get_plan():
    """Return the plan of this run. The executor is known only once the DAG is being built."""
    if not workflow.is_main_process:
        return INITIAL_PLAN
    if not {"PARAMS", "INPUT"} <= {
        trigger.name for trigger in workflow.dag_settings.rerun_triggers
    }:
        FIRST_RUN.touch()  # Snakemake was told to ignore changed settings.
    scheduling.configure_workflow(workflow, PLANNER.gpu_count if PLANNER else 0)
    plan = select_plan()
    if is_real_run():
        claim_results()
    try:
        for job in plan.list_jobs():
            job.reuse = not is_forced(job)
            force_if_damaged(job)
        scheduling.freeze_plan(workflow, plan.model_dump(mode="json"))
    except Exception as error:
        # This runs inside an input function, after whose failure Snakemake keeps stale outputs.
        sys.exit(f"fundusflow: could not check the results: {error!r}")
    return plan


def start_run():
    """Record the plan, and tell the user how the labels were read and how long training takes."""
    pending_jobs = [
        get_job(job.params.rule, job.wildcards)
        for job in workflow.dag.needrun_jobs()
        if job.rule.shellcmd == STEP
    ]
    # A later `download` or `audit` on a login node must not replace the plan of the studies.
    if any("study" in job.wildcards for job in pending_jobs) or not RECORDED_PLAN_PATH.exists():
        write_recorded_plan(get_plan(), RECORDED_PLAN_PATH)
    for job in pending_jobs:
        if is_listing(job) and PLANNER:
            for line in PLANNER.describe_reading(job.wildcards["dataset"]):
                print(line, file=sys.stderr)
    session.warn_of_long_training(
        sum(job.resources["cpu_training_seconds"] for job in pending_jobs)
    )
