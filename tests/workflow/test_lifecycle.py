"""Kills, and installation outside the checkout. These take minutes: `make test-slow`."""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import sys
import sysconfig

import pytest

from fundusflow.cli.main import main
from helpers import (
    ROOT,
    build_snakemake_command,
    read_result_files,
    run_command,
    run_snakemake,
    write_clinic_dataset,
)

pytestmark = pytest.mark.slow


def test_results_are_unchanged_after_ten_kills(tmp_path):
    study = {
        "split": {"folds": 2},
        "backbones": ["pixels"],
        "classifiers": ["svm", "knn"],
        "finetune": [{"name": "small_cnn", "size": 32}],
        "training": {"epochs": 3, "validation": 0.2},
    }
    for name in ("clean", "killed"):
        config = {
            "datasets": {"d": write_clinic_dataset(tmp_path / name / "data")},
            "studies": {"s": study},
        }
    run_snakemake(tmp_path / "clean", config, "leaderboards")
    directory = tmp_path / "killed"
    moments = random.Random(0)
    kills = 0
    while kills < 10:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(
            build_snakemake_command(directory, config),
            cwd=directory,
            start_new_session=True,
            **quiet,
        )
        with contextlib.suppress(subprocess.TimeoutExpired):
            assert process.wait(moments.uniform(1, 11)) == 0
            shutil.rmtree(directory / "results")  # It finished first, so start over.
            continue
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        kills += 1
    run_snakemake(directory, config)
    assert read_result_files(directory) == read_result_files(tmp_path / "clean")
    assert not list(directory.rglob(".partial-*"))
    assert main(["verify", str(directory)]) == 0


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_copy_runs_the_demo(tmp_path, source):
    """The new environment borrows its dependencies from this one, to spare 5 GB of copying."""
    run_command([sys.executable, "-m", "venv", "env"], tmp_path)
    programs = tmp_path / "env" / "bin"
    packages = next((tmp_path / "env" / "lib").glob("*/site-packages"))
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run_command(
            [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], ROOT
        )
        package = next(tmp_path.glob("*.whl"))
    run_command([programs / "pip", "install", "--no-deps", package], tmp_path)
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    (work := tmp_path / "work").mkdir()
    run_command([programs / "fundusflow", "init"], work)
    output = run_command([programs / "fundusflow", "run", "--cores", "2"], work)
    assert f"Report: {work}/results/studies/demo/report.html" in output
    assert str(ROOT / "workflow") not in output
    run_command([programs / "fundusflow", "verify"], work)


@pytest.mark.skipif(not shutil.which("conda"), reason="needs conda")
def test_demo_runs_in_conda(tmp_path):
    line = [sys.executable, "-m", "snakemake", "-s", ROOT / "Snakefile", "--cores", "2"]
    assert "Activating conda environment" in run_command([*line, "--sdm", "conda"], tmp_path)
    assert main(["verify", str(tmp_path)]) == 0
