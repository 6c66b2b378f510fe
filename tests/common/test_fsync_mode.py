import os

from fundusflow.common.files import write_json


def test_synced_file_is_open_for_writing_as_windows_requires(tmp_path, monkeypatch):
    written_byte_counts = []
    # Writing to a read-only descriptor raises OSError, even with no bytes.
    monkeypatch.setattr(os, "fsync", lambda fd: written_byte_counts.append(os.write(fd, b"")))
    write_json(tmp_path / "value.json", 1)
    assert written_byte_counts == [0]
