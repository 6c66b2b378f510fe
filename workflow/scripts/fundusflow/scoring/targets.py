"""What a study predicts: classes in rising order, and the first of them to refer."""

from typing import Any

import numpy as np

from fundusflow.common.arrays import Array
from fundusflow.common.settings import Settings

GRADES = ("No DR", "Mild", "Moderate", "Severe", "Proliferative")


class Target(Settings):
    """The classes of a study, and how each follows from an image's label."""

    title: str
    classes: tuple[str, ...]
    first_referred: int
    disease: str
    """What a referred eye has, in words."""
    class_of_grade: tuple[int, ...]
    """For a target of the user's own, an image's grade is the number of its class."""
    column: str | None = None
    """The label table's column, if the classes do not follow from the DR grade."""
    values: tuple[tuple[str, ...], ...] = ()
    """For each class, the values in that column which stand for it."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Accept the name of one of `TARGETS` as a shorthand."""
        return dict(TARGETS[value]) if isinstance(value, str) and value in TARGETS else value

    @property
    def screens(self) -> dict[str, int]:
        """The two-way questions that more than two classes are scored on too, each with its
        lowest diseased class.
        """
        if len(self.classes) == 2:
            return {}
        return {"referable": self.first_referred} | ({} if self.column else {"any_dr": 1})

    def map_grades_to_classes(self, grades: Array) -> Array:
        """Return the class of each of `grades`."""
        return np.array(self.class_of_grade)[grades]


TARGETS: dict[str, Target] = {
    "referable": Target(
        title="referable DR",
        classes=("Not referable", "Referable"),
        first_referred=1,
        disease="referable DR",
        class_of_grade=(0, 0, 1, 1, 1),
    ),
    "any_dr": Target(
        title="any DR",
        classes=("No DR", "DR"),
        first_referred=1,
        disease="any DR",
        class_of_grade=(0, 1, 1, 1, 1),
    ),
    "grade": Target(
        title="the five DR grades",
        classes=GRADES,
        first_referred=2,
        disease="referable DR",
        class_of_grade=(0, 1, 2, 3, 4),
    ),
}
