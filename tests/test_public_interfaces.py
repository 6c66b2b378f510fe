"""The source uses only the public interfaces of other projects, and patches none of them."""

import ast

import pytest

from fundusflow.common.layout import PACKAGE

MOCK_MODULES = ("unittest.mock", "mock")


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def list_imports(tree):
    """Yield each import's line number, full dotted name, and the local name that it binds."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield node.lineno, alias.name, alias.asname or alias.name.split(".")[0]
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield node.lineno, f"{node.module}.{alias.name}", alias.asname or alias.name


def find_violations(source):
    """Return the line number and name of each mock import and each private name of a library."""
    tree = ast.parse(source)
    violations = []
    library_names = set()
    for line_number, dotted_name, local_name in list_imports(tree):
        parts = dotted_name.split(".")
        if parts[0] == "fundusflow":
            continue
        library_names.add(local_name)
        is_mock = any(f"{dotted_name}.".startswith(f"{module}.") for module in MOCK_MODULES)
        if is_mock or any(is_private(part) for part in parts):
            violations.append((line_number, dotted_name))
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and is_private(node.attr):
            dotted_name = ast.unparse(node)
            # `os._exit` is documented, despite its name.
            if dotted_name.split(".")[0] in library_names and dotted_name != "os._exit":
                violations.append((node.lineno, dotted_name))
    return violations


@pytest.mark.parametrize(
    ("source", "is_forbidden"),
    [
        ("from unittest.mock import patch", True),
        ("from unittest import mock", True),
        ("def load():\n    from timm.models._hub import download_cached_file", True),
        ("from sklearn.utils import _safe_indexing", True),
        ("import torch\ntorch.cpu._is_avx512_bf16_supported()", True),
        ("import torch\nprint(torch.__version__)", False),
        ("from __future__ import annotations", False),
    ],
)
def test_checker_recognises_violations(source, is_forbidden):
    assert bool(find_violations(source)) == is_forbidden


def test_source_uses_no_private_name_of_a_library_and_no_mock():
    violations = []
    for path in sorted(PACKAGE.rglob("*.py")):
        for line_number, name in find_violations(path.read_text()):
            violations.append(f"{path.relative_to(PACKAGE)}:{line_number}: {name}")
    assert violations == []
