"""Fail when the upstream code changes that `cluster/executor.py` overrides or relies on.

After an upgrade, read the changed function, adapt executor.py, run `make test-slurm`, and copy the
new hash from the failure into `REVIEWED_HASHES`.
"""

import hashlib
import inspect
import pkgutil

import pytest

from fundusflow.cluster.executor import Executor
from fundusflow.common.layout import PACKAGE

PLUGIN = "snakemake_executor_plugin_slurm"
REVIEWED_HASHES = {
    f"{PLUGIN}:Executor.__init__": "387fdecad579",
    f"{PLUGIN}:Executor.__post_init__": "a2516401a2d4",
    f"{PLUGIN}:Executor.additional_general_args": "5e6fbdad41fa",
    f"{PLUGIN}:Executor.get_job_args": "0f69d09b33a8",
    f"{PLUGIN}:Executor.get_job_exec_suffix": "8e14a15b9198",
    f"{PLUGIN}:Executor.get_account_arg": "f49dd1922c96",
    f"{PLUGIN}:Executor.get_partition_arg": "55c3a67244db",
    f"{PLUGIN}:Executor.run_jobs": "237137067302",
    f"{PLUGIN}:Executor.run_job": "d8a8af5d4605",
    f"{PLUGIN}:Executor.check_active_jobs": "a15ec905e07e",
    f"{PLUGIN}:Executor._report_job_error_threadsafe": "bccc14fdfb49",
    f"{PLUGIN}:Executor.shutdown": "67e48b94f0bc",
    f"{PLUGIN}:set_gres_string": "4fd3bc7c49c8",
    f"{PLUGIN}.submit_string:get_submit_command": "8ec37eca0a8f",
    f"{PLUGIN}.validation:validate_slurm_extra": "503955619f0b",
    "snakemake.scheduling.job_scheduler:JobScheduler._handle_error": "255b52a98a34",
}


@pytest.mark.parametrize("name", REVIEWED_HASHES)
def test_upstream_function_is_the_reviewed_version(name):
    source = inspect.getsource(pkgutil.resolve_name(name))
    assert hashlib.sha256(source.encode()).hexdigest()[:12] == REVIEWED_HASHES[name]


def test_every_overridden_method_is_reviewed():
    (upstream,) = Executor.__bases__
    for name, member in vars(Executor).items():
        if inspect.isfunction(member) and hasattr(upstream, name):
            assert f"{PLUGIN}:Executor.{name}" in REVIEWED_HASHES


def test_only_executor_py_imports_the_plugin():
    importers = [path.name for path in PACKAGE.rglob("*.py") if PLUGIN in path.read_text()]
    assert importers == ["executor.py"]
