"""Load what a recipe's paper published, and list where a study differs from the recipe."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal

import yaml

from fundusflow.common.layout import RECIPES
from fundusflow.common.settings import Settings
from fundusflow.config.models import list_models
from fundusflow.config.recipes import apply_recipe, read_recipe
from fundusflow.config.study import Study
from fundusflow.evaluation.published import Paper
from fundusflow.splits.settings import Flaw

_METHOD_KEYS = ("preprocess", "split", "augment", "analysis_unit")
_COMPONENT_KEYS = ("backbones", "classifiers", "finetune")

Part = Literal[
    "values",
    "class_values",
    "overfitting",
    "epochs",
    "curve",
    "confusion",
    "gallery",
    "fuzzy_rules",
    "fuzzy_memberships",
    "scott_knott",
    "borda",
    "appearances",
]


class PaperItem(Settings):
    """An entry of a recipe's `about.items`: one of the paper's tables or figures."""

    number: str
    """Its name in the paper, such as `Table 1`. It selects the published values by `source`."""
    title: str
    part: Part
    """The general table or figure that shows our version."""
    model: str = ""
    """For a part that shows one model."""
    metric: str = ""
    """For `curve`."""
    stage: str = ""
    """For `scott_knott` and `borda`: a stage's name, or `classifiers` for the first stages."""


class PaperComparison(Settings):
    """What a report needs, besides its tables, to set a study beside the recipe's paper."""

    source: str
    data: str
    format: str
    image_count: int
    caveat: str
    leakage_protocol: Flaw | None = None
    """The protocol of the leakage audit that the paper probably followed."""
    items: tuple[PaperItem, ...]
    changed_settings: tuple[str, ...] = ()
    """A phrase for each setting in which the study differs from the recipe."""
    initial_rules: dict[str, str] = {}  # noqa: RUF012 (pydantic copies it)
    """The rule file of each fuzzy system, before tuning."""


def load_paper(study: Study) -> Paper:
    """Return the paper of the study's recipe. It is empty if there is none to compare with."""
    return _read_paper(study.recipe) if _has_paper(study) else Paper()


def read_paper_outline(study: Study) -> PaperComparison | None:
    """Return what the recipe itself says of its paper, or None if there is none to compare with."""
    if not _has_paper(study):
        return None
    about = read_recipe(study.recipe)["about"]
    fields = {key: value for key, value in about.items() if key in PaperComparison.model_fields}
    return PaperComparison(**fields)


def build_paper_comparison(study: Study) -> PaperComparison | None:
    """Return `read_paper_outline` with the study's changed settings and initial fuzzy rules."""
    outline = read_paper_outline(study)
    if outline is None:
        return None
    initial_rules = {
        name: model.classifier.params["rules"]
        for name, model in list_models(study).fitted.items()
        if model.classifier and model.classifier.spec.is_fuzzy_system
    }
    changed_settings = tuple(_describe_changed_settings(study))
    return outline.model_copy(
        update={"changed_settings": changed_settings, "initial_rules": initial_rules}
    )


def _has_paper(study: Study) -> bool:
    # The papers classify DR, so they say nothing about a target from another column.
    return "items" in read_recipe(study.recipe)["about"] and not study.target.column


@cache
def _read_paper(recipe_name: str) -> Paper:
    about = read_recipe(recipe_name)["about"]
    tables = yaml.safe_load((RECIPES / "published" / f"{recipe_name}.yaml").read_bytes())
    return Paper(data=about["data"], tables=tables, questions=about.get("questions", ()))


def _describe_changed_settings(study: Study) -> Iterator[str]:
    recipe = Study.model_validate(apply_recipe({"recipe": study.recipe, "dataset": "any"}))
    if study.target != recipe.target:
        yield f"the target is not {read_recipe(study.recipe)['study']['target']}"
    keys = list(_METHOD_KEYS)
    if study.finetune:
        keys.append("training")
    if study.fuzzy.networks:
        keys.append("fuzzy")
    values, recipe_values = study.model_dump(mode="json"), recipe.model_dump(mode="json")
    for key in keys:
        yield from _describe_changes(key, values[key], recipe_values[key])
    # A model that only one of them has is not a setting. The report lists the missing ones.
    for key in _COMPONENT_KEYS:
        recipe_components = {component.title: component for component in getattr(recipe, key)}
        for component in getattr(study, key):
            if recipe_component := recipe_components.get(component.title):
                yield from _describe_changes(
                    f"{key}.{component.title}",
                    component.model_dump(mode="json", exclude={"label"}),
                    recipe_component.model_dump(mode="json", exclude={"label"}),
                )
    for name, ensemble in recipe.ensembles.items():
        own_ensemble = list_models(study).ensembles.get(name)
        if own_ensemble and own_ensemble != list_models(recipe).ensembles[name]:
            yield f"the {ensemble.method} ensemble has other members or another method"


def _describe_changes(key_path: str, value: Any, recipe_value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key in value | recipe_value:
            yield from _describe_changes(f"{key_path}.{key}", value.get(key), recipe_value.get(key))
    elif value != recipe_value:
        yield f"{key_path} is {_format_value(value)} ({_format_value(recipe_value)} in the recipe)"


def _format_value(value: Any) -> str:
    if value is None:
        return "not set"
    if isinstance(value, str):
        return value.rpartition("/")[2]  # A report names a file without its directory.
    return json.dumps(value).replace('"', "")
