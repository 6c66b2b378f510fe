# What all rules share. A rule declares its files, and its job class in fundusflow.planning gives
# its settings, its resources and the inputs whose number depends on the config.

import gc
import os
import re
import shlex
import sys

from snakemake.io import IOFile, get_wildcard_names, is_flagged, sourcecache_entry

ROOT = os.path.dirname(os.path.dirname(str(workflow.current_basedir)))
# A user's statistics.py must not hide the standard module, here or in cluster jobs.
sys.path.sort(key=lambda directory: directory in ("", os.getcwd(), ROOT))
if os.path.samefile(workflow.basedir, ROOT):
    os.environ.update(PYTHONSAFEPATH="1")
sys.path.insert(0, os.path.join(ROOT, "workflow", "scripts"))

from fundusflow.cluster import scheduling
from fundusflow.common.layout import RESULTS
from fundusflow.planning.declared_files import build_job_file, get_declarable_path
from fundusflow.planning.plan import list_study_job_types, load_job_types

ENVIRONMENT = os.path.join(ROOT, "envs", "fundusflow.yaml")
USES_CONDA = any(
    method.name == "CONDA" for method in workflow.deployment_settings.deployment_method
)
RUNNER = [
    "python" if USES_CONDA else sys.executable,
    os.path.join(ROOT, "workflow", "scripts", "run_step.py"),
]
# A `shell` job starts five times faster than a `script` job, and a touched file does not rerun it.
STEP = (
    "{params.command} --threads {threads} --memory-mb {resources.mem_mb} --gpus {resources.gpu}"
    " --log {log:q}"
)
# The priority of jobs that use all cores. A long conversion then overlaps with the short jobs.
EARLY = 1
# In `gather_inputs`, for a field that holds only paths of the user's files.
USER_FILES = []


include: "plan.smk"


DATASETS, STUDIES = INITIAL_PLAN.datasets, INITIAL_PLAN.studies
HASHED_WILDCARDS = {job_type.hashed_wildcard for job_type in load_job_types().values()} - {None}
gc.freeze()  # Otherwise the collector walks every imported object while the DAG is built.


wildcard_constraints:
    **dict.fromkeys([*HASHED_WILDCARDS, "fold", "shard"], "[^/]+"),
    dataset="|".join(map(re.escape, DATASETS)),
    study="|".join(map(re.escape, STUDIES)) or "(?!)",


def get_job(rule_name, wildcards):
    """Return the `JobSpec` of a rule for these wildcards."""
    return get_plan().get_job(rule_name, dict(wildcards))


def list_planned_outputs(rule_name, pattern):
    """Return the output `pattern` of every job that the plan has for a rule."""
    return [str(pattern).format(**job.wildcards) for job in get_plan().jobs[rule_name].values()]


def declare_user_file(path):
    """Return a user's file as an input. It counts by its checksum, and not by its time."""
    path = get_declarable_path(path)
    if PLANNING_ERROR and not os.path.exists(path):
        # Snakemake would drop a job whose input is missing from the graph.
        return sourcecache_entry(ancient(FIRST_RUN), path)
    return ancient(path)


def declare_photographs(dataset):
    """Return the input `photographs` of a dataset's listing rule."""
    if path := DATASETS[dataset].photographs:
        return {"photographs": declare_user_file(path)}
    return gather_inputs("listing", photographs=rules.draw.output.archive)


def find_moved_files(job):
    """Return the former path of each user's file that has moved since a finished job read it.

    The hash in the job's output path proves that the content is the same.
    """
    if not job.is_hashed:
        return {}
    output = list_outputs(job)[0]
    if not os.path.exists(output):
        return {}
    recorded_inputs = workflow.persistence.input(IOFile(output)) or []
    former_paths = {path for path in recorded_inputs if not path.startswith(f"{RESULTS}/")}
    current_paths = set(map(get_declarable_path, job.list_user_paths()))
    return dict(zip(sorted(current_paths - former_paths), sorted(former_paths - current_paths)))


def gather_inputs(rule_name, /, **patterns):
    """Return an input function for each named `Input` field of the rule's job class.

    Each value is the output pattern of the rule that makes the files. If the field holds jobs of
    several rules, give a list of their patterns.
    """

    def format_output(wildcards, choices):
        matches = [choice for choice in choices if get_wildcard_names(choice) <= wildcards.keys()]
        pattern = max(matches, key=lambda choice: len(get_wildcard_names(choice)))
        path = str(pattern).format(**wildcards)
        return ancient(path) if is_flagged(pattern, "ancient") else path

    def declare_file(job, file, choices):
        if file.user_path is None:
            return format_output(file.wildcards, choices)
        path = declare_user_file(file.user_path)
        if former_path := find_moved_files(job).get(get_declarable_path(file.user_path)):
            # Snakemake compares this name with its record, so the move does not rerun the job.
            return sourcecache_entry(path, former_path)
        return path

    def make_input_function(field_name, choices):
        def list_files(wildcards):
            job = get_job(rule_name, wildcards)
            try:
                return [declare_file(job, file, choices) for file in job.inputs[field_name].files]
            except Exception as error:
                # Snakemake would silently drop the job and keep its outputs, however stale.
                sys.exit(f"fundusflow: input `{field_name}` of {rule_name}: {error!r}")

        return list_files

    return {
        name: make_input_function(name, pattern if isinstance(pattern, list) else [pattern])
        for name, pattern in patterns.items()
    }


def get_threads(rule_name):
    """Return the function for a rule's `threads`."""
    return lambda wildcards: get_job(rule_name, wildcards).resources["threads"]


def get_resources(rule_name):
    """Return the functions for a rule's `resources`. Memory and time double with each retry."""

    def make_resource_function(name):
        def get_amount(wildcards, attempt):
            amount = get_job(rule_name, wildcards).resources[name]
            return amount * 2 ** (attempt - 1) if name in ("mem_mb", "runtime") else amount

        return get_amount

    return {name: make_resource_function(name) for name in scheduling.RESOURCES}


def get_params(rule_name):
    """Return the functions for a rule's `params`.

    Snakemake reruns a job when `hash` changes. It ignores `command`, whose function takes `input`.
    """

    def get_command(wildcards, input, output):
        study = wildcards.get("study")
        job_file = build_job_file(
            get_job(rule_name, wildcards),
            inputs=dict(input.items()),
            input_paths=list(input),
            outputs=dict(output.items()),
            obsolete_outputs=list_obsolete_outputs(study) if study else [],
        )
        return shlex.join([*RUNNER, str(job_file.write())])

    return {
        "rule": rule_name,
        "hash": lambda wildcards: get_job(rule_name, wildcards).hash,
        "command": get_command,
    }


def get_group_if_short(rule_name, group):
    """Return the function for a rule's `group`, which leaves long jobs ungrouped."""
    return lambda wildcards: scheduling.select_group(get_job(rule_name, wildcards).resources, group)


def list_study_outputs(wildcards):
    """Return the outputs of every `StudyJob` that the config asks for."""
    return [
        path
        for job_type in list_study_job_types()
        for job in get_plan().jobs[job_type.rule].values()
        for path in list_outputs(job)
    ]


def list_obsolete_outputs(study):
    """Return a study's outputs that its settings no longer ask for."""
    return [
        str(pattern).format(study=study)
        for job_type in list_study_job_types()
        if not get_plan().has_job(job_type.rule, {"study": study})
        for pattern in getattr(rules, job_type.rule).output
    ]
