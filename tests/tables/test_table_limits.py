"""Input past a limit is refused quickly, in a process with capped memory and CPU time."""

import io
import os
import subprocess
import sys
import zipfile

import openpyxl
import pytest

from fundusflow.tables.sheets import read_rows
from helpers import ROOT, write_file

MAX_MEMORY_BYTES = 700 * 2**20
MAX_CPU_SECONDS = 20
SCRIPT = f"""
import resource, sys
from pathlib import Path
resource.setrlimit(resource.RLIMIT_DATA, ({MAX_MEMORY_BYTES},) * 2)
resource.setrlimit(resource.RLIMIT_CPU, ({MAX_CPU_SECONDS},) * 2)
from fundusflow.common.errors import UserError
from fundusflow.config.files import read_config
from fundusflow.datasets import tree
from fundusflow.datasets.listing import list_dataset, list_without_checksums
from fundusflow.datasets.settings import Dataset
tree.MAX_FILES = 100  # Two million files would take minutes to create.
path = Path(sys.argv[1])
try:
    if path.suffix == ".yaml":
        read_config(path)
    else:
        dataset = Dataset(format="table", path=path.parent, labels=path)
        list_dataset(dataset, tree.Tree(path.parent), list_without_checksums)
except UserError as error:
    print(error)
"""


def read_under_caps(path):
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT, str(path)],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": str(ROOT / "workflow" / "scripts")},
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def build_workbook_with(cell, value=" "):
    workbook = openpyxl.Workbook()
    workbook.active.append(["image", "grade"])
    workbook.active.append(["a", 0])
    workbook.active[cell] = value
    workbook.active[cell].number_format = "0.00"
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize("cell", ["CQ1048576", "A1048576", "XFD3", "T900000"])
def test_distant_cell_is_reported_with_its_address(tmp_path, cell):
    message = read_under_caps(write_file(tmp_path / "t.xlsx", build_workbook_with(cell)))
    assert "only 5 filled cells" in message
    assert cell in message


def test_distant_cell_with_only_a_format_is_ignored():
    rows = read_rows(build_workbook_with("CQ1048576", None), "t.xlsx", {"image": "image"})
    assert [row.cells for row in rows] == [{"image": "a"}]


@pytest.mark.parametrize(
    ("column_count", "row_count", "limit"),
    [(2, 3_000_000, "1,000,000 rows"), (2_001, 2, "2,000 columns"), (1_000, 20_001, "000 cells")],
)
def test_table_dimensions_are_limited(tmp_path, column_count, row_count, limit):
    header = "image,grade" + ",x" * (column_count - 2) + "\n"
    assert limit in read_under_caps(write_file(tmp_path / "t.csv", header + "a,0\n" * row_count))


def test_table_bytes_are_limited(tmp_path):
    os.truncate(write_file(tmp_path / "t.csv", "image,grade\n"), 2**31)
    assert "the limit for a table is 256 MiB" in read_under_caps(tmp_path / "t.csv")


def test_unpacked_workbook_bytes_are_limited(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w") as archive:
        archive.writestr("xl/sharedStrings.xml", "x")
        archive.infolist()[0].file_size = 2**30 + 1  # The directory's size is what is checked.
    assert "the limit for a workbook is 1 GiB" in read_under_caps(tmp_path / "t.xlsx")


def test_file_count_is_limited(tmp_path):
    for index in range(101):
        write_file(tmp_path / f"{index}.jpg", "")
    assert "more than 100 files" in read_under_caps(write_file(tmp_path / "t.csv", "image,grade"))


def test_fifo_as_table_is_rejected(tmp_path):
    os.mkfifo(tmp_path / "t.csv")
    assert "not a regular file" in read_under_caps(tmp_path / "t.csv")


@pytest.mark.parametrize("item", ["[{0}]", "{{<<: [{0}]}}"])
def test_nested_aliases_are_limited(tmp_path, item):
    lines = ["a0: &a0 {x: 1}"]
    for level in range(1, 12):
        lines.append(f"a{level}: &a{level} " + item.format(", ".join([f"*a{level - 1}"] * 9)))
    message = read_under_caps(write_file(tmp_path / "c.yaml", "\n".join(lines)))
    assert "line 6: with its aliases expanded, this holds more than 100,000 values" in message


def test_config_bytes_are_limited(tmp_path):
    os.truncate(write_file(tmp_path / "c.yaml", "datasets:\n"), 2**31)
    assert "larger than 1 MiB" in read_under_caps(tmp_path / "c.yaml")
