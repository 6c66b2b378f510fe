"""`fundusflow adapt`."""

import shlex
import sys
from pathlib import Path
from typing import Any

from fundusflow.common.errors import UserError
from fundusflow.models import Model
from fundusflow.models.adaptation import adapt_model

_OPTION_FOR_KEY = {
    "columns": "--columns image=File 'grade=DR level' patient=MRN",
    "header": "--no-header",
    "name_pattern": "--name-pattern",
    "no_patients": "--no-patients",
    "rename_columns": "--rename-columns OLD=NEW",
    "scale": "--scale",
    "sheet": "--sheet",
    "value_map": "--value-map 'grade:VALUE=GRADE'",
}
"""Errors from reading labels name a dataset's config keys. These are the matching options."""
_EXPECTED_EXCLUSIONS = ("no label", "unlabelled", "missing")


def adapt(
    model: str,
    images: list[str],
    labels: Path,
    output: Path,
    columns: list[str],
    threads: int | None,
    value_map: list[str] | None = None,
    rename_columns: list[str] | None = None,
    no_header: bool = False,
    **settings: Any,
) -> int:
    """Adapt the model, print its figures, and return the exit status."""
    settings["columns"] = _parse_pairs(columns, "--columns", "ROLE=HEADER")
    if rename_columns:
        settings["rename_columns"] = _parse_pairs(rename_columns, "--rename-columns", "OLD=NEW")
    if value_map:
        settings["value_map"] = _parse_value_map(value_map)
    if no_header:
        settings["header"] = False
    loaded_model = Model(model, threads)
    try:
        adaptation = adapt_model(loaded_model, images, labels, output, **settings)
    except UserError as error:
        raise UserError(f"{error}{_suggest_options(str(error))}") from None
    for line in adaptation.label_summary:
        print(line, file=sys.stderr)
    for image_id, reason in adaptation.left_out.itertuples(index=False):
        if not reason.startswith(_EXPECTED_EXCLUSIONS):
            print(f"Left out {image_id}: {reason}", file=sys.stderr)
    print(adaptation.report)
    print(f"\nNow run: fundusflow predict {shlex.quote(str(output))} PHOTOGRAPHS")
    return 0


def _parse_pairs(arguments: list[str], option: str, form: str) -> dict[str, str]:
    pairs = {}
    for argument in arguments:
        key, separator, value = argument.partition("=")
        if not separator:
            raise UserError(f"{option} takes {form}; got '{argument}'.")
        pairs[key] = value
    return pairs


def _parse_value_map(arguments: list[str]) -> dict[str, dict[str, str | None]]:
    """An empty replacement excludes the image, as `null` does in a config."""
    form = "COLUMN:VALUE=REPLACEMENT"
    value_map: dict[str, dict[str, str | None]] = {}
    for key, replacement in _parse_pairs(arguments, "--value-map", form).items():
        column, separator, value = key.partition(":")
        if not separator:
            raise UserError(f"--value-map takes {form}; got '{key}={replacement}'.")
        value_map.setdefault(column, {})[value] = replacement or None
    return value_map


def _suggest_options(message: str) -> str:
    options = [option for key, option in _OPTION_FOR_KEY.items() if f"`{key}" in message]
    return f" For adapt, write: {'; '.join(options)}." if options else ""
