"""Write a study's export, and the key to its pseudonyms."""

import hashlib
import zipfile
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from fundusflow.audit.checksums import check_study_files
from fundusflow.audit.findings import Findings
from fundusflow.audit.study_paths import get_results_directory
from fundusflow.audit.verify import verify_study
from fundusflow.common.errors import UserError, format_first_items
from fundusflow.common.files import compute_sha256, write_atomically
from fundusflow.evaluation.study_tables import SETTINGS_FILE, TABLES
from fundusflow.export import image_tables
from fundusflow.export.page import export_report, is_safe_svg
from fundusflow.export.redaction import Redactor
from fundusflow.provenance.record import FILE_NAME, Provenance, read_provenance
from fundusflow.provenance.scored_sets import COHORT_FILES
from fundusflow.tables.csv_files import write_table
from fundusflow.tables.formulas import unescape_formula

_AGGREGATE_FILES = (
    *TABLES,
    SETTINGS_FILE,
    *("scored_models.csv", "external_clearance.csv", "without_seen.csv"),
    *("methods.md", "references.bib", "dag.dot"),
)
_JOB_FIELDS = ("rule", "step", "code", "machine", "seconds", "peak_mb", "requested_mb")
_README = """\
# Study: {study}

This archive was written by `fundusflow export`, for a reviewer.

- Open `report.html` in a browser. It needs no other file and no network.
- Run `fundusflow verify` on this archive or on this directory, to recompute the tables from the
  predictions.
- `provenance.json` has the settings, the versions of the software and the checksums.
- `dag.dot` has the jobs that made the study.

Image ids and patient ids are replaced by pseudonyms, to which only the author has the key. The
archive has no photograph, no file name and no fitted model.
"""


@dataclass(frozen=True)
class ExportSummary:
    """What the author should know about an export before sending it."""

    file_count: int
    kept_columns: list[str]
    """The columns of the label table that are in the export, because statistics use them."""
    withheld_columns: list[str]
    omitted_sections: list[str]


def export_study(study_directory: Path, archive_path: Path, key_path: Path) -> ExportSummary:
    """Write the archive and its key. Nothing is written unless the archive passes `verify`."""
    provenance = _read_exportable_provenance(study_directory)
    study_files = provenance.study_files
    tables = {
        name: image_tables.read_text_table(study_directory / name)
        for name in image_tables.IMAGE_TABLES
        if name in study_files
    }
    all_tables = [*tables.values(), *_read_listings(study_directory, provenance)]
    redactor = Redactor(image_tables.list_identifiers(all_tables))
    key = image_tables.build_key(tables.values(), redactor)
    cohort = pd.concat([tables[name] for name in COHORT_FILES if name in tables])
    label_columns = image_tables.list_label_columns(cohort)
    kept_columns = image_tables.list_analysed_columns(study_directory, label_columns)
    withheld_columns = [name for name in label_columns if name not in kept_columns]

    members = {"README.md": _README.format(study=provenance.study)}
    for name, table in tables.items():
        exported = image_tables.pseudonymise_table(table, key, kept_columns, redactor)
        members[name] = exported.to_csv(index=False, lineterminator="\n")
    for name in _AGGREGATE_FILES:
        if name in study_files and name not in image_tables.IMAGE_TABLES:
            members[name] = redactor.redact(_read_text(study_directory / name))
    report = export_report(_read_text(study_directory / "report.html"), redactor, set(members))
    members["report.html"] = report.html
    for name in study_files:
        path = Path(name)
        if path.parent.name == "tables" and path.stem in report.block_names:
            members[name] = redactor.redact(_read_text(study_directory / name))
        elif path.match("figures/*.svg") and path.stem in report.block_names:
            svg = _read_text(study_directory / name)
            if is_safe_svg(svg, redactor):
                members[name] = svg

    exported_provenance = _export_provenance(provenance, members, redactor).model_copy(
        update={
            "exported_from": compute_sha256(study_directory / FILE_NAME),
            "withheld_columns": withheld_columns,
        }
    )
    with (
        write_atomically(archive_path) as temporary_archive,
        write_atomically(key_path) as temporary_key,
    ):
        _write_verified_archive(members, exported_provenance, temporary_archive)
        temporary_key.touch(mode=0o600)
        write_table(_tabulate_key(key, cohort), temporary_key)
    return ExportSummary(len(members) + 1, kept_columns, withheld_columns, report.omitted_sections)


def _read_exportable_provenance(study_directory: Path) -> Provenance:
    """Refuse an altered study, since its export would have new and valid checksums."""
    provenance = read_provenance(study_directory)
    if provenance.exported_from:
        raise UserError(f"{study_directory} is already an export.")
    if provenance.format < 3 or "report.html" not in provenance.study_files:
        raise UserError(
            f"{study_directory} has no report that this release can export. It is from an earlier"
            " release or from the history. Run the study again, and export results/studies/NAME."
        )
    findings = Findings()
    check_study_files(study_directory, provenance, findings)
    if findings.problems:
        raise UserError(
            f"{format_first_items(findings.problems, 3)}. Run the study again before exporting."
        )
    return provenance


def _read_listings(study_directory: Path, provenance: Provenance) -> list[pd.DataFrame]:
    """Return the ids of the datasets' other images too, such as the excluded ones."""
    tables = [
        pd.DataFrame({"image_id": list(rows["hashes"])}) for rows in provenance.label_rows.values()
    ]
    if results_directory := get_results_directory(study_directory):
        for name in provenance.datasets:
            path = results_directory / "datasets" / name / "listing.csv"
            if path.is_file():
                tables.append(image_tables.read_text_table(path))
    return tables


def _export_provenance(
    provenance: Provenance, members: dict[str, str], redactor: Redactor
) -> Provenance:
    """Return a record of the exported files, without paths, label rows or the jobs' notes."""
    datasets = {}
    for name, source in provenance.datasets.items():
        settings = source["request"]["dataset"]
        kept_settings = {key: settings.get(key) for key in ("format", "show_images")}
        datasets[name] = {"request": {"dataset": kept_settings}, "labels": source["labels"]}
    jobs = [{key: job[key] for key in _JOB_FIELDS if key in job} for job in provenance.jobs]
    files = {
        provenance.study_prefix + name: hashlib.sha256(text.encode()).hexdigest()
        for name, text in sorted(members.items())
    }
    return Provenance(
        study=provenance.study,
        finished_at=provenance.finished_at,
        code=provenance.code,
        machines=provenance.machines,
        settings=_redact_values(provenance.settings, redactor),
        seeds=provenance.seeds,
        datasets=datasets,
        ensembles=provenance.ensembles,
        packages=provenance.packages,
        devices=provenance.devices,
        weights=_redact_values(provenance.weights, redactor),
        files=files,
        jobs=jobs,
    )


def _redact_values(value: Any, redactor: Redactor) -> Any:
    if isinstance(value, dict):
        return {key: _redact_values(item, redactor) for key, item in value.items()}
    if isinstance(value, list):
        return [_redact_values(item, redactor) for item in value]
    return redactor.redact(value) if isinstance(value, str) else value


def _write_verified_archive(members: dict[str, str], provenance: Provenance, path: Path) -> None:
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        for name, text in members.items():
            (directory / name).parent.mkdir(exist_ok=True)
            (directory / name).write_bytes(text.encode())
        provenance.write(directory / FILE_NAME)
        if problems := verify_study(directory, roots={}, check_images=False).problems:
            messages = [
                problem.removeprefix(str(directory)).lstrip("/\\: ") for problem in problems
            ]
            raise UserError(
                "the export would fail `verify`, so it was not written:"
                f" {format_first_items(messages, 3)}. If the study itself verifies, check that no"
                " column in `subgroups`, `readers` or `split.by` holds patient ids or file names."
            )
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name in sorted([*members, FILE_NAME]):
                archive.write(directory / name, name)


def _tabulate_key(key: dict[str, dict[str, str]], cohort: pd.DataFrame) -> pd.DataFrame:
    paths = dict(zip(cohort["image_id"], cohort["path"], strict=True))
    rows = []
    for column, pseudonyms in key.items():
        for original, pseudonym in pseudonyms.items():
            path = paths.get(original, "") if column == "image_id" else ""
            rows.append([pseudonym, column, unescape_formula(original), unescape_formula(path)])
    return pd.DataFrame(rows, columns=["pseudonym", "column", "original", "path"])


def _read_text(path: Path) -> str:
    return path.read_bytes().decode()
