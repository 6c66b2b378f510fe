"""Check that a study's label tables and photographs are still those that it read."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from fundusflow.audit.findings import Findings
from fundusflow.audit.study_paths import get_results_directory
from fundusflow.common.errors import UserError, format_first_items
from fundusflow.common.files import compute_sha256
from fundusflow.common.parallel import count_available_cores, map_in_threads
from fundusflow.datasets.source import Source, hash_labels
from fundusflow.images.locations import LocationReader, join_location, split_location
from fundusflow.provenance.label_rows import LabelRows
from fundusflow.provenance.record import Provenance
from fundusflow.provenance.scored_sets import read_cohort
from fundusflow.tables.csv_files import read_table


def check_originals(
    study_directory: Path,
    provenance: Provenance,
    findings: Findings,
    *,
    roots: Mapping[str, Path],
    check_images: bool,
) -> None:
    """Check each dataset's labels and photographs. `roots` has the paths of those that moved."""
    if provenance.exported_from:
        findings.not_checked.append("the label tables and photographs, which an export omits")
        return
    results_directory = get_results_directory(study_directory)
    project_directory = results_directory.parent if results_directory else Path.cwd()
    cohort = read_cohort(study_directory)
    for name, record in provenance.datasets.items():
        dataset_directory = results_directory / "datasets" / name if results_directory else None
        if provenance.format == 1:
            _check_format_1_dataset(name, dataset_directory, findings, check_images)
            continue
        source = Source.model_validate(record)
        recorded_root = Path(os.path.abspath(project_directory / source.root))
        root = roots.get(name, recorded_root)
        label_files = _locate_label_files(source, root, recorded_root)
        if not root.exists():
            are_labels_same = bool(label_files) and not _list_changed_files(label_files)
            subject = "photographs" if are_labels_same else "labels and photographs"
            findings.not_checked.append(f"the {subject} of {name} (give --data {name}=PATH)")
            continue
        recorded_rows = _find_recorded_rows(provenance, name, source, dataset_directory)
        _check_labels(source, root, label_files, recorded_rows, findings)
        if check_images:
            images = cohort[cohort["dataset"] == name]
            locations = join_location(str(root), "") + images["path"]
            findings.problems += _check_images(dict(zip(locations, images["sha256"], strict=True)))
        else:
            findings.not_checked.append(f"the photographs of {name} (--no-images)")


def _locate_label_files(source: Source, root: Path, recorded_root: Path) -> dict[Path, str]:
    """Return the recorded checksum of each label table, by the path that the table has now.

    A table outside the photographs' directory may have moved with them, or stayed where it was.
    """
    checksums = {}
    for relative_path, sha256 in source.label_files.items():
        path = Path(os.path.normpath(root / relative_path))
        recorded_path = Path(os.path.normpath(recorded_root / relative_path))
        if recorded_path.is_file():
            is_outside_root = not path.is_relative_to(root)
            if not path.is_file() or (is_outside_root and compute_sha256(path) != sha256):
                path = recorded_path
        checksums[path] = sha256
    return checksums


def _list_changed_files(checksums: dict[Path, str]) -> list[Path]:
    return [
        path
        for path, sha256 in checksums.items()
        if not path.is_file() or compute_sha256(path) != sha256
    ]


def _find_recorded_rows(
    provenance: Provenance, name: str, source: Source, dataset_directory: Path | None
) -> LabelRows | None:
    """Return the rows that the study read. Format 2 has them only while its listing is current."""
    if name in provenance.label_rows:
        return LabelRows(**provenance.label_rows[name])
    if dataset_directory and (dataset_directory / "listing.csv").is_file():
        listing = (dataset_directory / "listing.csv").read_bytes().decode()
        if hash_labels(listing) == source.labels:
            return LabelRows.from_listing(listing)
    return None


def _check_labels(
    source: Source,
    root: Path,
    label_files: dict[Path, str],
    recorded_rows: LabelRows | None,
    findings: Findings,
) -> None:
    """Report altered and removed rows. Appended rows, or another way of saving, are no problem."""
    if missing_paths := [path for path in label_files if not path.is_file()]:
        findings.problems += [f"{path}: missing" for path in missing_paths]
        return
    changed_paths = _list_changed_files(label_files)
    if label_files and not changed_paths:
        return
    location = format_first_items(changed_paths or [root])
    try:
        listing = source.list_again(root, list(label_files))
    except UserError as error:
        findings.problems.append(f"{location}: its labels can no longer be read ({error})")
        return
    if hash_labels(listing) == source.labels:
        return
    problem = f"{location}: its labels were altered since the study read it"
    if recorded_rows is None:
        findings.problems.append(f"{problem}, or rows were appended")
        return

    recorded = recorded_rows.hashes
    current = LabelRows.from_listing(listing, recorded_rows.columns).hashes
    altered_ids = [key for key in recorded if key in current and current[key] != recorded[key]]
    removed_ids = [key for key in recorded if key not in current]
    for change, image_ids in (("changed", altered_ids), ("removed", removed_ids)):
        if image_ids:
            findings.problems.append(
                f"{problem}: {len(image_ids):,} row(s) {change} ({format_first_items(image_ids)})"
            )
    if appended_count := len(current.keys() - recorded.keys()):
        findings.notes.append(
            f"{location} has {appended_count:,} appended row(s), which the study did not use"
        )


def _check_format_1_dataset(
    name: str, dataset_directory: Path | None, findings: Findings, check_images: bool
) -> None:
    """Format 1 has no checksum of the labels, and has absolute paths in the dataset's manifest."""
    findings.not_checked.append(f"the labels of {name}, of which release 0.2.0 kept no checksum")
    checksums = {}
    if check_images and dataset_directory and (dataset_directory / "manifest.csv").exists():
        manifest = read_table(dataset_directory / "manifest.csv")
        checksums = dict(zip(manifest["path"], manifest["sha256"], strict=True))
    paths = (Path(split_location(location)[0]) for location in checksums)
    if any(path.is_absolute() and path.exists() for path in paths):
        findings.problems += _check_images(checksums)
    else:
        findings.not_checked.append(f"the photographs of {name}")


def _check_images(checksums: dict[str, str]) -> Iterator[str]:
    """Yield a message for each location in `checksums` whose file is missing or altered."""
    reader = LocationReader()

    def check_image(location: str) -> str | None:
        try:
            sha256 = hashlib.sha256(reader.read(location)).hexdigest()
        except OSError:
            return f"{location}: missing"
        if sha256 != checksums[location]:
            return f"{location}: altered since the study read it"
        return None

    yield from filter(
        None, map_in_threads(check_image, list(checksums), count_available_cores(), "Images")
    )
