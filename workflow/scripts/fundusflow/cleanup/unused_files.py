"""Find the shared artefacts that fundusflow wrote and that no study or dataset depends on.

A file counts as fundusflow's only if a job record lists it as an output. Any other file is kept:
it may be the user's, or the checkpoint of an unfinished training.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fundusflow.common.files import read_json
from fundusflow.common.layout import RESULTS
from fundusflow.jobs.job_records import RECORD_DIRECTORY, get_record_path, read_job_records
from fundusflow.provenance.record import FILE_NAME, read_provenance

_SHARED_DIRECTORIES = (
    *("images", "duplicates", "weights", "features", "splits", "fits"),
    "datasets/*/versions",
)
_PUBLISHED_DIRECTORIES = ("studies/*", "studies/*/features", "datasets/*")
_CHECKPOINTS = "fits/*/*/*/fold-*/checkpoint.pt"
_FORMAT_1_RECORDS = "jobs/**/*.receipt.json"
_FORMAT_1_STATE = (
    *("jobs/*/*.spec.json", "jobs/plans/*.json"),
    *("jobs/memo.json", "jobs/checksums.json", "jobs/run.lock"),
)
"""The files in which release 0.2.0 planned its jobs."""


@dataclass(frozen=True)
class _RecordedJob:
    record_path: Path
    outputs: set[Path]
    """The files that the job wrote."""
    lineage: set[Path]
    """The files of the job and of all the jobs that it depends on."""


def find_unused_files(results_directory: Path) -> list[Path]:
    """List the files that `clean` may delete, with their job records.

    Raises `UserError` if a study's provenance is damaged, since its files are then unknown.
    """
    shared_directories = _glob_all(results_directory, _SHARED_DIRECTORIES)
    jobs = list(_read_format_1_jobs(results_directory, shared_directories))
    for shared_directory in shared_directories:
        for records_directory in shared_directory.rglob(RECORD_DIRECTORY):
            jobs += _read_jobs(results_directory, records_directory.parent)

    used_files = _find_published_lineage(results_directory)
    used_files |= _find_unfinished_lineage(results_directory, jobs)
    unused_files = set(_glob_all(results_directory, _FORMAT_1_STATE))
    for job in jobs:
        if job.outputs.isdisjoint(used_files):
            unused_files |= {job.record_path, *job.outputs}
    return sorted(path for path in unused_files if path.is_file())


def _find_published_lineage(results_directory: Path) -> set[Path]:
    """Return the files that the outputs under studies/ and datasets/ depend on."""
    used_files = set()
    for path in results_directory.glob(f"studies/*/{FILE_NAME}"):
        used_files |= {results_directory / name for name in read_provenance(path.parent).files}
    for directory in _glob_all(results_directory, _PUBLISHED_DIRECTORIES):
        for job in _read_jobs(results_directory, directory):
            if any(path.exists() for path in job.outputs):
                used_files |= job.lineage
    return used_files


def _find_unfinished_lineage(results_directory: Path, jobs: list[_RecordedJob]) -> set[Path]:
    """Return the finished fits on each split that has a checkpoint, and what they depend on."""
    used_files = set()
    for checkpoint in results_directory.glob(_CHECKPOINTS):
        fits_directory = checkpoint.parents[2]
        splits_directory = results_directory / "splits" / Path(*fits_directory.parts[-2:])
        for job in jobs:
            if {fits_directory, splits_directory} & set(job.record_path.parents):
                used_files |= job.lineage
    return used_files


def _read_jobs(results_directory: Path, directory: Path) -> Iterator[_RecordedJob]:
    """Yield the jobs recorded in `directory`, except where it is a user's copy of another one."""
    for recorded_output, lineage in read_job_records(directory).items():
        first_output = _resolve_path(results_directory, recorded_output)
        if recorded_output not in lineage or first_output.parent != directory:
            continue
        outputs = {
            _resolve_path(results_directory, path) for path in lineage[recorded_output]["outputs"]
        }
        # Snakemake writes this file into each output that is a directory.
        outputs |= {path.with_name(".snakemake_timestamp") for path in outputs}
        lineage_paths = (path for job in lineage.values() for path in job["outputs"])
        yield _RecordedJob(
            record_path=get_record_path(first_output),
            outputs=outputs,
            lineage={_resolve_path(results_directory, path) for path in lineage_paths},
        )


def _read_format_1_jobs(
    results_directory: Path, shared_directories: list[Path]
) -> Iterator[_RecordedJob]:
    """Yield the jobs of release 0.2.0, with only their shared outputs."""
    for record_path in results_directory.glob(_FORMAT_1_RECORDS):
        with suppress(KeyError, TypeError, ValueError):  # A damaged record proves no ownership.
            outputs = set()
            for recorded_path in read_json(record_path)["outputs"]:
                path = _resolve_path(results_directory, recorded_path)
                if not set(path.parents).isdisjoint(shared_directories):
                    outputs.add(path)
            yield _RecordedJob(record_path, outputs, lineage=outputs)


def _resolve_path(results_directory: Path, recorded_path: str) -> Path:
    """Locate a path from a job record, in a results directory that may have been renamed."""
    return results_directory / Path(recorded_path).relative_to(RESULTS)


def _glob_all(directory: Path, patterns: Iterable[str]) -> list[Path]:
    return [path for pattern in patterns for path in directory.glob(pattern)]
