"""The settings of a classifier on frozen features."""

import math
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from fundusflow import builtin
from fundusflow.classifiers.spec import CLASSIFIERS as CLASSIFIERS
from fundusflow.classifiers.spec import ClassifierSpec, get_classifier_spec
from fundusflow.common import plugins
from fundusflow.common.settings import Name, OneOrMore, Settings
from fundusflow.scoring.targets import Target

ESTIMATOR = "_estimator"
"""The kind of a scikit-learn classifier that is given by its dotted name."""
_MAX_COMBINATIONS = 200
_FRACTION_OR_COUNT_PREFIXES = ("max_features", "max_samples", "min_samples")


class Classifier(Settings):
    """An entry of a study's `classifiers`."""

    name: str
    """`svm`, `mlp`, `knn`, `decision_tree`, `random_forest`, `extra_trees`, `adaboost`,
    `logistic`, `ordinal`, `cumulative`, `fuzzy`, or any scikit-learn classifier's dotted name. A
    bare name stands for `{name: ...}`."""
    params: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)
    """scikit-learn's parameters for it, such as `{C: 10}`."""
    tune: dict[str, Annotated[tuple[Any, ...], OneOrMore, Field(min_length=1)]] = {}  # noqa: RUF012
    """Values to try for parameters, such as `{C: [0.1, 1, 10]}`. Inner folds of each training part
    choose among their combinations, of which there may be 200."""
    label: Name | None = None
    """Its name in results, if a study uses one classifier in two ways."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Expand a bare name to a mapping."""
        return {"name": value} if isinstance(value, str) else value

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if "." in name or name == builtin.CLASSIFIER_KIND:
            return name
        return plugins.check_plugin_name(CLASSIFIERS, "classifier", name)

    @field_validator("params")
    @classmethod
    def _normalise_numbers(cls, params: dict[str, Any]) -> dict[str, Any]:
        """Make 1.0 and 1 the same fit, except where scikit-learn reads a fraction and a count."""
        normalised = dict(params)
        for name, value in params.items():
            is_integer = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
            if is_integer and not name.startswith(_FRACTION_OR_COUNT_PREFIXES):
                normalised[name] = int(value)
        return normalised

    @model_validator(mode="after")
    def _check_grid(self) -> Self:
        for name in self.tune:
            if name in self.params:
                raise ValueError(f"{name} is under both `params` and `tune`; keep one")
        count = math.prod(len(values) for values in self.tune.values())
        if count > _MAX_COMBINATIONS:
            raise ValueError(f"`tune` has {count:,} combinations; the most is {_MAX_COMBINATIONS}")
        return self

    @property
    def title(self) -> str:
        """The classifier's name in results."""
        return self.label or self.name.rpartition(".")[2]

    @property
    def module(self) -> str:
        """The classifier's kind, which is the name of its module."""
        return ESTIMATOR if "." in self.name else self.name

    @property
    def spec(self) -> ClassifierSpec:
        """The properties of this kind of classifier."""
        return get_classifier_spec(self.module)

    def list_parameter_sets(self) -> list[dict[str, Any]]:
        """Return the parameters of each fit to choose among."""
        fixed = self.params | ({ESTIMATOR: self.name} if self.module == ESTIMATOR else {})
        names = sorted(self.tune)
        combinations = product(*(self.tune[name] for name in names))
        return [fixed | dict(zip(names, values, strict=True)) for values in combinations]


class ImportedModel(Settings):
    """An entry of a study's `imported`."""

    file: Annotated[Path, AfterValidator(Path.expanduser)]
    """A table of `image_id` and `score`, or of class probabilities `p0`, `p1`... A bare path stands
    for `{file: ...}`."""
    model: str | None = None
    """The model to read, if the table has several in its `model` column, as a study's own
    predictions.csv has."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Expand a bare path to a mapping."""
        return {"file": value} if isinstance(value, str | Path) else value


class FitSettings(Settings):
    """Everything that determines a fit, apart from its rows and features."""

    model: str
    classifier: Classifier
    target: Target
    views: int
    """How many augmented views balance the classes; with none, they are left as they are."""
    seed: int
    validation: float = 0
    """On a trained network's features: the fraction of the training set that it held out."""
