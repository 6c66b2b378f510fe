"""The inputs and output files of `predict`."""

import errno
import os
from pathlib import Path

import pandas as pd
import pytest

from fundusflow.cli.main import main
from fundusflow.common.errors import UserError
from fundusflow.models import Model, cases_of
from helpers import write_file, write_photograph
from model_fixtures import read_all_files, write_format_1

OUTPUTS = ["-o", "photos/grades.csv", "--page", "photos/page.html", "--heatmaps", "photos/heat"]
PATTERN = "{patient}_{eye}_{shot}"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_format_1(tmp_path / "model")
    write_photograph(tmp_path / "photos/a.jpg")
    return tmp_path


@pytest.mark.parametrize("option", ["-o", "--page"])
@pytest.mark.parametrize(
    "output", ["photos/a.jpg", "photos/IM01", "labels.csv", "link.csv", "model/model.json", "."]
)
def test_user_files_are_not_overwritten(project, option, output, capsys):
    write_photograph(project / "photos/IM01")
    write_file(project / "labels.csv", "path,grade\nphotos/a.jpg,2\n")
    os.symlink("labels.csv", project / "link.csv")
    before = read_all_files(project)
    assert main(["predict", "model", "photos", option, output]) == 1
    assert "Name another" in capsys.readouterr().err
    assert read_all_files(project) == before


@pytest.mark.parametrize("output", ["grades.csv", "page.html", "heat/00001-a-heat.jpg"])
def test_edited_output_is_not_overwritten(project, output, capsys):
    assert main(["predict", "model", "photos", *OUTPUTS]) == 0
    path = project / "photos" / output
    content = bytearray(path.read_bytes())
    content[-10] ^= 1
    path.write_bytes(content)
    before = read_all_files(project)
    assert main(["predict", "model", "photos", *OUTPUTS]) == 1
    assert "edited" in capsys.readouterr().err
    assert read_all_files(project) == before


def test_heat_map_does_not_replace_a_photograph(project):
    write_photograph(project / "heat/00001-a-heat.jpg")
    before = read_all_files(project)
    assert main(["predict", "model", "photos", "--heatmaps", "heat"]) == 1
    assert main(["predict", "model", "photos", "-o", "same", "--page", "same"]) == 1
    assert read_all_files(project) == before


def test_unedited_output_is_replaced_and_not_graded(project):
    assert main(["predict", "model", "photos", *OUTPUTS]) == 0
    before = read_all_files(project)
    assert project / "photos/heat/00001-a-heat.jpg" in before
    assert main(["predict", "model", "photos", *OUTPUTS]) == 0
    assert read_all_files(project) == before


def test_full_disk_error_names_the_output(project, monkeypatch, capsys):
    def raise_disk_full(path, content):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", raise_disk_full)
    assert main(["predict", "model", "photos", "-o", "grades.csv"]) == 1
    assert "grades.csv: No space left" in capsys.readouterr().err


def test_fifo_is_unreadable_and_does_not_block(project):
    os.mkfifo(project / "photos/x.jpg")
    assert main(["predict", "model", "photos", "-o", "grades.csv"]) == 0
    assert pd.read_csv("grades.csv")["status"][1] == "unreadable: not a regular file"


def test_exit_status_is_1_without_a_photograph(project):
    (project / "empty").mkdir()
    for path in ("empty", "missing"):
        assert main(["predict", "model", path, "-o", "grades.csv"]) == 1
        assert not (project / "grades.csv").exists()
    write_file(project / "empty/notes.txt", "words")
    assert main(["predict", "model", "empty", "-o", "grades.csv"]) == 1
    assert "unreadable" in (project / "grades.csv").read_text()


def test_command_and_api_agree(site, tmp_path, capsys):
    model = Model(site / "model")
    grades = list(model.predict(site / "next", name_pattern=PATTERN))
    command = ["predict", str(site / "model"), str(site / "next"), "-o", str(tmp_path / "out.csv")]
    for by, row_count in (("eye", 20), ("patient", 10)):
        assert main([*command, "--name-pattern", PATTERN, "--by", by]) == 0
        table = pd.read_csv(tmp_path / "out.csv", dtype={"refer": "boolean"})
        expected = [case.refer for case in cases_of(grades, model.description.target, by)]
        assert len(expected) == row_count
        assert [None if pd.isna(refer) else refer for refer in table["refer"]] == expected
        assert set(table["model_sha256"]) == {model.sha256}
    assert main([*command, "--by", "patient"]) == 1
    assert "--name-pattern" in capsys.readouterr().err
    with pytest.raises(UserError, match="does not fit"):
        next(model.predict(site / "next", name_pattern="{patient}-{eye}"))
