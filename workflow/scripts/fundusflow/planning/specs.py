"""The plan as plain data, which the rules read and which cluster jobs load from JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from fundusflow.common.errors import UserError
from fundusflow.jobs.job_file import StepCall


def format_job_key(wildcards: Mapping[str, str]) -> str:
    """Return the key that identifies a job among those of its rule: `cohort=a/split=b`."""
    return "/".join(f"{name}={value}" for name, value in sorted(wildcards.items()))


class InputFile(BaseModel):
    """The output of the job with `rule` and `wildcards`, or else the user's file at `user_path`."""

    rule: str | None = None
    wildcards: dict[str, str] = {}
    user_path: str | None = None


class InputGroup(BaseModel):
    """The files of one `Input` field of a job."""

    files: list[InputFile]
    structure: Any
    """The field's lists and dictionaries, with an index into `files` in place of each file."""

    def arrange_paths(self, paths: Sequence[str]) -> Any:
        """Return `structure` with each index replaced by that item of `paths`."""

        def replace_indices(node: Any) -> Any:
            if isinstance(node, dict):
                return {key: replace_indices(child) for key, child in node.items()}
            if isinstance(node, list):
                return [replace_indices(child) for child in node]
            return None if node is None else paths[node]

        return replace_indices(self.structure)


class JobSpec(BaseModel):
    """A job with its wildcards, hash and resources resolved."""

    call: StepCall
    wildcards: dict[str, str]
    inputs: dict[str, InputGroup]
    unread_inputs: tuple[str, ...]
    is_hashed: bool
    """Whether the output paths contain `hash`, so that another setting gives other paths."""
    hash: str
    """Of the settings, the code, the library versions and the jobs in `inputs`."""
    resources: dict[str, Any]
    """By Snakemake's resource names, with `threads`."""
    reuse: bool = True
    """False if the user forced this job, which must then ignore checkpoints and earlier outputs."""

    def list_user_paths(self) -> list[str]:
        """Return the paths of the user's files among the inputs."""
        files = (file for group in self.inputs.values() for file in group.files)
        return [file.user_path for file in files if file.user_path]


class DatasetFiles(BaseModel):
    """The user's files of one dataset."""

    photographs: str | None
    """The directory or zip archive; None for a synthetic dataset."""
    labels: list[str]


class Hardware(BaseModel):
    """What the jobs run on, as far as it decides the meaning of `auto` in a config."""

    is_cluster: bool
    has_gpus: bool
    has_bf16: bool


class Plan(BaseModel):
    """Every job of a config, for one kind of hardware."""

    datasets: dict[str, DatasetFiles]
    studies: list[str]
    hardware: Hardware
    jobs: dict[str, dict[str, JobSpec]]
    """By rule, then by `format_job_key`."""

    def list_jobs(self) -> list[JobSpec]:
        """Return the jobs of all rules."""
        return [job for jobs in self.jobs.values() for job in jobs.values()]

    def list_user_paths(self) -> list[str]:
        """Return the paths of all the user's files that jobs read."""
        labels = [path for dataset in self.datasets.values() for path in dataset.labels]
        return labels + [path for job in self.list_jobs() for path in job.list_user_paths()]

    def has_job(self, rule: str, wildcards: Mapping[str, str]) -> bool:
        """Return whether the config needs this job."""
        return format_job_key(wildcards) in self.jobs[rule]

    def get_job(self, rule: str, wildcards: Mapping[str, str]) -> JobSpec:
        """Return a job, or raise `UserError` if the config has no such job."""
        key = format_job_key(wildcards)
        if key not in self.jobs[rule]:
            raise UserError(f"The config gives the rule {rule} no job for {key}.")
        return self.jobs[rule][key]
