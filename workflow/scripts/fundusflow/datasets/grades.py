"""Parse DR grades as people write them, and determine the scale of a column."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple
from unicodedata import normalize

from fundusflow.common.errors import format_first_items
from fundusflow.datasets.settings import Scale
from fundusflow.datasets.suggestions import SettingRequiredError, format_setting
from fundusflow.datasets.value_map import ValueMap
from fundusflow.datasets.words import split_words
from fundusflow.tables.values import normalise_name

GRADE_WORDS = (
    "no|none|normal|healthy|noapparent",
    "mild",
    "moderate",
    "severe|verysevere",
    "proliferative|proliferate|pdr",
)
_FILLER = re.compile(r"non\W?proliferative|npdr|diabetic|retinopathy|grade|level|class|(?<!p)dr")
_AMBIGUOUS_GRADE = re.compile(r"no(npdr|nonproliferative.*)")
_UNGRADABLE = re.compile(
    r"|u|ug|ru|r6|na|nan|null|[-\u2013\u2014?.]+|missing|unknown|inadequate|poorquality"
    r"|(un|not|non)-?(grad|read|assess|classifi)(e?able|ed)"
    r"|no(dr|retinopathy)?(grade|grading|class|level|stage|label|image|photo|result)"
)
_NUMBER_THEN_WORDS = re.compile(r"[\s_]*(?:([0-5])(?:[.,]0+)?)?(\D*)")
_SCREENING_CODE = re.compile(r"r([0-4])[as]?(m[0-2])?(p[01]?)?")
_NEGATIVE_WORDS = re.compile(
    "0|n|no|non|not|none|false|neg|negative|absent|healthy|normal|control|without|nodr"
    "|non(referable|dr)"
)
_GUESSED_GRADES = {
    "(?<!non)(?<!pre)prolifera|(?<!n)pdr": 4,
    "sever": 3,
    "moderat": 2,
    "mild|early": 1,
    "(?<!ab)normal|nodr|noapparent|noretinopathy|healthy": 0,
}
_MAX_LISTED_VALUES = 30
_MAX_CLASSES = 8


class CustomClassesError(SettingRequiredError):
    """A column holds two classes, such as 0 and 1, and not the five DR grades."""


class _GradeText(NamedTuple):
    number: int | None
    words: str


def is_ungradable(text: str) -> bool:
    """Return whether `text` says that an image has no grade."""
    return bool(_UNGRADABLE.fullmatch(re.sub(r"[\s/#_]", "", text.casefold())))


def is_negative(text: str) -> bool:
    """Return whether `text` names the absence of a disease, as `no` and `non-referable` do."""
    words = split_words(text)
    return bool(words and _NEGATIVE_WORDS.fullmatch(words[0])) and not re.match(
        r"0\.\d*[1-9]", text
    )


@lru_cache(maxsize=1024)
def parse_grade(text: str, scale: Scale = "0-4") -> int | None:
    """Read `2`, `2.0`, `Moderate NPDR`, `2 - moderate` or `R2`. Return None for other text."""
    if code := _SCREENING_CODE.fullmatch(normalise_name(text)):
        return 4 if code[1] == "3" and scale != "R0-R4" else int(code[1])
    parts = _split_grade_text(text)
    if parts is None or is_ungradable(text) or _AMBIGUOUS_GRADE.fullmatch(normalise_name(text)):
        return None
    grades = set()
    if parts.number is not None:
        grades.add(_convert_number(parts.number, scale))
    if parts.words:
        grades.add(_parse_grade_words(parts.words))
    return grades.pop() if len(grades) == 1 else None


def guess_grade(text: str) -> int | None:
    """Find a grade's name anywhere in `text`. This is only ever proposed to the user."""
    for pattern, grade in _GUESSED_GRADES.items():
        if re.search(pattern, normalise_name(text)):
            return grade
    return None


def parse_grade_column(
    locations: Mapping[str, str],
    column: str,
    declared_scale: Scale | None,
    value_map: ValueMap,
    require_top_grade: bool = False,
) -> dict[str, int | None]:
    """Return the grade of each distinct value, or None where the image is ungradable.

    `locations` gives the first row of each value. Values that `value_map` excludes are left out.
    With `require_top_grade`, numbers that never reach 4 need a `declared_scale`.
    """
    texts = {}
    for value in locations:
        if (text := value_map.apply(value)) is not None:
            texts[value] = text
    graded = sorted({text for text in texts.values() if not is_ungradable(text)})
    has_r4 = any(normalise_name(text).startswith("r4") for text in graded)
    scale = declared_scale or ("R0-R4" if has_r4 else "0-4")
    has_unmapped = any(not (value_map.has_match(value) or is_ungradable(value)) for value in texts)
    location = next(iter(locations.values()), "")
    if has_unmapped and not declared_scale:
        _check_scale_is_unambiguous(graded, column, location, require_top_grade)

    grades = {value: parse_grade(text, scale) for value, text in texts.items()}
    has_numbers = {parse_bare_number(text) for text in graded} >= {0, 1, 2}
    unknown_values = []
    for value, text in texts.items():
        is_excluded = is_ungradable(text) or (scale == "0-5" and parse_bare_number(text) == 5)
        # Among numbers, `None` could be no DR or an empty cell that Python wrote.
        is_ambiguous = has_numbers and normalise_name(text) == "none"
        if is_ambiguous or (grades[value] is None and not is_excluded):
            unknown_values.append(value)
    if unknown_values:
        raise _build_unknown_value_error(unknown_values, locations, column, scale, value_map)
    return grades


def suggest_target(column: str, values: list[str]) -> dict[str, Any]:
    """Return the study's `target` that makes `values` the classes, negative ones first."""
    ordered = sorted(values, key=lambda value: (not is_negative(value), value))
    names = ["absent", "present"] if len(ordered) == 2 and is_negative(ordered[0]) else ordered
    classes = dict(zip(names, ordered, strict=True))
    return {"column": column, "classes": classes, "refer_from": names[min(1, len(names) - 1)]}


def _split_grade_text(text: str) -> _GradeText | None:
    match = _NUMBER_THEN_WORDS.fullmatch(_FILLER.sub("", normalize("NFKC", text).casefold()))
    if match is None or (match[1] and re.fullmatch(r"\W+", match[2].strip())):
        return None
    return _GradeText(int(match[1]) if match[1] else None, normalise_name(match[2]))


def parse_bare_number(text: str) -> int | None:
    """Return the number in `2`, `2.0` or `Grade 2`, which does not say what it stands for."""
    parts = _split_grade_text(text)
    return parts.number if parts and not parts.words else None


def _convert_number(number: int, scale: Scale) -> int | None:
    if scale == "R0-R3" and number == 3:
        return 4
    grade = number - 1 if scale == "1-5" else number
    max_grade = 3 if scale == "0-3" else 4
    return grade if 0 <= grade <= max_grade else None


def _parse_grade_words(words: str) -> int | None:
    for grade, pattern in enumerate(GRADE_WORDS):
        if re.fullmatch(pattern, words):
            return grade
    return None


def _check_scale_is_unambiguous(
    values: list[str], column: str, location: str, require_top_grade: bool
) -> None:
    numbers = {parse_bare_number(value) for value in values}
    observed = f"{location}: the values of '{column}' are {format_first_items(values, 8)}"
    if numbers == {0, 1} or set(map(normalise_name, values)) in ({"no", "yes"}, {"no"}):
        target = suggest_target(column, values)
        raise CustomClassesError(
            f"{observed}, which are not the five DR grades. For classes of your own, give the"
            f" study {format_setting('target', target)}. If they are grades 0 and 1 of 0 to 4, set"
            " the dataset's `scale: 0-4`.",
            target=target,
        )
    if 5 in numbers or not numbers & {None, 0}:
        likeliest = "0-5" if 0 in numbers else "1-5" if 5 in numbers else "0-4"
        raise SettingRequiredError(
            f"{observed}, so the scale is not clear. Set the dataset's `scale: 1-5` if 1 is no DR,"
            " `scale: 0-4` if 0 is, or `scale: 0-5` if 5 is ungradable.",
            {"scale": likeliest},
        )
    if numbers == {0, 1, 2} or (require_top_grade and not numbers & {None, 4}):
        raise SettingRequiredError(
            f"{observed}, so the scale is not clear. Set the dataset's `scale: 0-4` if these are"
            " the lowest of the five DR grades, or `scale: 0-3` for Messidor's scale. For another"
            " scale, give each value's grade, as in `value_map: {grade: {0: 0, 1: 2, 2: 4}}`.",
            {"scale": "0-4"},
        )


def _build_unknown_value_error(
    unknown_values: list[str],
    locations: Mapping[str, str],
    column: str,
    scale: Scale,
    value_map: ValueMap,
) -> SettingRequiredError:
    values = sorted(value for value in locations if not is_ungradable(value))
    guesses = {value: guess_grade(value) for value in sorted(unknown_values)}
    listed_guesses = dict(list(guesses.items())[:_MAX_LISTED_VALUES])
    line = format_setting("value_map", {"grade": listed_guesses | value_map.rules})
    first_value = unknown_values[0]
    message = (
        f"{locations[first_value]}: '{first_value}' is not a grade on the scale {scale}. The values"
        f" of '{column}' are {format_first_items(values, _MAX_LISTED_VALUES)}. Give the dataset"
        f" this line, and check each grade in it (null excludes the image): {line}."
    )
    settings: dict[str, Any] = {"value_map": {"grade": guesses | value_map.rules}}
    if scale != "1-5" and all(parse_grade(value, "1-5") is not None for value in values):
        return SettingRequiredError(f"{message} If 1 is no DR, set `scale: 1-5`.", {"scale": "1-5"})
    known_grades = {guesses.get(value, parse_grade(value)) for value in values} - {None}
    if len(known_grades) >= 2 or not 2 <= len(values) <= _MAX_CLASSES:
        return SettingRequiredError(message, settings)
    target = suggest_target(column, values)
    message += (
        f" For classes of your own, give the study {format_setting('target', target)} instead,"
        " with the healthiest class first."
    )
    return SettingRequiredError(message, target=target)
