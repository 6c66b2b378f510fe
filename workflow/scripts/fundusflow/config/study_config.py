"""The study_config step: a config that runs one study alone, from any directory."""

import os
from glob import glob
from pathlib import Path
from typing import Any

import yaml
from pydantic_core import to_jsonable_python

from fundusflow import __version__
from fundusflow.config.schema import Config
from fundusflow.scoring.targets import TARGETS, Target

_HEADER = """\
# This config repeats the study {study}. It was written by fundusflow {version}.
# Every setting is resolved and every path is absolute, so it works from any directory:
#     fundusflow run --configfile PATH/TO/config.yaml
# provenance.json records the device and precision that the run used. On a cluster, add `slurm`.
"""


def resolve_study_config(config: Config, study_name: str) -> dict[str, Any]:
    """Return the JSON values of a config that has only `study_name` and its datasets."""
    study = config.studies[study_name]
    values = config.model_dump(exclude={"datasets", "studies", "slurm"})
    datasets = {}
    for name in (*study.dataset, *study.external):
        dataset = config.datasets[name]
        # The other defaults belong to other formats, or mean "not declared".
        datasets[name] = dataset.model_dump(exclude_defaults=True)
        datasets[name]["max_unreadable"] = dataset.max_unreadable
    study_values = study.model_dump() | {"target": _describe_target(study.target)}
    values = {"datasets": datasets, "studies": {study_name: study_values}, **values}
    resolved: dict[str, Any] = to_jsonable_python(_make_paths_absolute(values))
    return resolved


def write_study_config(study: str, values: dict[str, Any], config: Path) -> None:
    """Write the result of `resolve_study_config` to `config` as YAML."""
    text = yaml.safe_dump(values, sort_keys=False, allow_unicode=True, default_flow_style=None)
    config.write_text(_HEADER.format(study=study, version=__version__) + text, "utf-8")


def _describe_target(target: Target) -> str | dict[str, Any]:
    """Return `target` as a user writes it."""
    if target.column is None:
        return next(name for name, known_target in TARGETS.items() if known_target == target)
    return {
        "column": target.column,
        "classes": dict(zip(target.classes, target.values, strict=True)),
        "refer_from": target.classes[target.first_referred],
    }


def _make_paths_absolute(value: Any, key: str = "") -> Any:
    """Make every path in nested settings absolute. `key` is the setting that holds `value`."""
    if isinstance(value, dict):
        return {name: _make_paths_absolute(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_make_paths_absolute(item, key) for item in value]
    if isinstance(value, Path):
        if key == "labels" and not (value.expanduser().exists() or glob(str(value.expanduser()))):
            return str(value)  # It is relative to the dataset's own directory or zip.
        return os.path.abspath(value.expanduser())
    if key == "name" and isinstance(value, str) and ".py:" in value:
        file_name, _, function_name = value.rpartition(":")
        return f"{_make_paths_absolute(Path(file_name))}:{function_name}"
    return value
