"""Resource requests, groups and local limits, without SLURM."""

import json
import re
import sys

import pytest
import yaml

from fundusflow.cli.progress import Progress
from fundusflow.common import memory
from fundusflow.fitting.settings import FitSettings
from fundusflow.planning.resources import estimate_fit_job
from fundusflow.scoring.targets import TARGETS
from helpers import ROOT, run_command, run_snakemake, write_file

# Replaces every step: it creates empty outputs, and records what else is running.
RUNNER = """
import json, os, pathlib, sys, time
job = json.loads(pathlib.Path(sys.argv[1]).read_text())
marker = pathlib.Path(f"running/{os.getpid()}-{sys.argv[5]}-{sys.argv[7]}")
marker.touch()
time.sleep(0.3 * (job["call"]["rule"] == "features"))
with open("seen", "a") as file:
    print(json.dumps([name.split("-")[1:] for name in os.listdir("running")]), file=file)
for path in job["outputs"].values():
    pathlib.Path(path).touch()
marker.unlink()
"""


@pytest.mark.parametrize(("gpus", "megabytes"), [(1, 100_000), (0, 2500)])
def test_concurrent_jobs_stay_within_gpu_and_memory_limits(
    tmp_path, install_program, monkeypatch, gpus, megabytes
):
    install_program("nvidia-smi", "echo '0, GPU-0, Fake, 8.0, 40000, 580.1'" * gpus)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    study = {"backbones": ["mobilenet_v2", "resnet50"], "classifiers": ["knn"], "augment": "none"}
    config = {"datasets": {"d": {"format": "synthetic"}}, "studies": {"s": study}}
    write_file(tmp_path / "my.yaml", yaml.safe_dump(config))
    write_file(tmp_path / "runner.py", RUNNER)
    write_file(
        tmp_path / "Snakefile",
        f'include: "{ROOT}/Snakefile"\nRUNNER[1] = "runner.py"\n'
        f"scheduling.get_available_memory_mb = lambda: {megabytes}\n",
    )
    (tmp_path / "running").mkdir()
    options = ["--configfile", "my.yaml", "--cores", "64", "--scheduler", "greedy", "--no-hooks"]
    run_command(
        [sys.executable, "-m", "snakemake", "results/studies/s/predictions.csv", *options], tmp_path
    )
    snapshots = list(map(json.loads, (tmp_path / "seen").read_text().splitlines()))
    assert max(sum(int(gpu) for _, gpu in jobs) for jobs in snapshots) == gpus
    assert max(sum(int(mb) for mb, _ in jobs) for jobs in snapshots) <= megabytes


def test_every_kind_of_step_can_be_grouped_and_only_networks_request_gpus(tmp_path):
    common = {"dataset": "d", "external": ["e"]}
    hybrid = {"backbones": ["mobilenet_v2", "pixels"], "classifiers": ["knn"]}
    studies = {
        "a": common | hybrid | {"finetune": ["small_cnn"], "reference": "pixels+knn"},
        "b": common | {"recipe": "grader_light"},
    }
    datasets = {name: {"format": "synthetic", "seed": seed} for seed, name in enumerate("de")}
    config = {"datasets": datasets, "studies": studies}
    output = run_snakemake(tmp_path, config, "-n", "--profile", ROOT / "slurm", cores=None)
    groups = set(re.findall(r"Group job (\w+)", output))
    assert {"images", "tables", "features", "gpu_features", "fits", "study", "audits"} <= groups
    jobs = re.findall(r"rule (\w+):\n.*?resources: ([^\n]*)", output, re.DOTALL)
    assert {rule for rule, resources in jobs if "gpu=1" in resources} == {
        "features",
        "train",
        "embed",
    }
    local = run_snakemake(tmp_path, config | {"device": "cpu"}, "-n", "--jobs", "2", cores=None)
    assert "Group job" not in local


def test_container_memory_limit_caps_available_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    write_file(tmp_path / "memory.max", "max\n")
    assert memory.get_available_memory_mb() > 64
    write_file(tmp_path / "memory.max", f"{64 * 2**20}\n")
    assert memory.get_available_memory_mb() == 64


def test_runner_imports_without_the_resource_module(tmp_path):
    script = (
        "import psutil, sys; sys.modules['resource'] = None;"
        " import fundusflow.jobs.runner; print('ok')"
    )
    library = str(ROOT / "workflow" / "scripts")
    assert run_command([sys.executable, "-c", script], tmp_path, PYTHONPATH=library) == "ok\n"


@pytest.mark.parametrize(
    ("classifier", "target", "fold_mb"),
    [
        ("knn", "referable", 1331),
        ("decision_tree", "referable", 1330),
        ("ordinal", "referable", 2298),
        ("cumulative", "referable", 1385),
        ("mlp", "referable", 1234),
        ("logistic", "grade", 4102),
    ],
)
def test_fit_request_exceeds_the_measured_peak_at_eyepacs_size(classifier, target, fold_mb):
    """docs/cluster.md has the measurements. The features alone took 719 MB."""
    settings = {"classifier": classifier, "target": TARGETS[target], "views": 1}
    fitting = FitSettings(model="m", seed=0, validation=0, **settings)
    request = estimate_fit_job(
        fitting, image_count=35_126, feature_count=2048, view_count=1, fit_count=6
    )
    assert 1 < request.memory_mb / (719 + request.threads * fold_mb) < 2.5


def test_progress_names_every_step_of_a_group():
    lines = [
        *("        jobid: 4", "        wildcards: model=a+svm-0123abcd", "        jobid: 5"),
        *("Finished jobid: 4 (Rule: fit)", "Finished jobid: 5 (Rule: index)"),
        "2 of 10 steps (20%) done",
    ]
    assert list(filter(None, map(Progress().read, lines))) == ["[ 2/10] fit a+svm; index"]
