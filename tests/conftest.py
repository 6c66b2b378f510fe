import os
import re

import pytest
from hypothesis import settings

for library in ("OMP", "OPENBLAS", "MKL"):
    os.environ[f"{library}_NUM_THREADS"] = "1"

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """Files that share a costly fixture go to one worker, so that it is made once."""
    from xdist.scheduler import LoadFileScheduling

    class SharingFixtures(LoadFileScheduling):
        def _split_scope(self, nodeid):
            file = super()._split_scope(nodeid).replace("test_report.py", "test_studies.py")
            return re.sub("test_(audit|module|recovery|random_edits).py", "test_reruns.py", file)

    return SharingFixtures(config, log) if config.getvalue("dist") == "loadfile" else None
