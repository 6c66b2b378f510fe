"""The result for one photograph."""

from dataclasses import dataclass, field, replace

from fundusflow.common.arrays import Array, Pixels
from fundusflow.lesions.outlines import Lesions
from fundusflow.models.status import Status, StatusKind


@dataclass(frozen=True, kw_only=True)
class Grade:
    """The result for one input. It is cleared (`refer` is False) only if its status is `ok`."""

    path: str
    """The file's path, or `<image N>` for the Nth input if that was given in memory."""
    outcome: Status = field(default_factory=Status)
    """The typed form of `status`."""
    predicted: int | None = None
    label: str | None = None
    score: float | None = None
    """The probability of disease or, for more than two classes, the expected class."""
    refer: bool | None = None
    """True to refer, False if cleared, and None if the model cannot tell."""
    margin: float | None = None
    """The score minus the referral threshold."""
    probabilities: tuple[float, ...] = ()
    details: dict[str, object] = field(default_factory=dict)
    """A fuzzy system's `stage` and `rules`, or the lesion detector's `lesions` as a sentence."""
    is_unfamiliar: bool = False
    """Whether the photograph or its batch appears to come from another camera."""
    patient: str = ""
    eye: str = ""
    visit: str = ""
    """The visit or date, from the file's name or DICOM tags. Empty if it is not known."""
    sop_instance_uid: str = ""
    """Empty unless the input is DICOM."""
    model_sha256: str = ""
    """The checksum of model.json, which holds the checksums of the model's other files."""
    precision: str = ""
    """The precision in which the backbones ran."""
    image: Pixels | None = field(default=None, repr=False, compare=False)
    """The cropped image, if `pictures` or `heat_maps` was requested."""
    heat_map: Array | None = field(default=None, repr=False, compare=False)
    """A grid over `image` with values from 0 to 1, if requested and `lesions` is None."""
    lesions: Lesions | None = field(default=None, repr=False, compare=False)
    """Outlines over `image`, if the model has a backbone that detects lesions."""

    @property
    def status(self) -> str:
        """`ok`, or the kind of problem followed by its reason."""
        return str(self.outcome)

    def withhold_clearance(self, outcome: Status) -> "Grade":
        """Return a copy that is not cleared. A referral stands; an ungradable has no class."""
        grade = replace(self, outcome=outcome, refer=True if self.refer else None)
        if outcome.kind is not StatusKind.UNGRADABLE:
            return grade
        details = {name: value for name, value in self.details.items() if name != "lesions"}
        return replace(grade, predicted=None, label=None, details=details)
