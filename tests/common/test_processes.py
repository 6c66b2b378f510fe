"""Maps over forked processes, and interrupts."""

import os
import signal
import subprocess
import sys
import time
import zipfile

import pytest

from fundusflow.common.errors import UserError
from fundusflow.common.parallel import map_in_processes
from fundusflow.images import shard_archives
from helpers import write_file

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_forked_map_preserves_order_and_reads_one_archive_concurrently(tmp_path):
    contents = [os.urandom(9000) for _ in range(400)]
    with zipfile.ZipFile(tmp_path / "pack.zip", "w") as pack:
        for index, data in enumerate(contents):
            shard_archives.write_member(pack, str(index), data)
    reader = shard_archives.ShardReader([tmp_path / "pack.zip"])
    results = list(
        map_in_processes(lambda index: (reader.read(str(index)), os.getpid()), range(400), 3, "")
    )
    assert [data for data, _ in results] == contents
    assert os.getpid() not in {pid for _, pid in results}


def test_worker_error_propagates_to_the_parent():
    def check(number):
        if number == 70:
            raise UserError("image 70 changed")

    with pytest.raises(UserError, match="image 70 changed"):
        list(map_in_processes(check, range(100), 2, ""))


def test_sigint_ends_a_run_with_a_one_line_message(tmp_path):
    write_file(tmp_path / "config.yaml", "datasets: {d: {format: synthetic, patients: 20000}}")
    with subprocess.Popen(
        [sys.executable, "-m", "fundusflow", "run"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        try:
            wait_for(lambda: any(tmp_path.glob("results/logs/draw/*/*.log")))
        finally:
            os.killpg(run.pid, signal.SIGINT)
        assert run.communicate(timeout=60)[1] == "Stopped. Run again to go on from here.\n"
    assert run.returncode
    assert not any(tmp_path.glob("results/images/d/drawn*"))
