"""The settings of a study's statistics."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from fundusflow.common.settings import OneOrMore, Settings
from fundusflow.evaluation.published import Paper
from fundusflow.scoring.targets import Target

OFFICIAL_TEST = "official_test"
HELD_OUT_TEST = "held_out_test"
"""The names of those two sets of test data in the column `dataset`."""

AnalysisUnit = Literal["image", "eye", "patient"]
Design = Literal["corrected", "blocks", "oneway"]
Metric = Literal[
    "accuracy",
    "sensitivity",
    "specificity",
    "precision",
    "f1",
    "auc",
    "qwk",
    "referral_sensitivity",
    "referral_specificity",
]


class Ranking(Settings):
    """How a study's models are clustered and ranked."""

    metric: Metric = "accuracy"
    """The metric that Scott-Knott clusters on. `referral_sensitivity` and `referral_specificity`
    are at the threshold; `sensitivity` and `specificity` are those of the most likely class."""
    design: Design = "corrected"
    """`corrected` allows for folds sharing training data; `blocks` and `oneway` are classic."""
    alpha: float = Field(0.05, gt=0, lt=1)
    """The significance level of each Scott-Knott split, and of the paired comparisons."""
    borda: tuple[Metric, ...] = Field(("accuracy", "sensitivity", "precision", "f1"), min_length=1)
    """The metrics that vote within a cluster."""


def _sort_boundaries(boundaries: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(sorted(set(boundaries)))


class Subgroup(Settings):
    """A column of the label table by which results are broken down."""

    column: str
    """The column's header."""
    bands: Annotated[tuple[float, ...], OneOrMore, AfterValidator(_sort_boundaries)] = ()
    """For a column of numbers, the values at which a new band starts."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Accept `camera` and `{age: [40, 60]}` as shorthands."""
        if isinstance(value, str):
            return {"column": value}
        if isinstance(value, dict) and len(value) == 1 and not value.keys() & cls.model_fields:
            [(column, bands)] = value.items()
            return {"column": column, "bands": bands}
        return value


class AnalysisSettings(Settings):
    """Everything but the study's own tables that its statistics depend on."""

    format: Literal[1] = 1
    """The version of statistics.json, in which a study stores these settings."""
    dataset: str
    """The name of the study's own test data in the tables."""
    target: Target
    ranking: Ranking = Ranking()
    analysis_unit: AnalysisUnit = "image"
    prevalence: float | None = None
    reference: str | None = None
    subgroups: tuple[Subgroup, ...] = ()
    readers: tuple[str, ...] = ()
    hybrids: dict[str, tuple[str, str]] = Field(default_factory=dict)
    """The names of each hybrid model's backbone and classifier."""
    networks: tuple[str, ...] = ()
    """The models that are trained end to end."""
    preprocess: tuple[str, ...] = ()
    """The study's preprocessings. With several, model names end in `@PREPROCESS`."""
    bundled_backbones: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """For each model that has any, the backbones whose training photographs seen.csv lists."""
    paper: Paper = Paper()
    """What the recipe's paper published."""
