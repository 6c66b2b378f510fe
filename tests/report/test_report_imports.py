"""A study's report renders tables, and has no way to compute a statistic."""

import ast

from fundusflow.common.layout import PACKAGE

STATISTICS_MODULES = ("fundusflow.evaluation", "fundusflow.scoring", "scipy", "sklearn")
COMPUTING_PREFIXES = ("compute_", "estimate_", "summarize_", "tabulate_", "compare_", "aggregate_")
COMPUTING_CLASSES = ("GroupBootstrap", "EvaluationSet", "PairedTests", "StudyAnalysis")
DATASET_PAGES = ("audit_page.py",)


def test_no_module_of_the_study_report_imports_a_statistic():
    computing_imports = []
    for path in (PACKAGE / "report").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith(STATISTICS_MODULES):
                is_library = not node.module.startswith("fundusflow")
                computing_imports += [
                    (path.name, alias.name)
                    for alias in node.names
                    if is_library or alias.name.startswith(COMPUTING_PREFIXES + COMPUTING_CLASSES)
                ]
    assert [entry for entry in computing_imports if entry[0] not in DATASET_PAGES] == []
