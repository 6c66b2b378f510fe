"""Compare a study's files with the checksums in its provenance record."""

from pathlib import Path

from fundusflow.audit.findings import Findings
from fundusflow.audit.study_paths import get_results_directory
from fundusflow.common.files import compute_sha256
from fundusflow.common.layout import RESULTS
from fundusflow.common.parallel import count_available_cores, map_in_threads
from fundusflow.jobs.job_records import read_job_records
from fundusflow.provenance.record import Provenance


def check_study_files(study_directory: Path, provenance: Provenance, findings: Findings) -> None:
    """Check that each of the study's own files exists and is unaltered."""
    expected_checksums = provenance.study_files
    checksums = _compute_checksums(study_directory, list(expected_checksums))
    for name, expected in expected_checksums.items():
        if name not in checksums:
            findings.problems.append(f"{study_directory / name}: missing")
        elif checksums[name] != expected:
            findings.problems.append(f"{study_directory / name}: altered since it was made")
    findings.checksummed_files |= checksums.keys()
    for path in sorted((study_directory / "model").glob("[!.]*")):
        if path.is_file() and f"model/{path.name}" not in expected_checksums:
            findings.problems.append(f"{path}: not made by the study")
    for path in sorted([*study_directory.glob("[!.]*.csv"), *study_directory.glob("tables/[!.]*")]):
        name = path.relative_to(study_directory).as_posix()
        if name not in expected_checksums:
            findings.not_checked.append(f"{name}, which the provenance does not list")


def check_shared_files(study_directory: Path, provenance: Provenance, findings: Findings) -> None:
    """Check the intermediate files that the study used, where they still exist."""
    names = [name for name in provenance.files if not name.startswith(provenance.study_prefix)]
    unchecked_count = len(names)
    if results_directory := get_results_directory(study_directory):
        for name, sha256 in _compute_checksums(results_directory, names).items():
            if sha256 != provenance.files[name]:
                if _was_rebuilt(results_directory, name, sha256):
                    continue
                findings.problems.append(f"{results_directory / name}: altered since it was made")
            unchecked_count -= 1
    if unchecked_count:
        findings.not_checked.append(
            f"{unchecked_count:,} intermediate files, since removed or rebuilt"
        )


def _compute_checksums(directory: Path, names: list[str]) -> dict[str, str]:
    """Return the SHA-256 of those files in `names` that exist."""
    existing_names = [name for name in names if (directory / name).is_file()]
    paths = [directory / name for name in existing_names]
    return dict(
        zip(
            existing_names,
            map_in_threads(compute_sha256, paths, count_available_cores()),
            strict=True,
        )
    )


def _was_rebuilt(results_directory: Path, name: str, sha256: str) -> bool:
    """Return whether a later job, such as one of another study, wrote this content."""
    recorded_path = (RESULTS / name).as_posix()
    lineage = read_job_records((results_directory / name).parent).get(recorded_path, {})
    return any(job["outputs"].get(recorded_path) == sha256 for job in lineage.values())
