"""The files of `builtin`, the pretrained grader that comes with the package."""

import os
from pathlib import Path

from fundusflow.common.errors import UserError

NAME = "builtin"
BACKBONE = "lesions"
CLASSIFIER_KIND = "_builtin"
MODEL_DIRECTORY = Path(__file__).with_name("model")
HEAD_ROWS = Path(__file__).with_name("head_rows.safetensors")
"""What its head was fitted on: `features`, `grades` and `cameras`, a row for each photograph."""
TRAINED_ON = Path(__file__).with_name("trained_on.safetensors")
"""The `records` by which those photographs are recognised."""


def resolve_model_directory(model: str | os.PathLike[str]) -> Path:
    """Return the package's model directory for the name `builtin`, and any other path as it is.

    Only the string counts as the name, so `./builtin` and `Path("builtin")` are the user's own.
    """
    if model != NAME:
        return Path(model)
    if Path(NAME, "model.json").exists():
        raise UserError(
            f"'{NAME}' names both the pretrained grader and a model directory here. Write"
            f" ./{NAME} for that directory, or rename it."
        )
    return MODEL_DIRECTORY
