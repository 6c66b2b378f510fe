"""Write config/README.md from the settings themselves: `make docs`."""

import json
from collections.abc import Iterator
from typing import Any, get_args

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from fundusflow.common.settings import Settings
from fundusflow.config.schema import Config
from fundusflow.config.target import OwnTarget
from fundusflow.scoring.targets import Target

_SUFFIX_BY_CONTAINER = {"dict": ".NAME", "tuple": "[]"}
_INTRODUCTION = """\
# Config reference

`make docs` writes this page from the settings' definitions. [config.yaml](config.yaml) is the
commented default; a config of your own replaces it whole. Relative paths start at the working
directory.

A study's defaults come first from its [recipe](../docs/recipes/README.md), then from this page.
`training`, `augment`, `ranking`, `fuzzy` and `grader` override the recipe key by key; the other
keys replace it. Where one item of a list is enough, the brackets may be left out.
"""


def format_reference() -> str:
    """Return the config reference as Markdown."""
    return "\n".join([_INTRODUCTION, *_format_sections(Config, key_path="", visited=set())])


def _format_sections(model: type[Settings], key_path: str, visited: set[type]) -> Iterator[str]:
    """Yield the lines of the table of `model`, then those of its nested settings."""
    visited.add(model)
    yield f"## `{key_path}`\n" if key_path else "## Top level\n"
    yield "| Key | Default | Meaning |\n|---|---|---|"
    for name, field in model.model_fields.items():
        yield _format_row(name, field)
    yield ""
    for name, field in model.model_fields.items():
        nested_model = _find_settings_class(field.annotation)
        if nested_model and nested_model not in visited:
            suffix = _SUFFIX_BY_CONTAINER.get(getattr(field.annotation, "__name__", ""), "")
            nested_path = f"{key_path}.{name}{suffix}".lstrip(".")
            yield from _format_sections(nested_model, nested_path, visited)


def _format_row(name: str, field: FieldInfo) -> str:
    description = " ".join((field.description or "").split())
    cells = [f"`{name}`", _format_default(field), description]
    # Markdown ends a cell at an unescaped `|`, even inside a code span.
    escaped_cells = [cell.replace("|", r"\|") for cell in cells]
    return f"| {' | '.join(escaped_cells)} |"


def _find_settings_class(annotation: Any) -> type[Settings] | None:
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        return OwnTarget if annotation is Target else annotation
    for argument in get_args(annotation):
        if settings_class := _find_settings_class(argument):
            return settings_class
    return None


def _format_default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if isinstance(field.default, Settings):
        return "see below"
    return f"`{json.dumps(to_jsonable_python(field.default))}`".replace('"', "")


if __name__ == "__main__":
    print(format_reference(), end="")
