"""The values and the conclusions that a recipe's paper published."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Literal, NamedTuple

from fundusflow.common.settings import OneOrMore, Settings

Statistic = Literal[
    "fold_mean",
    "fold_median",
    "fold_sd",
    "fold_minimum",
    "fold_maximum",
    "pooled",
    "official",
    "training",
    "stage",
]
"""`pooled` counts the study's own test data, and `official` the dataset's official test split.
`stage` is a cluster or a rank in the selection in stages."""
_Values = tuple[float | None, ...]


class PublishedValue(NamedTuple):
    """One cell of a published table."""

    source: str
    statistic: Statistic
    stage_name: str
    model: str
    metric: str
    published: float | None


class PublishedTable(Settings):
    """An entry of a file in workflow/recipes/published."""

    source: str
    """The paper's table, figure or section that the values came from."""
    statistics: Annotated[tuple[Statistic, ...], OneOrMore]
    metrics: Annotated[tuple[str, ...], OneOrMore]
    stage_name: str = ""
    values: dict[str, _Values] = {}  # noqa: RUF012 (pydantic copies it)
    """By model, a value for each statistic and metric. It is null if we do not know it."""
    class_values: dict[str, tuple[_Values, ...]] = {}  # noqa: RUF012
    """By model, such a row of values for each class."""

    def list_values(self) -> Iterator[PublishedValue]:
        """Yield each cell. The metric of a class ends in the class's index, as in `f1_3`."""
        rows = [(model, "", values) for model, values in self.values.items()]
        for model, class_rows in self.class_values.items():
            rows += [(model, f"_{index}", values) for index, values in enumerate(class_rows)]
        for model, suffix, values in rows:
            columns = product(self.statistics, self.metrics)
            for (statistic, metric), value in zip(columns, values, strict=True):
                yield PublishedValue(
                    self.source, statistic, self.stage_name, model, metric + suffix, value
                )


class Question(Settings):
    """A question of the form "which comes first?", with the paper's answer."""

    text: str
    group_by: Literal["model", "backbone", "classifier", "preprocess", "family"]
    """What competes. A group is represented by its best model. The families are `hybrid` and
    `end-to-end`."""
    among: str = "*"
    """A glob pattern for the names of the models that take part."""
    published: str
    """The group that came first in the paper."""


class Paper(Settings):
    """Everything from a paper that a study's statistics depend on."""

    data: str = ""
    """The name of the paper's dataset."""
    tables: tuple[PublishedTable, ...] = ()
    questions: tuple[Question, ...] = ()
