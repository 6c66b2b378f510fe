"""The columns of a listing and a manifest, and how a user's header is found among them."""

import re
from collections.abc import Iterable
from functools import lru_cache

from fundusflow.common.errors import UserError, format_first_items
from fundusflow.tables.sheets import suggest_header
from fundusflow.tables.values import normalise_name

LISTING_COLUMNS = ("image_id", "path", "grade", "patient", "eye", "split", "sha256", "reason")
PATIENT_SOURCE = "patient_source"
"""Says how the patient is known: one of the three values below, or `inferred from ...`."""
DECLARED = "declared"
RECOGNISED_HEADER = "recognised header"
INFERRED = "inferred from"
FROM_DICOM = f"{INFERRED} the DICOM tag PatientID"
LINKED_PATIENT = "linked_patient"
"""A listing has this column if file names join images that have different patient ids."""
NO_PATIENTS = "no_patients"
"""A listing has this column, empty, if DICOM's patient ids are to be ignored."""

NO_LABEL = "no label"
UNREADABLE_DIRECTORY = "no label: the folder cannot be opened"
UNLISTED_REASONS = (NO_LABEL, UNREADABLE_DIRECTORY)
"""The exclusion reasons of files that no label names."""
UNLABELLED_REASONS = "ungradable|unlabelled|no label|not an image|value_map"
"""A pattern for the exclusions that the labels themselves ask for. All others are losses."""

_RESERVED = re.compile(
    "|".join((*LISTING_COLUMNS, NO_PATIENTS, PATIENT_SOURCE, LINKED_PATIENT))
    + r"|group|dataset|truth|predicted|fold|view|width|height|brightness|role|model|score|refer"
    + r"|repeat|test_value|stage|rules|epoch|points|cluster|borda_rank|similarity|margin|p\d+"
    + r"|quality_(diameter|light|glare|visible|detail|contrast|sharpness|noise|fault)"
)
_SUFFIX = " (table)"


@lru_cache(maxsize=4096)
def escape_header(header: str) -> str:
    """Add a suffix to a user's header if one of our columns has the same name."""
    return header + _SUFFIX if _RESERVED.fullmatch(header) else header


def find_column(header: str, columns: Iterable[str]) -> str:
    """Find a user's header, whatever its case and spacing. Their own column comes before ours."""
    headers = {column: column.removesuffix(_SUFFIX) for column in columns}
    key = normalise_name(header)
    matches = [column for column in headers if normalise_name(headers[column]) == key]
    matches = [column for column in matches if not _RESERVED.fullmatch(column)] or matches
    matches = [column for column in matches if headers[column] == header] or matches
    if header in headers and not matches:
        return header
    if len(matches) > 1:
        raise UserError(f"the column '{header}' could be {' or '.join(matches)}. Write it exactly.")
    if not matches:
        known = list(dict.fromkeys(headers.values()))
        raise UserError(
            f"there is no column '{header}'.{suggest_header(header, known)} The columns are:"
            f" {format_first_items(known, 25) or 'none'}."
        )
    return matches[0]
