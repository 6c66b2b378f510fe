"""Resolve typed jobs into `JobSpec`s.

The value of a hashed wildcard is a label and a hash, as in `graham-224-3f2a9c01`. The hash covers
the job's settings, code and `Input` jobs. The values of its parents' wildcards are in its paths.
"""

from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from fundusflow.common.files import hash_json
from fundusflow.common.layout import normalise_input_path
from fundusflow.jobs.code_hash import CodeHasher
from fundusflow.jobs.job_file import StepCall
from fundusflow.planning.job import JOB_TYPES, FieldRole, Job
from fundusflow.planning.resources import ExecutionEnvironment
from fundusflow.planning.specs import InputFile, InputGroup, JobSpec, format_job_key

_HASH_LENGTH = 8
_MAX_LABEL_LENGTH = 200


class JobTable:
    """Collects jobs, together with all the jobs that they depend on."""

    def __init__(self, hasher: CodeHasher, environment: ExecutionEnvironment) -> None:
        self._hasher = hasher
        self._environment = environment
        self._spec_by_identity: dict[int, JobSpec] = {}
        self._added_jobs: list[Job] = []  # Keeps each job alive, so that its id is not reused.
        self.specs: dict[str, dict[str, JobSpec]] = {rule: {} for rule in JOB_TYPES}

    def add_job(self, job: Job) -> JobSpec:
        """Add `job` and its dependencies to `specs`, and return its spec."""
        if id(job) not in self._spec_by_identity:
            spec = self._resolve_job(job)
            self.specs[job.rule][format_job_key(spec.wildcards)] = spec
            self._spec_by_identity[id(job)] = spec
            self._added_jobs.append(job)
        return self._spec_by_identity[id(job)]

    def _resolve_job(self, job: Job) -> JobSpec:
        wildcards: dict[str, str] = {}
        for parent in job.get_fields(FieldRole.PARENT).values():
            wildcards |= self.add_job(parent).wildcards
        wildcards |= job.get_fixed_wildcards()

        inputs = {}
        for name, value in job.get_fields(FieldRole.INPUT).items():
            files: list[InputFile] = []
            structure = self._flatten_input(value, files)
            inputs[name] = InputGroup(files=files, structure=structure)

        step = f"fundusflow.{job.step}"
        code_roots = sorted({step.replace(":", "."), *job.get_dynamic_modules()})
        code = self._hasher.compute_version(code_roots)
        call = StepCall(
            rule=job.rule,
            step=step,
            code_roots=code_roots,
            code_hash=code.hash,
            settings=to_jsonable_python(job.get_fields(FieldRole.SETTING)),
            context=job.get_fixed_wildcards(),
        )
        # A user's file counts by its checksum, which is a setting, and never by its path.
        dependencies = {
            name: [group.structure, [file.wildcards for file in group.files]]
            for name, group in inputs.items()
        }
        job_hash = hash_json([job.rule, call.settings, code.hash, code.libraries, dependencies])
        if job.hashed_wildcard:
            label = job.get_label()[:_MAX_LABEL_LENGTH]
            wildcards[job.hashed_wildcard] = f"{label}-{job_hash[:_HASH_LENGTH]}"
        return JobSpec(
            call=call,
            wildcards=wildcards,
            inputs=inputs,
            unread_inputs=job.unread_inputs,
            is_hashed=job.hashed_wildcard is not None,
            hash=job_hash,
            resources=self._environment.resolve_resources(job.estimate_resources()),
        )

    def _flatten_input(self, node: object, files: list[InputFile]) -> Any:
        """Append the files in `node` to `files`, and return `node` with their indices."""
        if node is None:
            return None
        if isinstance(node, dict):
            return {key: self._flatten_input(child, files) for key, child in node.items()}
        if isinstance(node, list | tuple):
            return [self._flatten_input(child, files) for child in node]
        if isinstance(node, Job):
            files.append(InputFile(rule=node.rule, wildcards=self.add_job(node).wildcards))
        elif isinstance(node, Path):
            files.append(InputFile(user_path=normalise_input_path(node)))
        else:
            raise TypeError(f"An `Input` field must hold jobs, paths or None; got {node!r}.")
        return len(files) - 1
