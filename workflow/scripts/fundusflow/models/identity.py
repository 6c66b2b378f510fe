"""Whose eye a photograph shows, and at which visit, from its DICOM tags and its name."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from fundusflow.images import dicom

_DATE_TAGS = ("StudyDate", "AcquisitionDate", "ContentDate")
_VISIT_WORDS = ("visit", "date")


@dataclass(frozen=True)
class Identity:
    """Each field is empty where it is not known."""

    patient: str = ""
    eye: str = ""
    visit: str = ""
    sop_instance_uid: str = ""

    def merge_name_fields(self, fields: Mapping[str, str]) -> "Identity":
        """Take the patient and eye from a name pattern's `fields`, and add its visit or date."""
        visit_parts = [
            value
            for name, value in fields.items()
            if any(word in name.lower() for word in _VISIT_WORDS)
        ]
        return replace(
            self,
            patient=fields.get("patient", self.patient),
            eye=fields.get("eye", self.eye),
            visit=" ".join(filter(None, [*visit_parts, self.visit])),
        )


def read_identity(data: bytes) -> Identity:
    """Read the tags of a DICOM file. Any other file has an empty identity."""
    if dicom.is_dicom(data):
        with suppress(Exception):  # A damaged file is reported when it is decoded.
            header = dicom.read(data, header_only=True)
            patient, eye = dicom.read_patient_and_eye(data)
            dates = [_format_date(str(header.get(tag) or "")) for tag in _DATE_TAGS]
            return Identity(
                patient=patient,
                eye=eye,
                visit=next(filter(None, dates), ""),
                sop_instance_uid=str(header.get("SOPInstanceUID") or ""),
            )
    return Identity()


def _format_date(text: str) -> str:
    """Return an ISO date, or an empty string. Anonymisers write 1 January for every visit."""
    try:
        date = datetime.strptime(text.strip(), "%Y%m%d").date()
    except ValueError:
        return ""
    return "" if (date.month, date.day) == (1, 1) else date.isoformat()
