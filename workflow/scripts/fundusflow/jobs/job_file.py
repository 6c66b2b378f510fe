"""The JSON file that tells the runner which step to call, with which settings and files."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from fundusflow.common.files import hash_json, write_atomically
from fundusflow.common.layout import STATE

JOB_FILE_DIRECTORY = STATE / "jobs"


class StepCall(BaseModel):
    """The part of a job that the planner determines."""

    rule: str
    step: str
    """The function to call, as `module:function`."""
    code_roots: list[str]
    """The functions, modules and packages from which `code_hash` is computed."""
    code_hash: str
    settings: dict[str, Any]
    context: dict[str, str]
    """Wildcards, such as `study`, that are passed if the step has a parameter for them."""


class JobFile(BaseModel):
    """A step call together with the files that its rule declares."""

    call: StepCall
    inputs: dict[str, Any]
    """The step's input parameters: paths, nested in any lists and dictionaries."""
    input_paths: list[str]
    """Every input of the rule, including those that are not passed to the step."""
    outputs: dict[str, str]
    obsolete_outputs: list[str] = []
    """Files that an earlier config asked for and this one does not. The job deletes them."""
    reuse: bool
    """Whether the step may resume a checkpoint or copy from earlier outputs."""

    def write(self) -> Path:
        """Write the file under a name that its content determines, and return its path."""
        content = self.model_dump_json(indent=1).encode()
        path = JOB_FILE_DIRECTORY / f"{self.call.rule}-{hash_json(content.decode())[:12]}.json"
        if not path.is_file() or path.read_bytes() != content:
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(content)
        return path
