"""A recipe is a study's default settings, with what its paper reported."""

from functools import cache
from typing import Any

import yaml

from fundusflow.common.errors import format_unknown_name
from fundusflow.common.layout import RECIPES

_MERGED_KEYS = ("training", "augment", "ranking", "fuzzy", "grader")
"""Keys whose settings are overridden one by one. The others are replaced whole."""


@cache
def read_recipe(name: str) -> dict[str, Any]:
    """Read the recipe `name`, and raise a `ValueError` if there is none."""
    names = [path.stem for path in RECIPES.glob("*.yaml")]
    if name not in names:
        raise ValueError(format_unknown_name("recipe", name, names))
    recipe: dict[str, Any] = yaml.safe_load((RECIPES / f"{name}.yaml").read_bytes())
    return recipe


def apply_recipe(study: dict[str, Any]) -> dict[str, Any]:
    """Return the settings `study`, completed with the defaults of its recipe."""
    recipe = read_recipe(str(study.get("recipe", "hybrid")))
    defaults = dict(recipe["study"])
    for key, controlling_key in recipe.get("only_with_own", {}).items():
        if controlling_key in study:
            del defaults[key]
    merged = defaults | study
    for key in _MERGED_KEYS:
        if isinstance(defaults.get(key), dict) and isinstance(study.get(key), dict):
            merged[key] = defaults[key] | study[key]
    split = study.get("split")
    if isinstance(split, dict) and split.keys() <= {"seed"}:
        merged["split"] = defaults["split"] | split
    return merged
