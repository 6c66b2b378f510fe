"""Partitions with time limits, on a real SLURM."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import torch

from helpers import run_snakemake, write_clinic_dataset, write_file

pytestmark = pytest.mark.slurm
HAS_ACCOUNTING = False

# In its first SLURM job, one step lasts until a checkpoint is due, and the next one hangs.
SLOW_NETWORK = """
import os, pathlib, time, torch

IS_RESUMED = any(pathlib.Path("results/fits").rglob("checkpoint.pt"))
DELAYS = [1000, 20] if "SLURM_JOB_ID" in os.environ and not IS_RESUMED else []

class Network(torch.nn.Conv2d):
    def forward(self, images):
        if self.training and DELAYS:
            time.sleep(DELAYS.pop())
        return super().forward(images)

def build():
    return Network(3, 4, 3)
"""


def test_one_hour_partitions_accept_every_job_of_every_recipe_at_eyepacs_size(project):
    output = project.run(sys.executable, Path(__file__).with_name("submit_eyepacs_jobs.py"))
    requests = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    assert {"train", "fit", "features"} <= {request["rule"] for request in requests}
    assert all(request["is_accepted"] for request in requests)
    long_requests = [request for request in requests if request["minutes"] > 60]
    assert long_requests
    assert not any(request["is_accepted_uncapped"] for request in long_requests)


def test_training_cut_off_by_the_limit_finishes_in_a_later_job_with_the_same_result(project):
    directory = project.directory
    write_file(directory / "slow.py", SLOW_NETWORK)
    torch.manual_seed(0)
    torch.save(torch.nn.Conv2d(3, 4, 3).state_dict(), directory / "slow.pt")
    study = {
        "backbones": [],
        "split": {"holdout": 0.3},
        "finetune": [{"name": "slow.py:build", "weights": "slow.pt", "size": 32}],
        "training": {"epochs": 3, "batch_size": 2},
    }
    config = {
        "datasets": {"d": write_clinic_dataset(directory / "data", 12)},
        "studies": {"s": study},
        "device": "cpu",
        "precision": "fp32",
        "slurm": {"cpu_partition": "minute"},
    }
    run_snakemake(directory, config, "--until", "train", cores=2)
    (fold_directory,) = directory.glob("results/fits/*/*/slow+finetune-*/fold-*")
    expected = read_results(fold_directory)
    shutil.rmtree(fold_directory)

    project.configure(config)
    output = project.run(*project.build_command("--until", "train", "--retries=0"))
    assert "The next job resumes from its checkpoint" in output
    (log_file,) = directory.glob("results/logs/train/**/*.log")
    assert "Resuming after 0 epochs and 1 steps" in log_file.read_text()
    assert read_results(fold_directory) == expected


def read_results(fold_directory):
    names = ("scores.csv", "history.csv", "embeddings.npz", "head.safetensors")
    return {name: (fold_directory / name).read_bytes() for name in names}
