"""The graded photographs of the three datasets, with their features, as the workflow reads them."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy
import yaml

from fundusflow import builtin
from fundusflow.common.arrays import Array
from fundusflow.common.layout import RESULTS
from fundusflow.datasets.groups import compute_photograph_keys
from fundusflow.datasets.known_photographs import find_known_photographs
from fundusflow.networks.bundled import BUNDLED_BACKBONES
from fundusflow.tables.csv_files import read_table

DATASET_TITLES = {"deepdrid": "DeepDRiD", "idrid": "IDRiD", "paraguay": "Paraguay"}
_PARAGUAY_GRADES = {"1.*": 0, "2.*": 1, "3.*": 2, "4.*": 3, "5.*": 3, "6.*": 4, "7.*": 4}
_CONFIG_FILE = "config.yaml"


@dataclass(frozen=True)
class Photographs:
    """The photographs that the head is fitted on."""

    table: pd.DataFrame
    """Their rows of the manifests, with the column `dataset` added."""
    features: Array
    shards: list[Path]
    """The archives that hold their crops."""


def extract_features(downloads: dict[str, Path], work_directory: Path) -> None:
    """Run the workflow in `work_directory`, up to the features of each of `DATASET_TITLES`."""
    datasets: dict[str, dict[str, object]] = {
        name: {"format": name, "path": str(path.resolve())} for name, path in downloads.items()
    }
    datasets["paraguay"] |= {"format": "folders", "value_map": {"grade": _PARAGUAY_GRADES}}
    study = {"backbones": [builtin.BACKBONE], "classifiers": ["cumulative"], "augment": "none"}
    config = {
        "precision": "fp32",  # Every processor can run it, so every user gets the tested scores.
        "datasets": datasets,
        "studies": {name: {"dataset": name, **study} for name in datasets},
    }
    (work_directory / _CONFIG_FILE).write_text(yaml.safe_dump(config), "utf-8")
    targets = [str(_get_features_path(name)) for name in datasets]
    targets += [str(RESULTS / "datasets" / name / "manifest.csv") for name in datasets]
    command = [sys.executable, "-m", "fundusflow", "run", *targets, "--configfile", _CONFIG_FILE]
    subprocess.run(command, cwd=work_directory, check=True)


def read_photographs(work_directory: Path) -> Photographs:
    """Read what `extract_features` wrote, less conflicts and the backbone's training images."""
    records_path = BUNDLED_BACKBONES[builtin.BACKBONE].training_records_path
    backbone_records = safetensors.numpy.load_file(records_path)["records"]
    results = work_directory / RESULTS
    tables, features, all_shards = [], [], []
    for dataset in DATASET_TITLES:
        shards = sorted((results / "images" / dataset).glob("crops-*/part-*.zip"))
        manifest = drop_conflicts(
            read_table(results / "datasets" / dataset / "manifest.csv"),
            read_table(results / "datasets" / dataset / "duplicates.csv"),
        )
        is_seen = manifest["sha256"].isin(find_known_photographs(backbone_records, shards))
        manifest = manifest[~manifest["group"].isin(manifest.loc[is_seen, "group"])]
        with np.load(work_directory / _get_features_path(dataset)) as stored:
            by_image = pd.DataFrame(stored["features"], index=stored["image_id"])
        features.append(by_image.loc[manifest["image_id"]].to_numpy())
        tables.append(manifest.assign(dataset=dataset, group=dataset + "/" + manifest["group"]))
        all_shards += shards
    return Photographs(pd.concat(tables, ignore_index=True), np.vstack(features), all_shards)


def drop_conflicts(manifest: pd.DataFrame, duplicates: pd.DataFrame) -> pd.DataFrame:
    """Drop every photograph whose copies differ in grade, and keep each other file once."""
    pairs = duplicates.rename(columns={"image_id": "first", "image_id_duplicate": "second"})
    photographs = np.array(compute_photograph_keys(manifest["image_id"], pairs))
    is_consistent = manifest.groupby(photographs)["grade"].transform("nunique") == 1
    return manifest[is_consistent].drop_duplicates("sha256")


def _get_features_path(dataset: str) -> Path:
    return RESULTS / "studies" / dataset / "features" / f"{builtin.BACKBONE}.npz"
