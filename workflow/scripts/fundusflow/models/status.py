"""Whether a result can be trusted to clear an eye and, if not, the reason."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self


class StatusKind(StrEnum):
    """The start of the `status` column. Only `OK` allows an eye to be cleared."""

    OK = "ok"
    UNREADABLE = "unreadable"
    NO_RETINA = "no retina"
    NOT_FUNDUS = "not a fundus photograph"
    ALREADY_FILTERED = "already Graham-filtered"
    UNGRADABLE = "ungradable"
    INCOMPLETE = "incomplete"
    UNFAMILIAR = "unfamiliar"
    UNVALIDATED = "unvalidated"
    BORDERLINE = "borderline"


_MODEL_LIMITATIONS = (StatusKind.UNFAMILIAR, StatusKind.UNVALIDATED, StatusKind.BORDERLINE)


@dataclass(frozen=True)
class Status:
    """A kind of status, with its reason in words."""

    kind: StatusKind = StatusKind.OK
    reason: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `kind: reason`, the form in which the `images` package rejects a photograph."""
        kind, _, reason = text.partition(": ")
        return cls(StatusKind(kind), reason)

    @property
    def is_ok(self) -> bool:
        """Whether nothing forbids clearing."""
        return self.kind is StatusKind.OK

    @property
    def needs_retake(self) -> bool:
        """Whether another photograph could fix the problem."""
        return not self.is_ok and self.kind not in _MODEL_LIMITATIONS

    def __str__(self) -> str:
        return f"{self.kind}: {self.reason}" if self.reason else str(self.kind)
