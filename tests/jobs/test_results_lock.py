"""The lock on a results directory, on file systems with and without `flock`."""

import errno
import os
import sys

import pytest

from fundusflow.common.errors import UserError
from fundusflow.jobs import session
from helpers import ROOT, run_command, write_file

fcntl = pytest.importorskip("fcntl")
LOCK_WITHOUT_FLOCK = """
import errno, fcntl, pathlib
def fail(*_):
    raise OSError(errno.ENOSYS, "Function not implemented")
fcntl.flock = fail
from fundusflow.jobs.session import lock_results
lock_results(pathlib.Path())
print(pathlib.Path(".soft_lock").exists())
"""


def test_second_run_is_rejected(tmp_path):
    session.lock_results(tmp_path)
    with pytest.raises(UserError, match="another run"):
        session.lock_results(tmp_path)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_leftover_lock_without_flock_names_the_file_to_delete(tmp_path, monkeypatch, code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", fail)
    write_file(tmp_path / ".soft_lock", "1\nanother-login-node\n")
    with pytest.raises(UserError, match=r"does not support `flock`.*delete .*\.soft_lock"):
        session.lock_results(tmp_path)


def test_lock_without_flock_is_released_at_exit(tmp_path):
    library = str(ROOT / "workflow" / "scripts")
    assert (
        run_command([sys.executable, "-c", LOCK_WITHOUT_FLOCK], tmp_path, PYTHONPATH=library)
        == "True\n"
    )
    assert not (tmp_path / ".soft_lock").exists()
