"""Convert between a job's inputs and the flat lists of paths that Snakemake works with."""

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from fundusflow.jobs.arguments import BindingError
from fundusflow.jobs.job_file import JobFile
from fundusflow.planning.specs import JobSpec


def get_declarable_path(path: str) -> str:
    """Return `path`, or its nearest ancestor without braces if it has any.

    Snakemake reads braces in an input as a wildcard, and has no way to escape them.
    """
    while re.search("[{}]", path):
        path = str(PurePath(path).parent)
    return path


def build_job_file(
    job: JobSpec,
    *,
    inputs: Mapping[str, Any],
    input_paths: list[str],
    outputs: Mapping[str, str],
    obsolete_outputs: list[str],
) -> JobFile:
    """Combine `job` with the named inputs and outputs of its rule."""
    step_inputs = dict(inputs)
    for name, group in job.inputs.items():
        if name not in inputs:
            raise BindingError(
                f"The rule {job.call.rule} does not declare the input `{name}` of its job class."
                " Add it to the rule's `gather_inputs`."
            )
        paths = [inputs[name]] if isinstance(inputs[name], str) else list(inputs[name])
        for index, file in enumerate(group.files):
            if file.user_path and paths[index] == get_declarable_path(file.user_path):
                paths[index] = file.user_path
        step_inputs[name] = group.arrange_paths(paths)
    for name in job.unread_inputs:
        del step_inputs[name]
    return JobFile(
        call=job.call,
        inputs=step_inputs,
        input_paths=input_paths,
        outputs=dict(outputs),
        obsolete_outputs=obsolete_outputs,
        reuse=job.reuse,
    )
