"""The record that each job leaves beside its outputs.

A record file also holds the records of all the jobs that its job depends on, so they remain known
after intermediate files are deleted.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from fundusflow.common.files import compute_sha256, read_json, write_json

FORMAT = 2
RECORD_DIRECTORY = ".receipts"
_LOCATION_DEPENDENT_FILES = ("listing.csv", "source.json")
"""They change when a dataset moves, so they are in no other job's lineage."""

JobRecord = dict[str, Any]
"""A job's rule, settings, inputs, code, packages, time, memory and notes. Its `outputs` maps the
path of each file that it wrote to the file's checksum."""
Lineage = dict[str, JobRecord]
"""Records by their job's first output. In a record file, the last is that of the file's own job."""


def get_record_path(first_output: Path) -> Path:
    """Return the path of the record file of the job whose first output this is."""
    return first_output.parent / RECORD_DIRECTORY / f"{first_output.name}.json"


def write_job_record(record: JobRecord, outputs: list[Path], ancestors: Lineage) -> None:
    """Write the record file of a finished job, with the checksum and size of each output file."""
    checksums = compute_checksums(outputs)
    content = {
        "format": FORMAT,
        "made": [str(path) for path in outputs],
        "sizes": {path: Path(path).stat().st_size for path in checksums},
        "jobs": ancestors | {str(outputs[0]): record | {"outputs": checksums}},
    }
    write_json(get_record_path(outputs[0]), content, indent=None)


def compute_checksums(outputs: Iterable[Path]) -> dict[str, str]:
    """Return the checksum of each file in `outputs`, which are files or directories."""
    paths = (path for output in outputs for path in (output, *sorted(output.rglob("*"))))
    return {path.as_posix(): compute_sha256(path) for path in paths if path.is_file()}


def read_job_records(directory: Path) -> dict[str, Lineage]:
    """Return the lineage of each output in `directory`. Damaged record files are skipped."""
    lineage_by_output: dict[str, Lineage] = {}
    for path in sorted((directory / RECORD_DIRECTORY).glob("[!.]*.json")):
        with suppress(KeyError, OSError, TypeError, ValueError):
            content = read_json(path)
            lineage_by_output |= {output: dict(content["jobs"]) for output in content["made"]}
    return lineage_by_output


def collect_lineage(files: Iterable[Path]) -> Lineage:
    """Return the records of all the jobs that `files` depend on.

    A file without a record gets one that has an empty `rule` and only the file's checksum.
    """
    files = [file for file in files if file.name not in _LOCATION_DEPENDENT_FILES]
    directories = {file.parent for file in files}
    records_by_directory = {directory: read_job_records(directory) for directory in directories}
    lineage: Lineage = {}
    for file in files:
        if file_lineage := records_by_directory[file.parent].get(str(file)):
            lineage |= file_lineage
        else:
            checksums = compute_checksums([file])
            lineage[str(file)] = {"rule": "", "notes": {}, "packages": {}, "outputs": checksums}
    return lineage
