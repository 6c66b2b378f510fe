"""A job's code hash changes exactly when its result can."""

import shutil

import pytest

from fundusflow.common.layout import PACKAGE
from fundusflow.jobs import libraries
from fundusflow.jobs.code_hash import CodeHasher
from fundusflow.jobs.source_index import index_module
from fundusflow.planning.plan import load_job_types
from helpers import write_file

STEP = '''
"""A module."""
import logging
from fundusflow import helper
from fundusflow.helper import scale

log = logging.getLogger("x")
OFFSET = 1
UNUSED = 2
TABLE = {}
TABLE["a"] = 3

def run(value):
    """Add things."""
    from fundusflow.lazy import LATE
    if value < 0:
        raise ValueError(f"value is {value}")
    log.info("running")
    return scale(value) + helper.Shift().apply(OFFSET) + TABLE["a"] + LATE

def other():
    import torch
    return 4
'''
HELPER = """
import numpy as np
FACTOR = 5
def scale(value):
    return np.multiply(value, FACTOR)
class Shift:
    def apply(self, value):
        return value + 6
def unrelated():
    return 7
"""
SOURCES = {"step.py": STEP, "helper.py": HELPER, "lazy.py": "LATE = 8\n", "__init__.py": ""}


def compute_version(root, old="", new=""):
    assert any(old in source for source in SOURCES.values())
    for name, source in SOURCES.items():
        write_file(root / "fundusflow" / name, source.replace(old, new))
    return CodeHasher(root).compute_version(["fundusflow.step.run"])


@pytest.mark.parametrize(
    ("old", "new", "changes_hash"),
    [
        ("Add things.", "Reworded.", False),
        ("OFFSET = 1", "OFFSET = (\n    1  # A comment.\n)", False),
        ("value is {value}", "negative: {value}", False),
        ('log.info("running")', 'log.warning("busy %s", value)', False),
        ("UNUSED = 2", "UNUSED = 20", False),
        ("return 4", "return 40", False),
        ("return 7", "return 70", False),
        ("OFFSET = 1", "OFFSET = 10", True),
        ("OFFSET = 1", "OFFSET = 1.0", True),
        ('TABLE["a"] = 3', 'TABLE["a"] = 30', True),
        ("value < 0", "value <= 0", True),
        ("FACTOR = 5", "FACTOR = 50", True),
        ("value + 6", "value + 60", True),
        ("LATE = 8", "LATE = 80", True),
        ("helper import scale", "helper import unrelated as scale", True),
    ],
)
def test_hash_changes_only_with_code_that_the_step_uses(tmp_path, old, new, changes_hash):
    assert (compute_version(tmp_path, old, new) != compute_version(tmp_path)) == changes_hash


def test_hash_includes_only_libraries_that_the_step_uses(tmp_path):
    assert list(compute_version(tmp_path).libraries) == ["numpy"]


def test_hash_includes_messages_that_the_step_can_write(tmp_path):
    source = (
        "def check():\n    raise ValueError({!r})\n"
        "def run():\n    try:\n        check()\n    except ValueError as error:\n"
        "        return str(error)\n"
    )
    hashes = set()
    for message in ("too dark", "too bright"):
        write_file(tmp_path / "fundusflow" / "step.py", source.format(message))
        hashes.add(CodeHasher(tmp_path).compute_version(["fundusflow.step.run"]).hash)
    assert len(hashes) == 2


def test_hash_is_the_same_on_every_python_version():
    source = b"""
class Box:
    def format(self, value, *rest, width=3, **options):
        match value:
            case [first, *_] if first:
                return f"{first!r:>{width}} caf\\xe9 {value[1:]}" "\\U0001fae8"
        return [lambda: item async for item in rest]
"""
    assert index_module(source)["with_messages"]["Box"]["hash"] == "ff87da1662a8f3bf"


def test_user_package_is_hashed_by_source_and_imports(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    write_file(tmp_path / "my_classifier.py", "import sklearn\nimport my_kernels\n")

    def compute_with_kernel(source):
        write_file(tmp_path / "my_kernels" / "rbf.py", source)
        write_file(tmp_path / "my_kernels" / "__init__.py", "")
        return CodeHasher().compute_version(["my_classifier.Mine"])

    original = compute_with_kernel("GAMMA = 1")
    assert "scikit-learn" in original.libraries
    assert compute_with_kernel("GAMMA = 1  # A comment.") == original
    assert compute_with_kernel("GAMMA = 2").hash != original.hash


def test_installed_package_is_hashed_by_version():
    version = CodeHasher().compute_version(["dateutil.parser.parser"])
    assert version.libraries == {"python-dateutil": libraries.get_version("python-dateutil")}


def compute_step_version(rule, hasher):
    return hasher.compute_version([f"fundusflow.{load_job_types()[rule].step}".replace(":", ".")])


def test_network_jobs_depend_on_torchvision_and_onnx():
    hasher = CodeHasher()
    assert {"onnx", "torchvision"} <= compute_step_version("convert", hasher).libraries.keys()
    assert "torchvision" in compute_step_version("train", hasher).libraries


def test_new_short_name_or_reworded_error_keeps_training_hashes(tmp_path):
    copy = shutil.copytree(
        PACKAGE, tmp_path / "fundusflow", ignore=shutil.ignore_patterns("*.pyc", "*.safetensors")
    )
    settings = copy / "networks" / "settings.py"
    assert "PRETRAINED = {" in settings.read_text()
    write_file(
        settings, settings.read_text().replace("PRETRAINED = {", 'PRETRAINED = {"a": ("b", 9),')
    )
    for path in (*copy.glob("training/*.py"), *copy.glob("networks/*.py")):
        write_file(
            path, path.read_text().replace("raise UserError(", 'raise UserError("Sorry: " + ')
        )
    edited = CodeHasher(tmp_path)
    original = CodeHasher()
    for rule in ("weights", "convert", "features", "train"):
        assert compute_step_version(rule, edited) == compute_step_version(rule, original)
