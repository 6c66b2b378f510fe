import os

import pytest

from helpers import write_file


@pytest.fixture
def install_program(tmp_path, monkeypatch):
    """Change to `tmp_path`, and return a function that puts a shell script on the PATH."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")

    def install(name, script):
        write_file(tmp_path / "bin" / name, f"#!/bin/sh\n{script}\n").chmod(0o755)

    return install
