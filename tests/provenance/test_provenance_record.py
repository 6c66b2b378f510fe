import subprocess

import pytest

from fundusflow.common.errors import UserError
from fundusflow.common.files import hash_json, write_json
from fundusflow.provenance import commit
from fundusflow.provenance.record import FORMAT, read_provenance


def write_record(directory, format_number):
    record = {"format": format_number, "study": "s", "code": {}, "settings": {}}
    record["files"] = {"studies/s/metrics.csv": "a", "fits/scores.csv": "b"}
    write_json(directory / "provenance.json", record | {"seal": hash_json(record)})


@pytest.mark.parametrize("format_number", [1, 2, 3])
def test_every_released_format_is_read(tmp_path, format_number):
    write_record(tmp_path, format_number)
    assert read_provenance(tmp_path).study_files == {"metrics.csv": "a"}


def test_newer_format_asks_for_an_upgrade(tmp_path):
    write_record(tmp_path, FORMAT + 1)
    with pytest.raises(UserError, match="Upgrade fundusflow"):
        read_provenance(tmp_path)


def test_commit_is_that_of_the_checkout_and_notes_edits(tmp_path, monkeypatch):
    def run_git(*arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=tmp_path, text=True)

    monkeypatch.setattr(commit, "ROOT", tmp_path)
    assert commit.find_commit() == (None, None)
    (tmp_path / "Snakefile").write_text("first")
    run_git("init", "--quiet")
    run_git("add", "Snakefile")
    run_git("commit", "--quiet", "--message", "First")
    sha = run_git("rev-parse", "HEAD").strip()
    assert commit.find_commit() == (sha, False)
    (tmp_path / "Snakefile").write_text("second")
    assert commit.find_commit() == (sha, True)
