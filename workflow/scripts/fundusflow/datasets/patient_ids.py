"""Normalise and check patient ids, and tell them from sites, dates, grades and measurements."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple

from fundusflow.common.errors import UserError
from fundusflow.datasets.grades import is_ungradable, parse_grade
from fundusflow.datasets.tree import get_stem
from fundusflow.datasets.words import is_blank, parse_eye, split_words

NO_PATIENTS_HINT = "If the patients are not known, set `no_patients: true`."
MIN_PATIENTS = 6
"""Fewer distinct values could be grades or cameras, and would not fill the folds."""
MAX_IMAGES_PER_PATIENT = 60

_PERSON = (
    "patient(?:en|e)?|pa[cz]iente|subject|subj|participant|volunteer|client|person|individual|case"
    "|pat|pt"
)
_ID = "u?id|identifier|no|nr|n|num|number|numero|nummer|code|codigo|ref|key|name|pseudonym|hash"
_RECORD = "mrn|nhs|nhc|chi|ssn|dni|curp|cpf|ipp|chart|record|folio|expediente|historia|dossier"
_PATIENT_HEADER = re.compile(
    rf"(?:(?:study|trial|anon\w*|unique|hashed|local|{_ID}|de|du|del) ?)*"
    rf"(?:{_PERSON}|usubjid)(?: ?(?:study|trial|anon\w*|{_ID}))*"
)
_ID_WORD = re.compile(rf"{_RECORD}|surname|nom|nombre|accession|(?:{_PERSON})?(?:{_ID})|\w+id")
_OTHER_ENTITY = re.compile(
    "(site|cent(er|re|ro)|clinic[ao]?|cam|device|machine|scanner|model|serial|grader|reader"
    "|doctor|physician|operator|photographer|technician|batch|lot|part|shard|fold|group|class|type"
    "|region|city|country|district|zip|postal|post|postcode|icd|diagnosis|drug|field|view"
    "|age|date|dob|birth|time|year|month|week|day|duration|score|quality|weight|height|width|size"
    "|hba|bmi|bp|pressure|acuity|va|iop|thickness|count|glucose|valid|steroid|thyroid|fluid"
    "|shot|frame|edad|alter|idade|fecha|datum|note|comment|[ck]amera|camara|resolution|location"
    "|town|hospital|practice|source|facility|ward|unit|room|export|upload|image|base)s?"
)
_MONTH = "(?:0[1-9]|1[0-2])"
_DAY = r"(?:0[1-9]|[12]\d|3[01])"
_YEAR = r"(?:19|20)\d\d"
DATE_IN_NAME = re.compile(
    rf"(?<!\d)(?:{_YEAR}([-.]?){_MONTH}\1{_DAY}|{_DAY}([-.]){_DAY}\2{_YEAR})(?!\d)"
)
SHORT_DATE = re.compile(rf"\d\d{_MONTH}{_DAY}|{_DAY}{_DAY}\d\d(\d\d)?")
_DATE = re.compile(
    rf"({_YEAR}([-_./]{_MONTH}([-_./]{_DAY})?|{_MONTH}{_DAY})|\d\d?[-_./]\d\d?[-_./]\d{{2,4}})"
    r"([ T_-]\d.*)?"
)
_FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*|\d+/\d+")
_CODE = re.compile(r"[^\W\d]+[-_ ]?\d[\w-]*|0\d+|\d{5,}|\d+[-_]?[^\W\d][\w-]{3,}")
_FLAGS = {"0", "1", "yes", "no", "y", "n", "true", "false"}
PREFIXED_ID = re.compile(rf"(?:{_PERSON}|sub|mrn|pid|p)(?:{_ID})?[-_ ]?\d+", re.IGNORECASE)

_EYE = "(?P<eye>left|right|os|od|oi|og|le|re|l|r)"
_ID_THEN_EYE = re.compile(rf"(?P<id>.+?)(?:[_ -]|(?<=\d)){_EYE}(?:\d\d?|[_ -].+)?", re.IGNORECASE)
_EYE_THEN_ID = re.compile(rf"{_EYE}[_ -](?P<id>\D*\d[^\W_]*)(?:[_ -].+)?", re.IGNORECASE)
_SCIENTIFIC_NOTATION = re.compile(r"\d(?:[.,](\d+)E\+?|E\+)(\d+)|#{3,}", re.IGNORECASE)
_TRAILING_ZEROS = re.compile(r"(?=\d{12})\d{1,6}0{6,}([.,]0+)?")
_IGNORED_IN_ID = re.compile(r"\s|(?<=\d),(?=\d{3})")
_NUMBER_PADDING = re.compile(r"^0+(?=\d+$)|(?<=\d)\.0$")


class PatientAndEye(NamedTuple):
    """What a file says about whose eye it shows. Each field is empty if it is not known."""

    patient: str
    eye: str


def normalise_patient_id(patient_id: str) -> str:
    """Make `P07` and `p07`, `007` and `7`, or `1 234` and `1234` equal."""
    return _NUMBER_PADDING.sub("", _IGNORED_IN_ID.sub("", patient_id.casefold()))


def parse_eye_name(name: str) -> PatientAndEye:
    """Read a name that is known to be like `10_left`, `P7_OD_2` or `L-10`."""
    stem = get_stem(name)
    match = _ID_THEN_EYE.fullmatch(stem) or _EYE_THEN_ID.fullmatch(stem)
    if match is None:
        return PatientAndEye("", "")
    return PatientAndEye(match["id"], parse_eye(match["eye"]) or "")


def check_patient_id(
    patient_id: str, location: str, image_name: str, reject_trailing_zeros: bool = False
) -> None:
    """Raise a `UserError` for an id that is missing, or that a spreadsheet has rounded."""
    if is_blank(patient_id) or patient_id.casefold() in ("?", "-", "unknown", "none"):
        raise UserError(
            f"{location}: '{image_name}' has no patient, so it could be in another fold than the"
            " same patient's other images. Fill in the cell, and unmerge any merged cells."
            f" {NO_PATIENTS_HINT}"
        )
    match = _SCIENTIFIC_NOTATION.fullmatch(patient_id)
    has_lost_digits = match and (not match[2] or len(match[1] or "") < int(match[2]))
    if has_lost_digits or (reject_trailing_zeros and _TRAILING_ZEROS.fullmatch(patient_id)):
        raise UserError(
            f"{location}: a spreadsheet has rounded the patient id to '{patient_id}', which merges"
            " different people. Export the table again from its source, with that column as text."
            f" {NO_PATIENTS_HINT}"
        )


def are_mostly_rounded(patient_ids: Iterable[str]) -> bool:
    """Return whether most ids are long numbers that end in many zeros."""
    distinct = set(patient_ids)
    return len(distinct) > 1 and is_majority(map(_TRAILING_ZEROS.fullmatch, distinct))


def is_majority(conditions: Iterable[object]) -> bool:
    """Return whether more than half of the `conditions` are true."""
    counts = Counter(map(bool, conditions))
    return counts[True] > counts[False]


def count_values(values: Iterable[str]) -> Counter[str]:
    """Count the values that are not blank."""
    return Counter({value: n for value, n in Counter(values).items() if not is_blank(value)})


def has_small_groups(values: Sequence[str], max_group_size: int | None = None) -> bool:
    """Return whether the median value has as few images as a patient, unlike a site or camera."""
    counts = count_values(values)
    limit = max_group_size or min(max(8, 2 * len(counts)), MAX_IMAGES_PER_PATIENT)
    return bool(counts) and median(counts.values()) <= limit


def repeats_like_patients(values: Sequence[str], max_group_size: int | None = None) -> bool:
    """Return whether there are many distinct values, of which enough occur a few times each."""
    counts = count_values(values)
    repeated_count = sum(count for count in counts.values() if count > 1)
    return (
        len(counts) >= MIN_PATIENTS
        and counts.total() > len(values) / 2
        and repeated_count >= max(4, len(values) / 20)
        and has_small_groups(values, max_group_size)
    )


def is_row_counter(values: Sequence[str]) -> bool:
    """Return whether `values` are different whole numbers with hardly a gap, as row numbers are."""
    if len(set(values)) < len(values) or not all(map(str.isdecimal, values)):
        return False
    numbers = [int(value) for value in values]
    return len(numbers) >= MIN_PATIENTS and max(numbers) - min(numbers) < 1.25 * len(numbers)


def is_patient_column(header: str, values: Sequence[str]) -> bool:
    """Return whether a header such as `study_subject_no` or `Case` has patient ids under it."""
    distinct = {value.casefold() for value in count_values(values)}
    return (
        bool(_PATIENT_HEADER.fullmatch(" ".join(split_words(header))))
        and has_small_groups(values)
        and not distinct <= _FLAGS
        and not is_majority(map(_FRACTION.fullmatch, distinct))
        and not is_row_counter(values)
    )


def may_be_patient_column(header: str, values: Sequence[str]) -> bool:
    """Return whether to ask about a column. Ages repeat too, so it needs a sign of being ids."""
    if not repeats_like_patients(values):
        return False
    words = split_words(header)
    counts = count_values(values)

    def has_word(pattern: str | re.Pattern[str]) -> bool:
        return any(re.fullmatch(pattern, word) for word in words)

    if has_word("date|time|year|age|grade"):
        return False
    median_size = median(counts.values())
    is_count = len(words) > 1 and words[0] in ("n", "no", "num", "number") and "0" in counts
    has_id_word = has_word(_ID_WORD) and not is_count
    has_many_small_groups = len(counts) >= 20 and median_size <= 4
    if has_id_word and (has_word(f"{_PERSON}|{_RECORD}") or has_many_small_groups):
        return True
    is_measurement = is_majority(_DATE.fullmatch(v) or _FRACTION.fullmatch(v) for v in counts)
    if has_word(_OTHER_ENTITY) or is_measurement:
        return False
    if len(counts) <= 2 * median_size:
        return has_id_word and not has_word("visit|round")
    [(commonest_size, group_count)] = Counter(counts.values()).most_common(1)
    has_equal_groups = commonest_size > 1 and group_count >= 0.8 * len(counts)
    run_count = sum(value != before for value, before in zip(values, ["", *values], strict=False))
    has_codes = is_majority(map(_CODE.fullmatch, counts)) or _is_numbered_from_one(counts)
    return has_id_word or has_codes or has_equal_groups or run_count == len(counts)


def may_name_patients(names: Iterable[str]) -> bool:
    """Return whether these parts of paths could be people, and not grades, sites or dates."""
    distinct = set(names) - {""}
    if {"6", "7"} <= distinct:  # Patients may be numbered from 1, so the first look like grades.
        return True
    return is_majority(map(_may_name_patient, sorted(distinct)[:: len(distinct) // 200 + 1]))


def is_other_entity_word(text: str) -> bool:
    """Return whether `text` is a date, or has a word such as `site` or `camera`."""
    return bool(_DATE.fullmatch(text)) or any(map(_OTHER_ENTITY.fullmatch, split_words(text)))


def _may_name_patient(name: str) -> bool:
    is_grade = len(name) == 1 and name in "012345"
    is_grade |= not name.isdecimal() and (parse_grade(name) is not None or is_ungradable(name))
    return not (is_grade or is_other_entity_word(name))


def _is_numbered_from_one(counts: Counter[str]) -> bool:
    """Nearly every number from 1 to 20 or more, and none much commoner than the others."""
    numbers = [int(value) for value in counts if value.isdecimal()]
    is_dense = len(numbers) >= 20 and min(numbers) == 1 and len(numbers) >= 0.9 * max(numbers)
    return is_dense and max(counts.values()) <= 10
