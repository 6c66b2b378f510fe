"""`fundusflow init`: a commented config and a SLURM profile in the working directory."""

import os
import re
import shutil
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fundusflow.common import plugins
from fundusflow.common.errors import UserError, format_unknown_name
from fundusflow.common.layout import ROOT
from fundusflow.datasets.guessing import DatasetGuess, guess_dataset
from fundusflow.datasets.settings import FORMATS
from fundusflow.datasets.suggestions import format_yaml

_CONFIG = Path("config.yaml")
_PROFILE = Path("slurm")
_DEMO_DATASET = re.compile(r" {4}format: synthetic.*\n(?: {4}.*\n)*")
_DEMO_TARGET = re.compile(r" {4}target: .*\n")
_INDENT = "    "


def init(path: Path | None, kind: str | None, labels: Path | None) -> int:
    """Write a config for the dataset at `path`, whose format is `kind`, or else for the demo."""
    if _CONFIG.exists():
        raise UserError(f"{_CONFIG.resolve()} exists already. Edit it, or move it away first.")
    if kind and kind not in plugins.list_plugins(FORMATS):
        raise UserError(format_unknown_name("format", kind, plugins.list_plugins(FORMATS)))
    if path is None and (labels or kind not in (None, "synthetic")):
        raise UserError("Give the dataset's directory too: fundusflow init PATH.")
    if labels and kind not in (None, "table"):
        raise UserError(f"--labels belongs to the format `table`, and not to `{kind}`.")
    text = (ROOT / "config" / "config.yaml").read_text("utf-8")
    if path:
        label_paths = [_format_path(labels)] if labels else []
        guess = guess_dataset(_format_path(path), kind, label_paths)
        text = _insert_dataset(text, guess)
        print("How your data was read:", *guess.summary_lines, sep="\n  ")
        if guess.doubts:
            print(f"Please check the lines marked CHECK in {_CONFIG}: {', '.join(guess.doubts)}.")
    _CONFIG.write_text(text, "utf-8")
    if not _PROFILE.exists():
        shutil.copytree(ROOT / "profiles" / "slurm", _PROFILE)
    print(
        f"Wrote {_CONFIG} and {_PROFILE}/. Next: fundusflow run, or fundusflow run --profile slurm"
    )
    return 0


def _format_path(path: Path) -> str:
    """A path inside the project is written relative to it, so that the project can be moved."""
    absolute_path = Path(os.path.abspath(path.expanduser()))
    if absolute_path.is_relative_to(Path.cwd()):
        return absolute_path.relative_to(Path.cwd()).as_posix()
    return str(absolute_path)


def _insert_dataset(template: str, guess: DatasetGuess) -> str:
    text = template.replace("dataset: demo", "dataset: mine").replace("  demo:", "  mine:")
    if guess.target:
        target_lines = _format_block({"target": guess.target}, guess.doubts)
        text = _DEMO_TARGET.sub(lambda _: target_lines, text, count=1)
    return _DEMO_DATASET.sub(lambda _: _format_block(guess.settings, guess.doubts), text, count=1)


def _format_block(settings: dict[str, Any], doubts: dict[str, str]) -> str:
    return "".join(f"{_INDENT}{line}\n" for line in _iterate_lines(settings, doubts, key_path=""))


def _iterate_lines(
    settings: dict[str, Any], doubts: dict[str, str], key_path: str
) -> Iterator[str]:
    for key, value in settings.items():
        if doubt := doubts.get(f"{key_path}{key}"):
            for line in textwrap.wrap(f"CHECK: {doubt}", width=88):
                yield f"# {line}"
        if isinstance(value, dict) and value:
            yield f"{format_yaml(key)}:"
            for line in _iterate_lines(value, doubts, f"{key_path}{key}."):
                yield f"  {line}"
        else:
            yield f"{format_yaml(key)}: {format_yaml(value)}"
