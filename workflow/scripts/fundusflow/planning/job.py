"""The base class of all jobs, and the annotations of their fields."""

from dataclasses import dataclass, fields
from enum import Enum, auto
from typing import Annotated, Any, ClassVar, TypeVar, get_args, get_origin

from fundusflow.planning.resources import ResourceRequest


class FieldRole(Enum):
    """What the planner does with a field of a job."""

    SETTING = auto()
    INPUT = auto()
    PARENT = auto()
    INTERNAL = auto()


_T = TypeVar("_T")

Input = Annotated[_T, FieldRole.INPUT]
"""Jobs, paths of the user's files or None, nested in any lists and dictionaries.

The rule names the field in `gather_inputs`. The step receives the same structure, with each job
replaced by the path of its output.
"""
Parent = Annotated[_T, FieldRole.PARENT]
"""A job whose wildcards this job inherits. The rule declares that job's output directly."""
Internal = Annotated[_T, FieldRole.INTERNAL]
"""A value that only the planner uses, such as an image count. It is not hashed."""

JOB_TYPES: dict[str, type["Job"]] = {}
"""Every imported job class, by the name of its rule."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """One execution of a rule.

    A field that is not annotated as `Input`, `Parent` or `Internal` is a setting: it is passed to
    the step's parameter of the same name, and the job reruns when its value changes.
    """

    rule: ClassVar[str]
    """The name of the rule."""
    step: ClassVar[str]
    """The function that does the work, as `module:function` under `fundusflow`."""
    hashed_wildcard: ClassVar[str | None] = None
    """The wildcard whose value is `get_label()` and the job's hash; None for fixed file names."""
    unread_inputs: ClassVar[tuple[str, ...]] = ()
    """Inputs that the rule declares, but for which the step has no parameter."""

    def __init_subclass__(cls) -> None:
        if "rule" in vars(cls):
            if cls.rule in JOB_TYPES:
                raise TypeError(f"{cls.__name__}: another job class has the rule `{cls.rule}`.")
            JOB_TYPES[cls.rule] = cls

    def get_label(self) -> str:
        """Return the readable part of the value of `hashed_wildcard`."""
        return self.rule

    def get_fixed_wildcards(self) -> dict[str, str]:
        """Return the wildcards that are not hashes. The step may take them as parameters."""
        return {}

    def get_dynamic_modules(self) -> list[str]:
        """Return the modules and packages that the step imports by name, to hash their code too."""
        return []

    def estimate_resources(self) -> ResourceRequest:
        """Return the memory, time and threads that the job needs."""
        return ResourceRequest()

    def get_fields(self, role: FieldRole) -> dict[str, Any]:
        """Return the values of the fields that have `role`, by field name."""
        return {
            field.name: getattr(self, field.name)
            for field in fields(self)
            if _get_role(field.type) is role
        }


def _get_role(annotation: object) -> FieldRole:
    if get_origin(annotation) is Annotated:
        for marker in get_args(annotation)[1:]:
            if isinstance(marker, FieldRole):
                return marker
    return FieldRole.SETTING
