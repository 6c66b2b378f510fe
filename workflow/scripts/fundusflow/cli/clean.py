"""`fundusflow clean`: list or delete the intermediate files that no study uses."""

from collections import Counter
from pathlib import Path

from fundusflow.cleanup.unused_files import find_unused_files
from fundusflow.common.errors import UserError
from fundusflow.common.layout import RESULTS
from fundusflow.jobs.job_records import RECORD_DIRECTORY
from fundusflow.jobs.session import lock_results


def clean(path: Path, yes: bool) -> int:
    """Print the size of the unused files in each directory, and delete them if `yes` is set."""
    results_directory = path / RESULTS if (path / RESULTS).is_dir() else path
    if not any(results_directory.glob("datasets/*/excluded.csv")):
        raise UserError(f"{path} holds no results. Give a project, or its results directory.")
    if yes:
        lock_results(results_directory)
    unused_files = find_unused_files(results_directory)
    if not unused_files:
        print("Every artefact is in use.")
        return 0
    byte_counts = Counter[Path]()
    for file in unused_files:
        is_job_record = file.parent.name == RECORD_DIRECTORY
        byte_counts[file.parent.parent if is_job_record else file.parent] += file.stat().st_size
    for directory, byte_count in byte_counts.items():
        print(f"{byte_count / 1e6:9,.1f} MB  in {directory}")
    total = f"{len(unused_files):,} files, {byte_counts.total() / 1e6:,.1f} MB"
    if yes:
        _delete_files(unused_files, results_directory)
        print(f"Removed {total}.")
    else:
        print(f"No finished study uses these {total}. `fundusflow clean --yes` removes them.")
    return 0


def _delete_files(files: list[Path], results_directory: Path) -> None:
    """Delete `files`, and then those of their parent directories that are left empty."""
    directories = set()
    for file in files:
        file.unlink()
        directories |= {parent for parent in file.parents if results_directory in parent.parents}
    for directory in sorted(directories, reverse=True):
        if not directory.is_symlink() and not any(directory.iterdir()):
            directory.rmdir()
