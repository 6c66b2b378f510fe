"""`fundusflow verify`: check finished studies, and print what was and was not checked."""

import sys
import textwrap
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from fundusflow.audit.findings import Findings
from fundusflow.audit.study_paths import open_studies
from fundusflow.audit.verify import assign_dataset_roots, verify_study

_MAX_PRINTED_PROBLEMS = 20
_LINE_WIDTH = 100


def verify(path: Path, no_images: bool, data: list[str]) -> int:
    """Verify each study at `path`, and return 1 if any fails."""
    has_failure = False
    with open_studies(path) as study_directories:
        roots = assign_dataset_roots(data, study_directories)
        for directory in study_directories:
            findings = verify_study(directory, roots, check_images=not no_images)
            for problem in findings.problems[:_MAX_PRINTED_PROBLEMS]:
                is_extracted = path.is_file() and directory.name == path.name
                message = problem.replace(str(directory), str(path)) if is_extracted else problem
                print(message, file=sys.stderr)
            _print_summary(directory.name, findings)
            has_failure |= bool(findings.problems)
    return 1 if has_failure else 0


def _print_summary(study: str, findings: Findings) -> None:
    problem_count = len(findings.problems)
    verdict = f"FAILED, with {problem_count:,} problem(s)" if problem_count else "verified"
    print(f"{study}: {verdict}")
    recomputed = _summarise_files(findings.recomputed_files)
    if findings.recomputed_page_tables:
        recomputed.append(f"{findings.recomputed_page_tables} tables in report.html")
    checksummed = _summarise_files(findings.checksummed_files - findings.recomputed_files)
    lines = []
    if recomputed:
        lines.append(f"Recomputed: {', '.join(recomputed)}.")
    if checksummed:
        lines.append(f"Checksummed only: {', '.join(checksummed)}.")
    lines += [f"Note: {note}." for note in findings.notes]
    lines += [f"Not checked: {subject}." for subject in findings.not_checked]
    for line in lines:
        print(
            textwrap.fill(
                line,
                _LINE_WIDTH,
                initial_indent="  ",
                subsequent_indent="    ",
                break_long_words=False,
                break_on_hyphens=False,
            )
        )


def _summarise_files(names: Iterable[str]) -> list[str]:
    """Name each file and each printed table, and count the files of the other directories."""
    file_names = []
    table_names = set()
    counts = Counter[str]()
    for path in map(Path, sorted(names)):
        directory, *nested_parts = path.parts
        if path.name.startswith("."):
            continue
        if not nested_parts:
            file_names.append(path.name)
        elif directory == "tables":
            table_names.add(path.with_suffix(".*").as_posix())
        else:
            counts[directory] += 1
    summaries = [f"{count} files in {directory}/" for directory, count in counts.items()]
    return [*file_names, *sorted(table_names), *summaries]
