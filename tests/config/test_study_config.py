"""A study's config.yaml gives the same settings from any directory."""

import pytest

from fundusflow.common.layout import RECIPES
from fundusflow.config.files import read_config
from fundusflow.config.load import load_config
from fundusflow.config.study_config import resolve_study_config, write_study_config


def write_and_reload(config, path):
    write_study_config("s", resolve_study_config(config, "s"), path)
    return load_config(read_config(path))


@pytest.mark.parametrize("recipe", sorted(path.stem for path in RECIPES.glob("*.yaml")))
def test_every_recipe_is_unchanged_by_a_round_trip(tmp_path, recipe):
    datasets = {"d": {"format": "synthetic", "patients": 9}}
    config = load_config({"datasets": datasets, "studies": {"s": {"recipe": recipe}}})
    assert write_and_reload(config, tmp_path / "config.yaml") == config


def test_paths_become_absolute_and_other_studies_are_dropped(tmp_path, monkeypatch):
    def build_config(prefix):
        study = {
            "dataset": "no",
            "target": {"column": "DME", "classes": {"010": [0], "yes": [1, 2]}},
            "backbones": [
                f"{prefix}net.py:build",
                {"name": "resnet18", "weights": f"{prefix}w.pt"},
            ],
            "classifiers": [{"name": "svm", "params": {"C": 1e-3}, "tune": {"gamma": [1, 2]}}],
            "split": {"file": f"{prefix}folds.csv"},
            "imported": {"theirs": f"{prefix}scores.csv"},
        }
        dataset = {"format": "table", "path": f"{prefix}photos", "labels": f"{prefix}labels.csv"}
        return {"datasets": {"no": dataset}, "studies": {"s": study}}

    monkeypatch.chdir(tmp_path)
    (tmp_path / "labels.csv").touch()
    raw_config = build_config("")
    raw_config["datasets"]["other"] = {"format": "synthetic"}
    raw_config["studies"]["other"] = {"dataset": "other"}
    reloaded = write_and_reload(load_config(raw_config), tmp_path / "config.yaml")
    assert reloaded == load_config(build_config(f"{tmp_path}/"))
