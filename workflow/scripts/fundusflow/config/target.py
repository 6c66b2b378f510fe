"""A study's target: one of ours by name, or the user's own classes of any column."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from fundusflow.common.errors import format_unknown_name
from fundusflow.common.settings import OneOrMore, Settings
from fundusflow.datasets.grades import is_negative
from fundusflow.scoring.targets import TARGETS, Target
from fundusflow.tables.values import normalise_value

_MAX_CLASSES = 20
_POSITIVE_NAMES = ("yes", "y", "true", "present", "positive", "abnormal", "diseased", "referable")


class OwnTarget(Settings):
    """The classes of one column of the label table."""

    column: str
    """The header of the label table's column."""
    classes: dict[str, Annotated[tuple[str, ...], OneOrMore, Field(min_length=1)]] = Field(
        min_length=2, max_length=_MAX_CLASSES
    )
    """Each class's name and its value or values, from the healthiest up: `{absent: 0, present:
    [1, 2]}`. A list will do where the values are the names. Rows with no value are left out."""
    refer_from: str | None = None
    """The lowest class to refer. With two classes it is the second by default, unless their
    names suggest the reverse, as in `[yes, no]`."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Turn a list of classes into a mapping in which each is its own value."""
        if isinstance(value, dict) and isinstance(value.get("classes"), list):
            return value | {"classes": {str(name): name for name in value["classes"]}}
        return value

    @model_validator(mode="after")
    def _check_classes(self) -> Self:
        names = list(self.classes)
        if self.refer_from is None and len(names) > 2:
            raise ValueError(f"add `refer_from`: the lowest of {', '.join(names[1:])} to refer")
        first, second = names[:2]
        is_reversed = is_negative(second) or first.casefold() in _POSITIVE_NAMES
        if self.refer_from is None and is_reversed and not is_negative(first):
            raise ValueError(
                f"the second class is the one to refer, but '{second}' seems to be the healthy one."
                f" List the healthiest class first: {second}, then {first}. If '{second}' really"
                f" is the class to refer, add `refer_from: {second}`"
            )
        if self.refer_from == names[0]:
            raise ValueError(
                f"`refer_from: {names[0]}` would refer everyone. List the healthiest class first"
            )
        if self.refer_from not in (None, *names):
            raise ValueError(f"refer_from: {format_unknown_name('class', self.refer_from, names)}")
        classes_by_value: dict[str, str] = {}
        for name, values in self.classes.items():
            for value in values:
                other = classes_by_value.setdefault(normalise_value(value), name)
                if other != name:
                    raise ValueError(f"'{value}' is in both {other} and {name}. Keep it in one")
        return self


def resolve_target(value: Any) -> Any:
    """Turn the config's description of classes into a `Target`, and pass a known name on."""
    if isinstance(value, str) and value not in TARGETS:
        raise ValueError(format_unknown_name("value", value, TARGETS))
    if not isinstance(value, dict) or "class_of_grade" in value:
        return value
    settings = OwnTarget.model_validate(value)
    names = list(settings.classes)
    first_referred = names.index(settings.refer_from or names[1])
    return Target(
        title=settings.column,
        classes=tuple(names),
        first_referred=first_referred,
        disease=f"{settings.column}: {' or '.join(names[first_referred:])}",
        class_of_grade=tuple(range(len(names))),
        column=settings.column,
        values=tuple(settings.classes.values()),
    )
