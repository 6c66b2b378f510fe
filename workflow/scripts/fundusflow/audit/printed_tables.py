"""Render a study's results again, and compare them with report.html and the files in tables/.

They are rendered from the stored statistics, which `recomputation` checks against the predictions.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fundusflow import __version__
from fundusflow.audit.findings import Findings
from fundusflow.audit.html_tree import Element, parse_html
from fundusflow.audit.recomputation import find_csv_difference
from fundusflow.config.study import Study
from fundusflow.config.summary import describe_dataset
from fundusflow.datasets.settings import Dataset
from fundusflow.evaluation.settings import AnalysisSettings
from fundusflow.evaluation.study_tables import SETTINGS_FILE, TABLES
from fundusflow.provenance.record import Provenance
from fundusflow.report.answer import build_answer
from fundusflow.report.confounders import build_confounders
from fundusflow.report.exports import export_sections
from fundusflow.report.files import StudyFiles
from fundusflow.report.leakage import build_leakage_audit
from fundusflow.report.own_models import build_learning_curve
from fundusflow.report.page import Block, Cards, Figure, Section, build_section, write_page
from fundusflow.report.replication_section import build_replication_from_statistics
from fundusflow.report.result_sections import build_result_sections
from fundusflow.report.results import Results
from fundusflow.report.sources import Source

_REPORT_FILE = "report.html"


def check_printed_tables(study_directory: Path, provenance: Provenance, findings: Findings) -> None:
    """Check the report's headline figures, and the tables and sentences of its results."""
    if provenance.format < 3 or _REPORT_FILE not in provenance.study_files:
        return
    if provenance.code["version"] != __version__:
        findings.not_checked.append(
            "whether the report shows the statistics, which only release"
            f" {provenance.code['version']} can render in the same way"
        )
        return
    with TemporaryDirectory() as temporary_directory:
        expected_directory = Path(temporary_directory)
        sections = _build_sections(study_directory, provenance)
        write_page(expected_directory / _REPORT_FILE, "", "", sections)
        export_sections(sections, expected_directory / "figures", expected_directory / "tables")
        _compare_table_files(study_directory, expected_directory, findings)
        _compare_pages(study_directory, expected_directory, findings)


def _build_sections(study_directory: Path, provenance: Provenance) -> list[Section]:
    """Return the sections that need only the study's tables, without their figures."""
    results = _load_results(study_directory, provenance)
    settings = AnalysisSettings.model_validate_json((study_directory / SETTINGS_FILE).read_bytes())
    sections = [
        build_section("The answer", _build_headline(results)),
        *build_result_sections(results, settings.hybrids),
        build_section("Confounders", build_confounders(results)),
        build_section("Learning curve", build_learning_curve(results)),
        build_section("Beside the paper", build_replication_from_statistics(results)),
        build_section("Leakage audit", build_leakage_audit(results)),
    ]
    for part in sections:
        part.blocks = [block for block in part.blocks if not isinstance(block, Figure)]
    return sections


def _build_headline(results: Results) -> Iterator[Block]:
    """Yield the answer up to its cards. The later sentences need the model directory."""
    for block in build_answer(results):
        yield block
        if isinstance(block, Cards):
            return


def _load_results(study_directory: Path, provenance: Provenance) -> Results:
    """Describe the study with only the files in its own directory, which an export has too."""
    sources = []
    for name, record in provenance.datasets.items():
        settings = record["request"]["dataset"]
        dataset = Dataset.model_construct(
            format=settings["format"], show_images=settings["show_images"]
        )
        sources.append(Source.model_construct(**describe_dataset(name, dataset)))
    paths: dict[str, Any] = {
        name: study_directory / f"{name}.csv"
        for name in ("predictions", "splits", "cohort", "left_out", "scored_models")
    }
    clearance = study_directory / "external_clearance.csv"
    files = StudyFiles.model_construct(
        **paths,
        statistics=[study_directory / name for name in TABLES],
        model=study_directory / "model",
        external_clearance=clearance if clearance.exists() else None,
    )
    return Results(Study.model_validate(provenance.settings["study"]), sources, files)


def _compare_table_files(
    study_directory: Path, expected_directory: Path, findings: Findings
) -> None:
    for expected_path in sorted((expected_directory / "tables").iterdir()):
        name = f"tables/{expected_path.name}"
        path = study_directory / name
        stored = path.read_bytes().decode() if path.is_file() else ""
        expected = expected_path.read_bytes().decode()
        if path.suffix == ".csv":
            is_same = find_csv_difference(stored, expected) is None
        else:
            is_same = stored.splitlines() == expected.splitlines()
        if not is_same:
            findings.problems.append(f"{path}: does not follow from the study's statistics")
        findings.recomputed_files.add(name)


def _compare_pages(study_directory: Path, expected_directory: Path, findings: Findings) -> None:
    path = study_directory / _REPORT_FILE
    stored_sections = _read_sections(path)
    for section_id, expected_section in _read_sections(expected_directory / _REPORT_FILE).items():
        stored_blocks = _list_blocks(stored_sections.get(section_id, Element("section")))
        stored_texts = {_normalise_text(block) for block in stored_blocks}
        for block in _list_blocks(expected_section):
            text = _normalise_text(block)
            if text not in stored_texts:
                findings.problems.append(
                    f'{path}: in the section {section_id}, "{text[:60]}..." does not follow from'
                    " the study's statistics"
                )
            findings.recomputed_page_tables += len(list(block.iterate("table")))


def _read_sections(path: Path) -> dict[str, Element]:
    page = parse_html(path.read_text("utf-8"))
    return {element.attributes["id"]: element for element in page.iterate("section")}


def _list_blocks(parent: Element) -> list[Element]:
    return [child for child in parent.children if isinstance(child, Element)]


def _normalise_text(block: Element) -> str:
    """Return a block's words, without tags such as `in the model folder`, which need the model."""
    for element in block.iterate():
        if element.attributes.get("class") == "tag":
            element.children = []
    return " ".join(block.get_text().split())
