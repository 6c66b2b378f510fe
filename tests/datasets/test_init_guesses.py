"""`init` writes every column and value explicitly, and marks its guesses."""

from pathlib import Path

import pytest

from fundusflow.cli.init import init
from fundusflow.config.files import read_config
from helpers import write_file


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_init(names, table):
    for name in names:
        write_file(Path("photos", name), "image")
    init(
        Path("photos").resolve(), kind=None, labels=write_file(Path("grades.csv").resolve(), table)
    )
    return read_config(Path("config.yaml")), Path("config.yaml").read_text()


def test_usual_headers_and_values_are_written_without_a_check_mark():
    table = "File,DR level,MRN,Side\na,No DR,1,OS\nb,Severe,1,OD\nc,ungradable,2,OD"
    config, text = run_init(["a.jpg", "b.jpg", "c.jpg"], table)
    assert config["datasets"]["mine"] == {
        "format": "table",
        "path": "photos",
        "labels": "grades.csv",
        "columns": {"image": "File", "grade": "DR level", "patient": "MRN", "eye": "Side"},
        "value_map": {"grade": {"No DR": "0", "Severe": "3"}, "eye": {"OD": "right", "OS": "left"}},
    }
    assert "CHECK" not in text


@pytest.mark.parametrize(
    ("name", "pattern"), [("{0}_V{1}_OD.jpg", "{patient}_*_{eye}"), ("{0}/{1}.jpg", "{patient}/*")]
)
def test_guessed_patients_become_a_marked_name_pattern(name, pattern):
    names = [name.format(100 + index // 2, index % 2) for index in range(20)]
    rows = "".join(f"{name},{index % 5}\n" for index, name in enumerate(names))
    config, text = run_init(names, f"Aufnahme,Befund\n{rows}")
    dataset = config["datasets"]["mine"]
    assert dataset["columns"] == {"image": "Aufnahme", "grade": "Befund"}
    assert dataset["name_pattern"] == pattern
    assert text.count("# CHECK") == 3


def test_two_classes_become_a_marked_target():
    config, text = run_init(["a.jpg", "b.jpg"], "image,DR\na,Yes\nb,No")
    classes = {"absent": "No", "present": "Yes"}
    target = {"column": "DR", "classes": classes, "refer_from": "present"}
    assert config["studies"]["mine"]["target"] == target
    assert "# CHECK" in text
