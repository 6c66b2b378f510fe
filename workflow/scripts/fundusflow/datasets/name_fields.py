"""Split the paths of a dataset's images into fields, to find the one that is the patient.

Eyes, visits, dates, splits and grades are recognised by their spelling, and set aside. What
remains of each path is a list of fields for the file name and for each directory above it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

from fundusflow.datasets.grades import parse_grade
from fundusflow.datasets.patient_ids import DATE_IN_NAME, is_majority
from fundusflow.datasets.words import ANY_EYE, parse_eye, parse_split
from fundusflow.images.locations import remove_image_extension

Kind = Literal["eye", "visit", "date", "label", "field"]

_MAX_FIELDS_PER_COMPONENT = 8
_MAX_LEVELS = 6
_TOKEN = re.compile(rf"{DATE_IN_NAME.pattern}(?![^\W_])|(?i:visit[-_ ]\d\d?\b)|[^\W_]+")
_EYE = re.compile(ANY_EYE, re.IGNORECASE)
_VISIT = re.compile(r"v\d|visit[-_ ]?\d\d?|baseline|followup\d?", re.IGNORECASE)
_JOINED_WORD = r"left|right|os|od|le|re|l|r|v\d|visit\d"
_JOINED_TOKEN = re.compile(
    rf"(?:^|(?<=\d))(?:{_JOINED_WORD})+(?=\d|$)(?<!v\d(?=\d))", re.IGNORECASE
)


class Token(NamedTuple):
    """A run of letters and digits in one component of a path."""

    text: str
    start: int
    kind: Kind

    @property
    def end(self) -> int:
        """The index after the token's last character."""
        return self.start + len(self.text)


class FieldKey(NamedTuple):
    """Where a field is. Level 0 is the file name, level 1 its directory, and so on."""

    level: int
    position: int


@dataclass
class ParsedPath:
    """A path's components and their tokens, starting with the file name."""

    components: list[str]
    tokens: list[tuple[Token, ...]]
    fields: dict[FieldKey, Token] = field(default_factory=dict)

    @property
    def eye_token(self) -> Token | None:
        """The token of the file name that says which eye it is, if exactly one eye is named."""
        tokens = [token for token in self.tokens[0] if token.kind == "eye"]
        return tokens[0] if len({parse_eye(token.text) for token in tokens}) == 1 else None


def parse_paths(paths: Sequence[str]) -> list[ParsedPath]:
    """Tokenise `paths`. Names such as `12L1` are split only if most of them are written so."""
    component_lists = [
        remove_image_extension(path).split("/")[::-1][:_MAX_LEVELS] for path in paths
    ]
    split_joined = is_majority(
        len(tokenise_name(stem, split_joined=True)) > len(tokenise_name(stem, split_joined=False))
        for stem, *_ in component_lists[:: len(paths) // 200 + 1]
    )
    parsed_paths = []
    for stem, *directories in component_lists:
        tokens = [
            tokenise_name(stem, split_joined),
            *(tokenise_name(name, False) for name in directories),
        ]
        parsed = ParsedPath([stem, *directories], tokens)
        for level, level_tokens in enumerate(tokens):
            fields = [token for token in level_tokens if token.kind == "field"]
            for position, token in enumerate(fields[:_MAX_FIELDS_PER_COMPONENT]):
                parsed.fields[FieldKey(level, position)] = token
        parsed_paths.append(parsed)
    return parsed_paths


def collect_varying_fields(paths: Sequence[ParsedPath]) -> dict[FieldKey, list[str]]:
    """Return the values of each field that is not the same in all `paths`, in lower case."""
    columns = {}
    for key in sorted({key for path in paths for key in path.fields}):
        values = [path.fields[key].text.casefold() if key in path.fields else "" for path in paths]
        if len(set(values)) > 1:
            columns[key] = values
    return columns


@lru_cache(maxsize=4096)
def tokenise_name(component: str, split_joined: bool) -> tuple[Token, ...]:
    """Split one component of a path. With `split_joined`, `12OD1` gives `12`, `OD` and `1`."""
    tokens = []
    for match in _TOKEN.finditer(component):
        boundaries = {0, len(match[0])}
        if split_joined and _classify(match[0]) == "field":
            for joined in _JOINED_TOKEN.finditer(match[0]):
                for word in re.finditer(_JOINED_WORD, joined[0], re.IGNORECASE):
                    boundaries |= {joined.start() + word.start(), joined.start() + word.end()}
        ordered = sorted(boundaries)
        for start, end in pairwise(ordered):
            text = match[0][start:end]
            tokens.append(Token(text, match.start() + start, _classify(text)))
    return tuple(tokens)


@lru_cache(maxsize=4096)
def _classify(text: str) -> Kind:
    if _EYE.fullmatch(text):
        return "eye"
    if _VISIT.fullmatch(text):
        return "visit"
    if DATE_IN_NAME.fullmatch(text):
        return "date"
    if text.isalpha() and (parse_split(text) or parse_grade(text) is not None):
        return "label"
    return "field"
