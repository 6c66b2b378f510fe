"""The paths of the workflow's own files, in a checkout or a wheel, and of its outputs."""

import os
from pathlib import Path

from platformdirs import user_cache_path

PACKAGE = Path(__file__).resolve().parents[1]
ROOT = PACKAGE / "bundle" if (PACKAGE / "bundle").is_dir() else PACKAGE.parents[2]
RECIPES = ROOT / "workflow" / "recipes"
TEMPLATES = ROOT / "workflow" / "report"

RESULTS = Path("results")
STATE = Path(".snakemake", "fundusflow")
"""A project's caches and messages, next to Snakemake's. Deleting them loses no result."""
USER_CACHE = user_cache_path("fundusflow")
"""A content-addressed cache that all of a user's projects share. It may be deleted too."""


def normalise_input_path(path: str | Path) -> str:
    """Normalise the path of a user's file for use as a rule's input.

    A path inside the project becomes relative, so that the project can be moved.
    """
    absolute_path = Path(os.path.abspath(Path(path).expanduser()))
    if absolute_path.is_relative_to(Path.cwd()):
        return str(absolute_path.relative_to(Path.cwd()))
    return str(absolute_path)
