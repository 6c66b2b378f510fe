import sys

import numpy as np

from helpers import ROOT, run_command


def test_peak_memory_excludes_the_parent_process(tmp_path):
    allocation = np.ones(300 * 2**20, np.uint8)
    script = (
        "from fundusflow.common.memory import get_peak_memory_mb;"
        " b'x' * (100 * 2**20); print(get_peak_memory_mb())"
    )
    output = run_command(
        [sys.executable, "-c", script], tmp_path, PYTHONPATH=str(ROOT / "workflow/scripts")
    )
    assert 100 < int(output) < allocation.nbytes / 2**20 / 2
