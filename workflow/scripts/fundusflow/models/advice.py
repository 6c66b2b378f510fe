"""What to do after grading, in sentences for a clinician."""

from collections.abc import Sequence
from dataclasses import dataclass

from fundusflow.datasets.tree import may_be_image
from fundusflow.models.cases import Case
from fundusflow.models.grade import Grade
from fundusflow.models.model import Model
from fundusflow.models.status import StatusKind

_NEW_CAMERA_SHARE = 0.1
"""About 1% of a familiar camera's photographs are unfamiliar, so this many suggest a new one."""


@dataclass(frozen=True)
class Advice:
    """The next steps. The sentences contain no command, so the review page can show them."""

    sentences: list[str]
    should_adapt: bool = False
    """Whether adapting the model to this camera would let it decide more."""


def is_photograph(grade: Grade) -> bool:
    """Return whether the input was a fundus photograph, even an ungradable one."""
    return grade.score is not None or grade.outcome.kind is StatusKind.UNGRADABLE


def build_advice(model: Model, grades: Sequence[Grade], cases: Sequence[Case]) -> Advice:
    """Explain what limited the model, and what to do with the `cases` that have no decision."""
    if not any(map(is_photograph, grades)):
        return Advice(["No input could be graded. The status of each says why."])
    sentences, should_adapt = [], False
    gradable = [grade for grade in grades if not grade.outcome.needs_retake]
    unfamiliar_count = sum(grade.is_unfamiliar for grade in gradable)
    may_clear_unfamiliar = model.description.may_clear_unfamiliar
    if model.rules.detector is None and not may_clear_unfamiliar:
        should_adapt = True
        sentences.append(
            "This model clears nobody, because it has no record of its training camera and cannot"
            " notice another."
        )
    elif failure := model.description.describe_validation_failure():
        sentences.append(f"This model clears nobody, because {failure}.")
    elif any(grade.margin is None for grade in gradable):
        should_adapt = True
        sentences.append("This model has no threshold for referral.")
    elif unfamiliar_count > _NEW_CAMERA_SHARE * len(gradable):
        should_adapt = True
        consequence = (
            "The model was tested on other cameras, but not on this one."
            if may_clear_unfamiliar
            else "None of them is cleared."
        )
        sentences.append(
            f"{unfamiliar_count:,} of {len(gradable):,} photographs are unlike the model's training"
            f" photographs. {consequence}"
        )
    if model.rules.precision_mismatch:
        sentences.append(
            f"Scores near the threshold are not cleared, because {model.rules.precision_mismatch}."
        )
    undecided = [
        case
        for case in cases
        if case.refer is None and any(may_be_image(grade.path) for grade in case.photographs)
    ]
    retake_count = sum(case.needs_retake for case in undecided)
    if retake_count:
        sentences.append(f"Retake the {retake_count:,} that could not be graded.")
    if review_count := len(undecided) - retake_count:
        sentences.append(f"A person must grade the {review_count:,} that the model cannot clear.")
    return Advice(sentences or ["Nothing needs a retake."], should_adapt)
