"""Validate a config, and report the key path and the fix of each error."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from fundusflow.common.errors import UserError, format_unknown_name
from fundusflow.config.names import restore_written_names
from fundusflow.config.recipes import apply_recipe
from fundusflow.config.schema import Config


def load_config(raw: Mapping[str, Any], files: Iterable[str | Path] = ()) -> Config:
    """Validate the config that Snakemake parsed and merged from `files` and `--config`."""
    config = restore_written_names(raw, files)
    _apply_study_defaults(config)
    try:
        return Config.model_validate(config)
    except ValidationError as error:
        primary_errors = [detail for detail in error.errors() if not _is_secondary_error(detail)]
        messages = [_format_error(detail) for detail in primary_errors or error.errors()]
        raise UserError("\n".join(messages)) from None


def _apply_study_defaults(config: dict[str, Any]) -> None:
    """Add each study's recipe and the only dataset to `config`. Pydantic reports wrong types."""
    studies = config.get("studies")
    if not isinstance(studies, dict):
        return
    datasets = config.get("datasets")
    defaults = {}
    if isinstance(datasets, dict) and len(datasets) == 1:
        defaults["dataset"] = list(datasets)
    for name, study in studies.items():
        if isinstance(study, dict):
            try:
                studies[name] = apply_recipe(defaults | study)
            except ValueError as error:
                raise UserError(f"studies.{name}.recipe: {error}") from None


def _is_secondary_error(detail: ErrorDetails) -> bool:
    """Return whether a collection is too short only because its items were invalid."""
    return detail["type"] == "too_short" and bool(detail["input"])


def _format_key_path(location: tuple[int | str, ...]) -> str:
    """Format an error's location as `studies.a.backbones[0]`, without pydantic's type tags."""
    key_path = ""
    for key in location:
        if isinstance(key, int):
            key_path += f"[{key}]"
        elif "[" not in key and "-int" not in key:
            key_path += f".{key}"
    return key_path.removeprefix(".")


def _format_error(detail: ErrorDetails) -> str:
    if detail["type"] == "value_error":
        message = str(detail["ctx"]["error"])
    elif detail["type"] == "literal_error":
        choices = detail["ctx"]["expected"].split("'")[1::2]
        message = format_unknown_name("value", detail["input"], choices)
    elif detail["type"] == "missing":
        message = "this key is missing. Add it."
    elif detail["type"] in ("model_type", "dict_type"):
        message = (
            f"should be a mapping of keys to values, not {detail['input']!r}. Check the indent."
        )
    else:
        message = f"{detail['msg']}, not {detail['input']!r}."
    key_path = _format_key_path(detail["loc"])
    return f"{key_path}: {message}" if key_path else message
