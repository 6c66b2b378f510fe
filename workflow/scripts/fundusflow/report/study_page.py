"""The report step: a study's one-file report, with its figures and tables as files too."""

from pathlib import Path
from typing import Any

from fundusflow.config.papers import PaperComparison
from fundusflow.config.study import Study
from fundusflow.evaluation.selection import Hybrids
from fundusflow.jobs.job_graph import build_job_graph, format_dot
from fundusflow.report import answer, lesions, networks, own_models
from fundusflow.report.checklist import build_checklist
from fundusflow.report.confounders import build_confounders
from fundusflow.report.cost import build_cost_blocks
from fundusflow.report.data_audit import build_data_section
from fundusflow.report.exports import export_sections
from fundusflow.report.files import StudyFiles
from fundusflow.report.flow_diagram import build_flow_diagram
from fundusflow.report.job_graph_section import build_job_graph_blocks
from fundusflow.report.leakage import build_leakage_audit
from fundusflow.report.methods import build_methods, compose_methods, write_manuscript_files
from fundusflow.report.misclassifications import (
    build_misclassifications,
    write_misclassification_page,
)
from fundusflow.report.page import build_section, extract_texts, write_page
from fundusflow.report.replication_section import build_replication
from fundusflow.report.result_sections import build_result_sections
from fundusflow.report.results import Results
from fundusflow.report.scored_models import describe_scored_models


def write_report(
    study: str,
    settings: Study,
    paper: PaperComparison | None,
    about: dict[str, dict[str, Any]],
    hybrids: Hybrids,
    inputs: StudyFiles,
    input_paths: list[Path],
    report: Path,
    dag: Path,
    figures: Path,
    exports: Path,
    methods: Path,
    references: Path,
    misclassification_page: Path,
    detector_name: str | None = None,
) -> dict[str, Any]:
    """Write the report and its companion files. Return the question and answer for the index."""
    results = Results(
        settings, [inputs.build_source(about[name]) for name in inputs.manifests], inputs
    )
    notices = describe_scored_models(inputs.scored_models)
    job_graph = build_job_graph(input_paths)
    dag.write_text(format_dot(job_graph), "utf-8")
    paragraphs = compose_methods(results)
    usages = {study: results.use}
    sections = [
        build_section("The answer", [*answer.build_answer(results), *notices]),
        *build_result_sections(results, hybrids),
        build_section("Confounders", build_confounders(results)),
        build_section("Misclassifications", build_misclassifications(results)),
        build_section("Lesions", lesions.build_outline_gallery(results, detector_name)),
        build_section("Tuning", own_models.build_tuning(results)),
        build_section("Learning curve", own_models.build_learning_curve(results)),
        build_section("Training", networks.build_training_blocks(results)),
        build_section("Fuzzy systems", networks.build_fuzzy_blocks(results)),
        build_section("Beside the paper", build_replication(results, paper)),
        build_section("Leakage audit", build_leakage_audit(results)),
        build_section("Time and memory", build_cost_blocks(results)),
        build_section("Flow of patients", build_flow_diagram(results)),
        *(build_data_section(source, [settings.target], usages) for source in results.sources),
        build_section("Methods", build_methods(paragraphs)),
    ]
    sections.append(build_section("Reporting checklist", build_checklist(sections)))
    sections.append(build_section("Jobs", build_job_graph_blocks(job_graph)))
    question = answer.build_question(results)
    write_page(report, f"Study: {study}", question, sections)
    write_misclassification_page(results, study, misclassification_page)
    write_manuscript_files(paragraphs, methods, references)
    export_sections(sections, figures, exports)
    networks.export_training_files(results, exports)
    texts = extract_texts(sections[0].blocks)
    return {"question": question, "answer": [[text.words, text.style] for text in texts]}
