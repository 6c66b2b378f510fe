"""Helpers that write small datasets and run the workflow."""

import os
import re
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from fundusflow.classifiers.base import TrainingSet
from fundusflow.datasets.checksums import Checksums
from fundusflow.datasets.drawing import draw_eye
from fundusflow.datasets.duplicates import find_duplicates
from fundusflow.datasets.listing import list_dataset
from fundusflow.datasets.manifest import build_manifest
from fundusflow.datasets.publish import publish_dataset
from fundusflow.datasets.settings import Dataset
from fundusflow.datasets.tree import Tree
from fundusflow.images.codec import encode_jpeg
from fundusflow.images.crop_shard import crop_shard
from fundusflow.images.settings import Cropping
from fundusflow.scoring.targets import TARGETS
from fundusflow.tables.csv_files import read_table

ROOT = Path(__file__).parents[1]
GOLDEN = ROOT / "tests" / "golden"
TINY = "test_resnet"
"""One of timm's miniature architectures."""


@cache
def draw_test_eye(seed=0, grade=0, height=192):
    return draw_eye(grade, "left", np.random.default_rng(seed), height)


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_photograph(path, seed=0, grade=0):
    return write_file(path, encode_jpeg(draw_test_eye(seed, grade).pixels))


def write_clinic_dataset(directory, patients=20, first_seed=0):
    """Write a `table` dataset with two eyes per patient, and return its settings."""
    lines = ["image,grade,patient,eye,camera"]
    for patient in range(patients):
        for number, side in enumerate(("left", "right")):
            name, grade = f"secret{patient:03}{side}", (0, 3, 0, 4, 1, 2)[patient % 6]
            write_photograph(directory / f"{name}.jpg", first_seed + 2 * patient + number, grade)
            lines.append(f"{name},{grade},MRN{patient:03},{side},<b>${patient % 2}&$</b>")
    write_file(directory / "labels.csv", "\n".join(lines) + "\n")
    return {"format": "table", "path": directory.name}


def write_random_weights(path, architecture=TINY, seed=0):
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(timm.create_model(architecture).state_dict(), path)
    return str(path)


def build_listing(path, label_columns=(), needs_grades=False, **settings):
    dataset = Dataset(path=path, **settings)
    checksums = Checksums(path.parent / "none.json").compute
    return list_dataset(dataset, Tree(path), checksums, label_columns, needs_grades)


def run_dataset_steps(path, output_directory, **settings):
    """Run the dataset steps directly. Return the manifest, exclusions and duplicates."""
    listing = build_listing(path, **settings)
    archive_path, pairs_path = output_directory / "part-0.zip", output_directory / "pairs.csv"
    tables = [output_directory / f"{name}.csv" for name in ("manifest", "excluded", "duplicates")]
    current = [table.with_suffix(".current") for table in tables]
    listing_path = write_file(output_directory / "listing.csv", listing.table)
    crop_shard(listing.sources, Cropping(), archive_path, 1)
    find_duplicates([archive_path], pairs_path, 1)
    limit = settings.get("max_unreadable", 0.05)
    labels = settings.get("label_columns", ())
    build_manifest(
        "d", listing_path, [archive_path], pairs_path, limit, *current, label_columns=labels
    )
    publish_dataset(listing_path, *current, *tables)
    return [read_table(table) for table in tables]


def make_training_set(count=150, target="grade", width=12, seed=0, signal=0.6):
    generator = np.random.default_rng(seed)
    grade = generator.integers(0, 5, count // 2).repeat(2)
    features = (generator.normal(size=(count, width)) + signal * grade[:, None]).astype(np.float32)
    truth = TARGETS[target].map_grades_to_classes(grade)
    group = np.arange(count) // 2
    return TrainingSet(features, truth, grade, group, np.ones(count, bool), TARGETS[target])


def build_snakemake_command(directory, config=None, *arguments, root=ROOT, cores=2):
    command = [sys.executable, "-m", "snakemake", "-s", str(root / "Snakefile"), *arguments]
    if config is not None:
        write_file(directory / "my.yaml", yaml.safe_dump(config, sort_keys=False))
    return [*command, *(["--cores", str(cores)] if cores else []), "--configfile", "my.yaml"]


def run_command(command, directory, check=True, **environment):
    completed_process = subprocess.run(
        command,
        cwd=directory,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert (completed_process.returncode == 0) == check, completed_process.stdout[-6000:]
    return completed_process.stdout


def run_snakemake(directory, config=None, *arguments, check=True, **options):
    return run_command(
        build_snakemake_command(directory, config, *arguments, **options), directory, check
    )


def count_jobs_by_rule(output):
    """Count the jobs that a run, or a dry run, lists.

    `study_config` is omitted, as it follows every edit of the config and every move.
    """
    return Counter(
        re.findall(r"^\s*(?:local)?rule (?!all:|study_config:)(\w+):", output, re.MULTILINE)
    )


def read_result_files(directory, study="s"):
    names = ("splits", "predictions", "metrics", "leaderboard")
    return {
        name: (directory / "results" / "studies" / study / f"{name}.csv").read_bytes()
        for name in names
    }


def read_study_table(directory, study, name):
    return pd.read_csv(directory / "results" / "studies" / study / f"{name}.csv")
