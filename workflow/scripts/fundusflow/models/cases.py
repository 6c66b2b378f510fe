"""Combine the grades of photographs into one decision for each eye or patient, at each visit."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from fundusflow.common.errors import UserError, format_first_items
from fundusflow.datasets.tree import may_be_image
from fundusflow.models.grade import Grade
from fundusflow.models.status import Status, StatusKind
from fundusflow.scoring.targets import Target

Unit = Literal["eye", "patient"]
_MAX_PHOTOGRAPHS_PER_EYE = 24
"""Seven stereo fields are 14 photographs. Many more suggest that patients were merged."""


@dataclass(frozen=True, kw_only=True)
class Case:
    """An eye or a patient at one visit. The class, score and margin all describe one eye."""

    patient: str
    eye: str
    """Empty for a patient."""
    visit: str
    photographs: tuple[Grade, ...]
    problems: tuple[Status, ...] = ()
    """The reasons why the case cannot be cleared."""
    predicted: int | None = None
    label: str | None = None
    score: float | None = None
    refer: bool | None = None
    margin: float | None = None
    deciding_photograph: Grade | None = None
    """The photograph with the highest score in the eye that decided the case."""
    averaged_count: int = 0
    """The number of that eye's photographs whose mean is `score`."""

    @property
    def status(self) -> str:
        """`ok`, or the problems, separated by semicolons."""
        return "; ".join(map(str, self.problems)) or str(Status())

    @property
    def needs_retake(self) -> bool:
        """Whether the case has no decision, for a reason that another photograph could fix."""
        return self.refer is None and any(problem.needs_retake for problem in self.problems)


def cases_of(
    grades: Iterable[Grade], target: Target, by: Unit, *, single_visit: bool = False
) -> list[Case]:
    """Return a case for each eye or patient at each visit, in order of first photograph.

    Photographs of one eye are averaged only if they are known to be of one visit. `single_visit`
    declares that for photographs which have no visit or date.
    """
    photographs = [
        grade
        for grade in grades
        if grade.patient or grade.score is not None or may_be_image(grade.path)
    ]
    for field in dict.fromkeys(("patient", by)):
        if paths := [grade.path for grade in photographs if not getattr(grade, field)]:
            raise build_missing_field_error(field, paths)
    cases = []
    for visit in _group_by_visit(photographs):
        may_average = single_visit or bool(visit[0].visit)
        eyes = [_decide_eye(eye, target, may_average) for eye in _group_by_eye(visit)]
        cases += eyes if by == "eye" else [_decide_patient(eyes)]
    return cases


def build_photograph_case(grade: Grade, target: Target) -> Case:
    """Return the case that consists of one photograph."""
    return _decide_eye([grade], target, may_average=False)


def build_missing_field_error(field: str, paths: list[str]) -> UserError:
    """Return the error for photographs whose patient or eye is not known."""
    return UserError(
        f"Neither a name pattern nor DICOM tags give the {field} of {format_first_items(paths, 3)}."
        " Describe"
        ' the names, as in --name-pattern "{patient}_{date}_{eye}".'
    )


def _group_by_visit(photographs: list[Grade]) -> list[list[Grade]]:
    """Group by patient and visit. Each patient id is spelt as in its first photograph."""
    import pandas as pd  # Grading single photographs does not need pandas.

    from fundusflow.datasets.groups import normalise_patient_ids

    keys = normalise_patient_ids(pd.Series([grade.patient for grade in photographs], dtype=str))
    spellings: dict[str, str] = {}
    visits = defaultdict(list)
    for key, grade in zip(keys, photographs, strict=True):
        patient = spellings.setdefault(key, grade.patient)
        visits[patient, grade.visit].append(replace(grade, patient=patient))
    return list(visits.values())


def _group_by_eye(photographs: list[Grade]) -> list[list[Grade]]:
    """A photograph whose eye is not known forms a group of its own."""
    eyes = defaultdict(list)
    for index, grade in enumerate(photographs):
        eyes[grade.eye or index].append(grade)
    for eye, grades in eyes.items():
        if len(grades) > _MAX_PHOTOGRAPHS_PER_EYE:
            raise UserError(
                f"{len(grades):,} photographs are of the {eye} eye of '{grades[0].patient}', too"
                f" many for one visit (at most {_MAX_PHOTOGRAPHS_PER_EYE}). Use --name-pattern"
                " with {patient} and {date} to tell patients and visits apart."
            )
    return list(eyes.values())


def _decide_eye(photographs: list[Grade], target: Target, may_average: bool) -> Case:
    """A photograph with a problem counts only if it would refer."""
    first = photographs[0]
    problems = [grade.outcome for grade in photographs if not grade.outcome.is_ok]
    counted = [grade for grade in photographs if grade.outcome.is_ok or grade.refer]
    if may_average and len(problems) < len(photographs):
        problems = []  # A good retake at the same visit replaces a bad photograph.
    case = Case(
        patient=first.patient,
        eye=first.eye,
        visit=first.visit,
        photographs=tuple(photographs),
        problems=tuple(problems[-1:]),
    )
    if problems and not any(grade.refer for grade in counted):
        # The photograph with the problem could be the only recent one.
        counted = [grade for grade in photographs if grade.score is not None]
        may_average = False
    if not counted:
        return case
    deciding = max(counted, key=_get_suspicion)
    averaged = counted if may_average else [deciding]
    score = fmean(grade.score for grade in averaged if grade.score is not None)
    margins = [grade.margin for grade in averaged if grade.margin is not None]
    margin = fmean(margins) if margins else None
    refer = None if margin is None or (problems and margin < 0) else margin >= 0
    predicted = _average_classes(averaged, score)
    return replace(
        case,
        predicted=predicted,
        label=None if predicted is None else target.classes[predicted],
        score=score,
        refer=refer,
        margin=margin,
        deciding_photograph=deciding,
        averaged_count=len(averaged),
    )


def _average_classes(photographs: Sequence[Grade], score: float) -> int | None:
    """Round the mean class. A tie goes to the class that is nearer to `score`."""
    classes = [grade.predicted for grade in photographs if grade.predicted is not None]
    if not classes:
        return None
    mean_class = fmean(classes)
    return math.floor(mean_class + 0.5 + math.copysign(1e-6, score - mean_class))


def _decide_patient(eyes: list[Case]) -> Case:
    """A patient is referred if either eye is, and cleared only if both are."""
    problems = []
    for eye in eyes:
        suffix = f" ({eye.eye} eye)" if eye.eye else ""
        problems += [replace(problem, reason=problem.reason + suffix) for problem in eye.problems]
    sides = [eye.eye for eye in eyes]
    for side in ("left", "right"):
        if all(sides) and side not in sides:
            problems.append(Status(StatusKind.INCOMPLETE, f"no photograph of the {side} eye"))
    patient = Case(
        patient=eyes[0].patient,
        eye="",
        visit=eyes[0].visit,
        photographs=tuple(grade for eye in eyes for grade in eye.photographs),
        problems=tuple(dict.fromkeys(problems)),
    )
    worst_eye = max(eyes, key=_get_suspicion)
    if problems and not worst_eye.refer:
        return patient
    return replace(worst_eye, eye="", photographs=patient.photographs, problems=patient.problems)


def _get_suspicion(result: Grade | Case) -> tuple[float, float]:
    """Order results by margin, and by score where the model has no threshold."""
    return (-math.inf if result.margin is None else result.margin, result.score or 0)
