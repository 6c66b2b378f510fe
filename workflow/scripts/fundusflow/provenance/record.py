"""The file provenance.json: how a study was made, and the checksum of every file that it made."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fundusflow.common.errors import UserError
from fundusflow.common.files import hash_json, read_json, write_json

FILE_NAME = "provenance.json"
FORMAT = 3


class Provenance(BaseModel):
    """A provenance record of any format. A field that an older format lacks is empty."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    format: int = FORMAT
    study: str
    finished_at: str | None = None
    """The time in UTC, in ISO 8601 format. Since format 3."""
    code: dict[str, Any]
    """The release as `version`, and a hash of the jobs' code as `sha256`. Since format 3, also
    the git `commit` and whether the checkout `is_modified`, both null if unknown."""
    machines: list[dict[str, str]] = Field(default_factory=list)
    """Each combination of `python`, `system` and `processor` that ran a job. Since format 3."""
    settings: dict[str, Any]
    seeds: dict[str, int] = Field(default_factory=dict)
    datasets: dict[str, Any] = Field(default_factory=dict)
    """Since format 2, the content of each dataset's source.json."""
    label_rows: dict[str, Any] = Field(default_factory=dict)
    """A `LabelRows` for each dataset. Since format 3."""
    ensembles: dict[str, Any] = Field(default_factory=dict)
    packages: dict[str, str] = Field(default_factory=dict)
    devices: list[dict[str, str]] = Field(default_factory=list)
    weights: list[dict[str, str]] = Field(default_factory=list)
    files: dict[str, str]
    """The SHA-256 of each file, by its path relative to the results directory."""
    jobs: list[dict[str, Any]] = Field(default_factory=list)
    exported_from: str | None = None
    """In an export, the SHA-256 of the original study's provenance.json."""
    withheld_columns: list[str] = Field(default_factory=list)
    """In an export, the columns of the label table that were left out of cohort.csv."""

    @property
    def study_prefix(self) -> str:
        """The prefix of the keys of `files` that are in the study's own directory."""
        return f"studies/{self.study}/"

    @property
    def study_files(self) -> dict[str, str]:
        """The SHA-256 of the study's own files, by their path relative to its directory."""
        return {
            path.removeprefix(self.study_prefix): sha256
            for path, sha256 in self.files.items()
            if path.startswith(self.study_prefix)
        }

    def write(self, path: Path) -> None:
        """Write the record with a `seal`, a hash of its content that reveals later edits."""
        content = self.model_dump(mode="json")
        write_json(path, {**content, "seal": hash_json(content)})


def read_provenance(directory: Path) -> Provenance:
    """Read the record in `directory`. Raise `UserError` if it is missing, altered or too new."""
    path = directory / FILE_NAME
    try:
        content = read_json(path)
        is_unaltered = content.pop("seal") == hash_json(content)
        is_too_new = content["format"] > FORMAT
    except (OSError, ValueError, KeyError, AttributeError, TypeError):
        raise UserError(f"{path}: missing or unreadable. Has the run finished?") from None
    if not is_unaltered:
        raise UserError(f"{path}: altered since it was written")
    if is_too_new:
        raise UserError(f"{path}: has format {content['format']}. Upgrade fundusflow to read it.")
    try:
        return Provenance.model_validate(content)
    except ValidationError:
        raise UserError(f"{path}: is not a provenance record of fundusflow") from None
