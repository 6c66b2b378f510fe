"""The rules that stop a low score from clearing an eye."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fundusflow.model_directory.metadata import ModelMetadata
from fundusflow.model_directory.ood_detection import MIN_BATCH_SIZE, Appearance, OodDetector
from fundusflow.models.grade import Grade
from fundusflow.models.status import Status, StatusKind

PRECISION_TOLERANCE = 0.1
"""How far a change of precision has been seen to move a score."""
_GREYSCALE = Status(StatusKind.UNFAMILIAR, "greyscale, and the model was trained on colour")
_NO_DETECTOR = Status(StatusKind.UNFAMILIAR, "the model has no record of its training camera")
_UNLIKE = Status(StatusKind.UNFAMILIAR, "unlike the model's photographs")
_ATYPICAL = Status(StatusKind.UNFAMILIAR, "not typical enough of the model's photographs to clear")
_BATCH_UNLIKE = Status(StatusKind.UNFAMILIAR, "its batch is unlike the model's photographs")


@dataclass(frozen=True)
class BatchEntry:
    """What the batch check needs to know about one gradable photograph."""

    index: int
    pixel_size: tuple[int, int] | None
    distance: float


@dataclass(frozen=True)
class ClearanceRules:
    """Each photograph is judged alone. Its batch can withdraw a clearance but never grant one."""

    metadata: ModelMetadata
    detector: OodDetector | None
    precision_mismatch: str | None
    """Set if this processor cannot run the model in the precision in which it was tested."""

    def check_photograph(self, grade: Grade, appearance: Appearance) -> Grade:
        """Apply the rules that depend on one gradable photograph."""
        if self.detector:
            is_far = self.detector.compute_distance(appearance) > self.detector.limit
            grade = replace(grade, is_unfamiliar=bool(is_far))
        objection = self._find_objection(grade, appearance)
        return grade.withhold_clearance(objection) if objection else grade

    def check_batches(self, grades: Sequence[Grade], entries: Sequence[BatchEntry]) -> list[Grade]:
        """Mark the photographs of each unfamiliar batch. `entries` index into `grades`."""
        checked = list(grades)
        for batch in _group_by_pixel_size(entries):
            distances = np.array([entry.distance for entry in batch])
            if not (self.detector and self.detector.is_batch_unfamiliar(distances)):
                continue
            for entry in batch:
                grade = replace(checked[entry.index], is_unfamiliar=True)
                if grade.outcome.is_ok and not self.metadata.may_clear_unfamiliar:
                    grade = grade.withhold_clearance(_BATCH_UNLIKE)
                checked[entry.index] = grade
        return checked

    def _find_objection(self, grade: Grade, appearance: Appearance) -> Status | None:
        requires_familiar = not self.metadata.may_clear_unfamiliar
        if requires_familiar and self.detector is None:
            return _NO_DETECTOR
        if failure := self.metadata.describe_validation_failure():
            return Status(StatusKind.UNVALIDATED, failure)
        if appearance.is_greyscale and not (self.detector and self.detector.is_greyscale):
            return _GREYSCALE
        if requires_familiar and grade.is_unfamiliar:
            return _UNLIKE
        if grade.refer is not False or grade.margin is None:
            return None
        if requires_familiar and self.detector and not self.detector.allows_clearing(appearance):
            return _ATYPICAL
        if self.precision_mismatch and grade.margin > -PRECISION_TOLERANCE:
            reason = f"the score is near the threshold, and {self.precision_mismatch}"
            return Status(StatusKind.BORDERLINE, reason)
        return None


def _group_by_pixel_size(entries: Sequence[BatchEntry]) -> list[list[BatchEntry]]:
    """Treat each common pixel size as one camera's batch, and all rarer sizes as one more."""
    entries_by_size = defaultdict(list)
    for entry in entries:
        entries_by_size[entry.pixel_size].append(entry)
    batches, remainder = [], []
    for batch in entries_by_size.values():
        if len(batch) >= MIN_BATCH_SIZE:
            batches.append(batch)
        else:
            remainder += batch
    return [*batches, remainder]
