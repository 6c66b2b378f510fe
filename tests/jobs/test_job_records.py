"""Result files are compared with their job records."""

from pathlib import Path

import pytest

from fundusflow.common.errors import UserError
from fundusflow.common.files import read_json, write_json
from fundusflow.images.shards import find_earlier_shards
from fundusflow.jobs.integrity import check_inputs, find_damage, keep_altered_copy
from fundusflow.jobs.job_records import collect_lineage, get_record_path, write_job_record
from helpers import write_file

TABLE = Path("results/s/table.csv")
MODEL = Path("results/s/model")
HEAD, LARGE = MODEL / "head.bin", MODEL / "trunk.bin"
OUTPUTS = [TABLE, MODEL]


@pytest.fixture(autouse=True)
def finished_job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_file(TABLE, "a,b\n1,2\n")
    write_file(HEAD, "head")
    write_file(LARGE, bytes(3_000_000))
    write_job_record({"rule": "first"}, OUTPUTS, {})


def list_damaged_paths(may_be_deleted=False):
    return [damage.path for damage in find_damage(OUTPUTS, may_be_deleted)]


def test_touched_and_added_files_are_not_reported_as_damaged():
    TABLE.touch()
    write_file(MODEL / "notes.txt", "mine")
    assert list_damaged_paths() == []
    check_inputs(OUTPUTS)


@pytest.mark.parametrize(
    ("path", "content"), [(TABLE, "a,b\n"), (TABLE, "a,b\n1,3\n"), (HEAD, None), (LARGE, "short")]
)
def test_truncated_edited_and_deleted_files_are_reported(path, content):
    if content is None:
        path.unlink()
    else:
        write_file(path, content)
    assert list_damaged_paths() == list_damaged_paths(may_be_deleted=True) == [path]
    with pytest.raises(UserError, match=f"{path} does not match"):
        check_inputs(OUTPUTS)


def test_corrupt_large_file_is_rebuilt_after_a_job_rejects_it():
    write_file(LARGE, b"x" * 3_000_000)
    assert list_damaged_paths() == []
    with pytest.raises(UserError, match=str(LARGE)):
        check_inputs([MODEL])
    assert list_damaged_paths() == [LARGE]


def test_only_intermediate_outputs_may_be_deleted():
    TABLE.unlink()
    assert list_damaged_paths(may_be_deleted=True) == []
    assert list_damaged_paths() == [TABLE]


def test_outputs_without_a_record_are_not_trusted():
    write_file(get_record_path(TABLE), "")
    assert list_damaged_paths() == OUTPUTS


def test_record_without_sizes_is_checked_by_its_checksums():
    content = read_json(get_record_path(TABLE))
    del content["sizes"]
    write_json(get_record_path(TABLE), content)
    write_file(HEAD, "tail")
    assert list_damaged_paths() == [HEAD]


def test_edited_file_is_kept():
    write_file(TABLE, "my edit")
    assert keep_altered_copy(TABLE).read_text() == "my edit"


def test_lineage_survives_deletion_of_intermediate_files():
    report = write_file(Path("results/t/report.html"), "report")
    write_job_record({"rule": "second"}, [report], collect_lineage([TABLE]))
    TABLE.unlink()
    get_record_path(TABLE).unlink()
    assert [record["rule"] for record in collect_lineage([report]).values()] == ["first", "second"]


def test_damaged_earlier_shard_is_not_reused():
    intact, damaged = (write_file(Path(f"results/i/part-{name}.zip"), "zip") for name in "ab")
    for path in (intact, damaged):
        write_job_record({}, [path], {})
    write_file(damaged, "zi")
    assert find_earlier_shards(Path("results/i/part-c.zip"), reuse=True) == [intact]
