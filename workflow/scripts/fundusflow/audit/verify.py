"""Run every check on a finished study."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from fundusflow.audit.checksums import check_shared_files, check_study_files
from fundusflow.audit.findings import Findings
from fundusflow.audit.folds import find_fold_problems
from fundusflow.audit.originals import check_originals
from fundusflow.audit.printed_tables import check_printed_tables
from fundusflow.audit.recomputation import check_statistics
from fundusflow.common.errors import UserError, format_unknown_name
from fundusflow.provenance.record import read_provenance


def verify_study(study_directory: Path, roots: Mapping[str, Path], check_images: bool) -> Findings:
    """Check one study. `roots` has the current path of each dataset that has moved."""
    findings = Findings()
    try:
        provenance = read_provenance(study_directory)
    except UserError as error:
        findings.problems.append(str(error))
        return findings
    check_study_files(study_directory, provenance, findings)
    check_shared_files(study_directory, provenance, findings)
    with _report_failure("its folds cannot be checked", study_directory, findings):
        findings.problems += find_fold_problems(study_directory)
    with _report_failure("its statistics cannot be recomputed", study_directory, findings):
        check_statistics(study_directory, provenance, findings)
    with _report_failure("its printed tables cannot be rebuilt", study_directory, findings):
        check_printed_tables(study_directory, provenance, findings)
    with _report_failure("its original data cannot be checked", study_directory, findings):
        check_originals(
            study_directory, provenance, findings, roots=roots, check_images=check_images
        )
    return findings


def assign_dataset_roots(
    arguments: Sequence[str], study_directories: list[Path]
) -> dict[str, Path]:
    """Parse the values of `--data`, which are `NAME=PATH`, or `PATH` if there is one dataset.

    Raises `UserError` for a value that would have no effect, so that none is silently ignored.
    """
    dataset_names: set[str] = set()
    for directory in study_directories:
        with suppress(UserError):  # `verify_study` reports a damaged record.
            provenance = read_provenance(directory)
            if provenance.format > 1 and not provenance.exported_from:
                dataset_names.update(provenance.datasets)
    roots = {}
    for argument in arguments:
        if not dataset_names:
            raise UserError(
                f"--data {argument}: no study here records the files of a dataset. An export and"
                " a study of release 0.2.0 do not."
            )
        name, separator, path = argument.partition("=")
        if not separator or (name not in dataset_names and Path(argument).exists()):
            if len(dataset_names) > 1:
                raise UserError(
                    f"--data {argument}: name the dataset, as in --data NAME={argument}. Choose"
                    f" from: {', '.join(sorted(dataset_names))}."
                )
            name, path = min(dataset_names), argument
        if name not in dataset_names:
            raise UserError(
                f"--data {argument}: {format_unknown_name('dataset', name, dataset_names)}"
            )
        if not path or not Path(path).expanduser().exists():
            raise UserError(f"--data {argument}: the path '{path}' does not exist.")
        roots[name] = Path(os.path.abspath(Path(path).expanduser()))
    return roots


@contextmanager
def _report_failure(description: str, study_directory: Path, findings: Findings) -> Iterator[None]:
    """Record an exception as a problem. A damaged table can raise almost any type."""
    try:
        yield
    except Exception as error:
        findings.problems.append(f"{study_directory}: {description} ({error!r})")
