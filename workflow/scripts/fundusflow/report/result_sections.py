"""The sections of a study's report that show nothing but its tables of statistics."""

from fundusflow.evaluation.selection import Hybrids
from fundusflow.report.comparison import build_model_comparison, build_preprocessing_comparison
from fundusflow.report.curves import build_errors_and_curves
from fundusflow.report.hybrids import build_hybrid_tables
from fundusflow.report.leaderboard import build_leaderboard
from fundusflow.report.other_sets import build_other_set_sections
from fundusflow.report.page import Section, build_section
from fundusflow.report.results import Results
from fundusflow.report.screening import build_screening
from fundusflow.report.subgroups import build_readers, build_subgroups


def build_result_sections(results: Results, hybrids: Hybrids) -> list[Section]:
    """Return the sections from the leaderboard to the last external dataset."""
    own_set = results.own_set
    return [
        build_section("Leaderboard", build_leaderboard(results)),
        build_section("Screening", build_screening(results, own_set)),
        build_section("Errors and curves", build_errors_and_curves(results, own_set)),
        build_section("Model comparison", build_model_comparison(results)),
        build_section("Backbones and classifiers", build_hybrid_tables(results, hybrids)),
        build_section("Preprocessing", build_preprocessing_comparison(results)),
        build_section("Subgroups", build_subgroups(results, own_set)),
        build_section("Readers", build_readers(own_set)),
        *build_other_set_sections(results),
    ]
