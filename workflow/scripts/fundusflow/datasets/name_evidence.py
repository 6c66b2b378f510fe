"""What the paths of images say about their patients: what is certain, and what must be asked."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from fundusflow.common.errors import UserError
from fundusflow.datasets.name_fields import (
    FieldKey,
    ParsedPath,
    collect_varying_fields,
    parse_paths,
)
from fundusflow.datasets.name_pattern import NamePattern
from fundusflow.datasets.patient_ids import (
    MAX_IMAGES_PER_PATIENT,
    MIN_PATIENTS,
    PREFIXED_ID,
    SHORT_DATE,
    has_small_groups,
    is_majority,
    is_other_entity_word,
    may_name_patients,
    repeats_like_patients,
)
from fundusflow.datasets.words import parse_split

_PREFIXED_ID_IN_NAME = re.compile(rf"(?<![^\W_])(?:{PREFIXED_ID.pattern})(?![^\W_])", re.IGNORECASE)
_FULL_NAME = re.compile(r"(?<![^\W_])[^\W\d_]+(?: [^\W\d_]+)+(?![^\W_])")
_COUNTER_WORDS = ("img", "image", "dsc", "photo", "pic", "scan")
_MAX_VERIFIED_NAMES = 2_000


@dataclass(frozen=True)
class Evidence:
    """A patient id for each image, from one source. The id is empty where the source is silent."""

    rule: str
    """Completes `inferred from`."""
    ids: list[str]
    is_strong: bool = True
    """Whether it may join patients that the table declares to be different."""


@dataclass(frozen=True)
class Candidate:
    """One or two fields of the paths that repeat as patient ids do."""

    keys: tuple[FieldKey, ...]
    values: list[str]

    @property
    def may_be_date(self) -> bool:
        """Whether every value could be a date such as `240301`, which names a visit."""
        return all(SHORT_DATE.fullmatch(value.partition(" ")[0]) for value in self.values)

    @property
    def is_contiguous(self) -> bool:
        """Whether the fields follow each other in one component of the path."""
        first, last = self.keys[0], self.keys[-1]
        return first.level == last.level and last.position - first.position <= 1


def find_prefixed_ids(paths: Sequence[ParsedPath]) -> Evidence | None:
    """Find ids such as `patient7` and `P007`, or the directories inside `patients`."""
    ids = [_find_prefixed_id(path) for path in paths]
    if has_small_groups(ids) or len(set(ids)) >= MIN_PATIENTS:
        return Evidence("directory or file names such as `patient7` and `P007`", ids)
    return None


def find_ids_beside_eye(paths: Sequence[ParsedPath]) -> Evidence | None:
    """Find the ids in names such as `10_left` and `01-0042_V1_OD`, if only one field can be it."""
    named = [path for path in paths if path.eye_token]
    leading_counts = {_count_fields_before_eye(path) for path in named}
    if len(leading_counts) != 1:
        return None
    leading_count = leading_counts.pop()
    fields = collect_varying_fields(named)
    id_key = _select_id_field(fields, leading_count, is_single_name=len(named) <= 2)
    if id_key is None:
        return None
    values = [
        path.fields[id_key].text.casefold() if id_key in path.fields else "" for path in named
    ]
    is_spelt_out = all(path.components[0].lower().endswith(("left", "right")) for path in named)
    is_repeated = len(set(values)) < len(values) and len(named) > len(paths) / 2
    if not (all(values) and has_small_groups(values) and (is_repeated or is_spelt_out)):
        return None
    if len({path.components[0] for path in named}) < len(named) / 3:
        return None  # Every directory has the same file names.
    if not leading_count and len(set(values)) < MIN_PATIENTS:
        return None
    prefixes = [path.components[0][: path.fields[id_key].end] for path in named]
    last_words = (re.findall(r"[^\W\d_]+", prefix.casefold())[-1:] for prefix in prefixes)
    if is_majority(is_other_entity_word("".join(word)) for word in last_words):
        return None
    if not is_spelt_out and is_majority(p.casefold().startswith(_COUNTER_WORDS) for p in prefixes):
        return None

    others = {key: column for key, column in fields.items() if key != id_key}
    others = {key: column for key, column in others.items() if not _is_shot(column, values, key)}
    for candidate in _iterate_candidates(others, max_group_size=MAX_IMAGES_PER_PATIENT):
        if not have_same_partition(values, candidate.values):
            return None  # Another field could be the patient.
    free_keys = [key for key, column in others.items() if not _is_determined(column, by=values)]
    for key in fields.keys() - {id_key}:
        is_leading = key.level == 0 and key.position < max(leading_count, id_key.position)
        if is_leading and not _is_determined(fields[key], by=values):
            return None  # It could be a site that numbers its own patients, or a visit.

    ids_by_value: dict[str, str] = {}
    for path, value in zip(named, values, strict=True):
        ids_by_value.setdefault(value, _get_id_text(path, id_key))
    ids = []
    for path in paths:
        token = path.fields.get(id_key)
        ids.append(ids_by_value.get(token.text.casefold(), "") if token else "")
    pattern = _format_pattern(named[0], (id_key,), with_prefix=True)
    return Evidence(f"file names of the form `{pattern}`", ids, is_strong=not free_keys)


def remove_eye_and_visit(patient_ids: Sequence[str]) -> Evidence | None:
    """Reduce ids such as `104200_OD` and `104200_V2` to `104200`, if that joins any."""
    distinct = list(dict.fromkeys(patient_ids))
    shortened = {}
    for patient_id, path in zip(
        distinct, parse_paths([text.replace("/", "_") for text in distinct]), strict=True
    ):
        kept = [token.text for token in path.tokens[0] if token.kind not in ("eye", "visit")]
        is_changed = kept and len(kept) < len(path.tokens[0])
        shortened[patient_id] = "_".join(kept) if is_changed else patient_id
    new_ids = list(shortened.values())
    is_usual = is_majority(old_id != new_id for old_id, new_id in shortened.items())
    if is_usual and len(set(new_ids)) < len(new_ids) and has_small_groups(new_ids, 20):
        ids = [shortened[patient_id] for patient_id in patient_ids]
        return Evidence("the patient ids, without the eye or visit that they name", ids)
    return None


def list_candidates(paths: Sequence[ParsedPath], contexts: Sequence[object]) -> list[Candidate]:
    """Return the fields that could be patients, the likeliest first.

    A number that repeats only under different `contexts`, such as classes, is a file counter.
    """
    has_eyes = is_majority(path.eye_token for path in paths)
    max_group_size = MAX_IMAGES_PER_PATIENT if has_eyes else None
    candidates = []
    for candidate in _iterate_candidates(collect_varying_fields(paths), max_group_size):
        if has_eyes or len(set(zip(candidate.values, contexts, strict=True))) < len(paths):
            candidates.append(candidate)

    def rank_candidate(candidate: Candidate) -> tuple[bool, bool, int, int]:
        is_unlikely = candidate.may_be_date or is_other_entity_word(candidate.values[0])
        value_count = len(set(candidate.values))
        return is_unlikely, not candidate.is_contiguous, len(candidate.keys), -value_count

    return sorted(candidates, key=rank_candidate)


def suggest_pattern(paths: Sequence[ParsedPath], candidate: Candidate) -> str:
    """Return a `name_pattern` that reads `candidate` as the patient, as far as one can."""
    example = next(path for path in paths if all(key in path.fields for key in candidate.keys))
    keys = candidate.keys if candidate.is_contiguous else candidate.keys[:1]
    patterns = [
        _format_pattern(example, keys, with_prefix=True),
        _format_pattern(example, keys, with_prefix=False),
        _format_pattern(example, keys, with_prefix=False, is_abbreviated=True),
    ]
    names = ["/".join(path.components[::-1]) for path in paths[:_MAX_VERIFIED_NAMES]]
    values = candidate.values[:_MAX_VERIFIED_NAMES]
    for pattern in patterns:
        try:
            name_pattern = NamePattern(pattern)
            ids = [name_pattern.parse(name)["patient"].casefold() for name in names]
        except UserError:
            continue
        is_full_name = all(map(_FULL_NAME.fullmatch, ids))
        if have_same_partition(ids, values) or (is_full_name and _is_determined(values, by=ids)):
            return pattern
    return patterns[1]  # It has the fewest fields, and so joins too much rather than too little.


def have_same_partition(first: Sequence[str], second: Sequence[str]) -> bool:
    """Return whether two columns put the same rows together."""
    return _is_determined(first, by=second) and _is_determined(second, by=first)


def _find_prefixed_id(path: ParsedPath) -> str:
    stem, *directories = path.components
    directories.reverse()
    for parent, directory in zip(["", *directories], directories, strict=False):
        is_in_patients = parent.lower() in ("patients", "subjects") and not parse_split(directory)
        if PREFIXED_ID.fullmatch(directory) or is_in_patients:
            return directory
    match = _PREFIXED_ID_IN_NAME.match(stem)
    return match[0] if match and match[0] != stem else ""


def _count_fields_before_eye(path: ParsedPath) -> int:
    eye_start = path.eye_token.start if path.eye_token else 0
    return sum(token.kind == "field" and token.start < eye_start for token in path.tokens[0])


def _select_id_field(
    fields: dict[FieldKey, list[str]], leading_count: int, is_single_name: bool
) -> FieldKey | None:
    """Choose the field of the file name with the most values, before the eye if any is there."""
    if is_single_name and leading_count == 1:
        return FieldKey(level=0, position=0)
    keys = [key for key in fields if key.level == 0]
    if leading_count:
        keys = [key for key in keys if key.position < leading_count]
    return max(keys, key=lambda key: len(set(fields[key])), default=None)


def _iterate_candidates(
    fields: dict[FieldKey, list[str]], max_group_size: int | None
) -> Iterator[Candidate]:
    """`max_group_size` applies to the file name. Directories are more often sites."""

    def is_candidate(keys: tuple[FieldKey, ...], values: list[str]) -> bool:
        limit = max_group_size if all(key.level == 0 for key in keys) else None
        return repeats_like_patients(values, limit)

    small_fields = {}
    for key, values in fields.items():
        if is_candidate((key,), values) and may_name_patients(values):
            yield Candidate((key,), values)
        elif len(set(values)) <= len(values) / 2:
            small_fields[key] = values
    # A site and a number within the site may each have too few values to look like patients.
    for first, second in combinations(small_fields, 2):
        pairs = zip(small_fields[first], small_fields[second], strict=True)
        values = [" ".join(pair) for pair in pairs]
        pair = Candidate((first, second), values)
        is_numbered = any(len(min(small_fields[key], key=len)) > 1 for key in (first, second))
        if (pair.is_contiguous or is_numbered) and is_candidate(pair.keys, values):
            yield pair


def _is_shot(column: list[str], ids: list[str], key: FieldKey) -> bool:
    """Shots are small numbers, and nearly every patient has the first."""
    if key.level or not all(len(value) <= 2 and (value or "0").isdecimal() for value in column):
        return False
    first_shot = min(column, key=lambda value: int(value or -1))
    with_first = {
        patient for patient, value in zip(ids, column, strict=True) if value == first_shot
    }
    return len(with_first) >= 0.8 * len(set(ids))


def _is_determined(values: Sequence[str], by: Sequence[str]) -> bool:
    """Return whether rows that are equal in `by` are always equal in `values`."""
    values_by_key = defaultdict(set)
    for key, value in zip(by, values, strict=True):
        values_by_key[key].add(value)
    return all(len(key_values) == 1 for key_values in values_by_key.values())


def _find_id_start(path: ParsedPath, key: FieldKey) -> int:
    """An id includes the fields directly before it, such as the site in `01-0042`."""
    tokens = path.tokens[key.level]
    index = tokens.index(path.fields[key])
    while index and tokens[index - 1].kind == "field":
        index -= 1
    return tokens[index].start


def _get_id_text(path: ParsedPath, key: FieldKey) -> str:
    return path.components[key.level][_find_id_start(path, key) : path.fields[key].end]


def _format_pattern(
    path: ParsedPath, keys: tuple[FieldKey, ...], with_prefix: bool, is_abbreviated: bool = False
) -> str:
    """Write `path` as a `name_pattern`, with `*` for every token but the patient and the eye."""
    key = keys[0]
    start = _find_id_start(path, key) if with_prefix else path.fields[key].start
    end = path.fields[keys[-1]].end
    component = path.components[key.level]
    for full_name in _FULL_NAME.finditer(component):
        if full_name.start() <= path.fields[key].start < full_name.end() and with_prefix:
            start, end = full_name.span()
    pattern = ""
    position = 0
    for token in path.tokens[key.level]:
        if start < token.start < end:
            continue
        pattern += component[position : token.start]
        position = end if token.start == start else token.end
        if token.start == start:
            pattern += "{patient}"
        else:
            pattern += "{eye}" if token == path.eye_token and not key.level else "*"
    pattern += component[position:]
    if is_abbreviated:
        pattern = re.sub(r"(\{patient\}[\W_]).*", r"\1*", pattern)
    return pattern + "/*" * key.level
