"""Read, validate and write fuzzy rule files."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from fundusflow.common.errors import UserError, format_unknown_name

INPUTS = ("mean", "maximum", "spread", "minimum")
GRADE_COUNT = 5
DEFAULT_FILE = Path(__file__).with_name("default_rules.yaml")
_FORMAT_VERSION = 1
_MAX_SET_COUNT = 7
_RULE_PATTERN = re.compile(r"if (?P<conditions>.+?),? then (?:stage is )?(?P<stage>.+?)\.?")

FuzzySets = dict[str, list[float]]
"""The four corners of each set's trapezoid, by the set's name."""


class Condition(NamedTuple):
    """The clause "INPUT is SET" of a rule."""

    input_name: str
    set_name: str


class Rule(NamedTuple):
    """A rule that concludes the set `stage` to the degree that all its conditions hold."""

    conditions: tuple[Condition, ...]
    stage: str

    def __str__(self) -> str:
        clauses = [f"{input_name} is {set_name}" for input_name, set_name in self.conditions]
        return f"if {' and '.join(clauses)} then {self.stage}"


@dataclass(frozen=True)
class Rulebook:
    """The content of a rule file."""

    inputs: dict[str, FuzzySets]
    stage: FuzzySets
    rules: list[Rule]
    ranges: dict[str, list[float]] = field(default_factory=dict)
    """The values of each statistic that map to 0 and 100. The first may be the larger."""

    def to_yaml(self) -> str:
        """Return the text of a rule file that `parse_rulebook` reads back."""
        definitions = {
            "format": _FORMAT_VERSION,
            "ranges": self.ranges,
            "inputs": self.inputs,
            "stage": self.stage,
        }
        definitions_text = yaml.safe_dump(definitions, sort_keys=False, default_flow_style=None)
        rules_text = yaml.safe_dump({"rules": [str(rule) for rule in self.rules]}, width=200)
        return definitions_text + rules_text


def parse_rulebook(text: str, source: str = "the rule file") -> Rulebook:
    """Parse and validate a rule file. The message of a `UserError` starts with `source`."""
    try:
        return _parse_content(yaml.safe_load(text))
    except (ValueError, yaml.YAMLError) as error:
        raise UserError(f"{source}: {error}") from None


def _parse_content(content: Any) -> Rulebook:
    _check_keys(
        content, "the file", required=("inputs", "stage", "rules"), optional=("ranges", "format")
    )
    if content.get("format", _FORMAT_VERSION) != _FORMAT_VERSION:
        raise ValueError(
            f"format {content['format']} is newer than this release. Upgrade fundusflow."
        )
    _check_keys(content["inputs"], "inputs", required=INPUTS)
    inputs = {name: _parse_sets(content["inputs"][name], f"inputs.{name}") for name in INPUTS}
    stage = _parse_sets(content["stage"], "stage")
    if len(stage) != GRADE_COUNT or list(stage.values()) != sorted(stage.values()):
        raise ValueError("`stage` needs five sets, from the lowest to the highest: one per grade.")
    if not isinstance(content["rules"], list):
        raise ValueError("`rules` should be a list, with a line such as '- if ... then ...' each.")
    rules = []
    for number, line in enumerate(content["rules"], start=1):
        rules.append(_parse_rule(str(line), f"rule {number} ('{line}')", inputs, stage))
    ranges = content.get("ranges") or {}
    _check_keys(ranges, "ranges", optional=INPUTS)
    for name, bounds in ranges.items():
        if not _is_number_list(bounds, length=2):
            raise ValueError(f"ranges.{name} should be two numbers, not {bounds}.")
    if point := _find_uncovered_point(inputs, rules, partial_point={}):
        description = ", ".join(f"{name} is {value:g}" for name, value in point.items())
        raise ValueError(f"no rule fires when {description}. Add a rule for it, or widen a set.")
    return Rulebook(inputs=inputs, stage=stage, rules=rules, ranges=ranges)


def _check_keys(
    value: Any, location: str, *, required: tuple[str, ...] = (), optional: tuple[str, ...] = ()
) -> None:
    if not isinstance(value, dict):
        names = ", ".join(required or optional)
        raise ValueError(f"{location} should be a mapping with the keys {names}.")
    for key in value:
        if key not in required + optional:
            raise ValueError(f"{location}: {format_unknown_name('key', key, required + optional)}")
    for key in required:
        if key not in value:
            raise ValueError(f"{location} lacks `{key}`. Add it.")


def _is_number_list(values: Any, length: int) -> bool:
    if not isinstance(values, list) or len(values) != length:
        return False
    return all(isinstance(value, int | float) for value in values)


def _is_trapezoid(corners: Any) -> bool:
    if not _is_number_list(corners, length=4):
        return False
    is_sorted = all(lower <= upper for lower, upper in pairwise([0, *corners, 100]))
    return is_sorted and bool(corners[-1] - corners[0] >= 1)


def _parse_sets(sets: Any, location: str) -> FuzzySets:
    if not isinstance(sets, dict) or not 0 < len(sets) <= _MAX_SET_COUNT:
        raise ValueError(
            f"{location} should name 1 to {_MAX_SET_COUNT} sets, as `low: [0, 0, 20, 45]`."
        )
    parsed = {}
    for name, corners in sets.items():
        if not _is_trapezoid(corners):
            raise ValueError(
                f"{location}.{name} should be four rising numbers from 0 to 100, at least 1 wide,"
                f" not {corners}."
            )
        parsed[str(name).lower()] = [float(corner) for corner in corners]
    return parsed


def _parse_rule(line: str, location: str, inputs: dict[str, FuzzySets], stage: FuzzySets) -> Rule:
    syntax_error = ValueError(
        f"{location} should read 'if INPUT is SET and ... then STAGE'. For 'or', write two rules."
    )
    match = _RULE_PATTERN.fullmatch(" ".join(line.lower().split()))
    if match is None or " or " in match["conditions"]:
        raise syntax_error
    conditions = []
    for clause in match["conditions"].split(" and "):
        if clause.count(" is ") != 1:
            raise syntax_error
        input_name, set_name = clause.split(" is ")
        if input_name not in inputs:
            raise ValueError(f"{location}: {format_unknown_name('input', input_name, inputs)}")
        if set_name not in inputs[input_name]:
            raise ValueError(
                f"{location}: {format_unknown_name('set', set_name, inputs[input_name])}"
            )
        conditions.append(Condition(input_name, set_name))
    if match["stage"] not in stage:
        raise ValueError(f"{location}: {format_unknown_name('stage', match['stage'], stage)}")
    return Rule(tuple(conditions), match["stage"])


def _find_uncovered_point(
    inputs: dict[str, FuzzySets], rules: list[Rule], partial_point: dict[str, float]
) -> dict[str, float] | None:
    """Extend `partial_point`, one input at a time, to a point at which none of `rules` fires."""
    if len(partial_point) == len(INPUTS):
        return None if rules else partial_point
    input_name = INPUTS[len(partial_point)]
    for active_sets, value in _sample_regions(inputs[input_name]).items():
        remaining_rules = [rule for rule in rules if _can_fire(rule, input_name, active_sets)]
        extended_point = partial_point | {input_name: value}
        if point := _find_uncovered_point(inputs, remaining_rules, extended_point):
            return point
    return None


def _can_fire(rule: Rule, input_name: str, active_sets: frozenset[str]) -> bool:
    return all(
        condition.set_name in active_sets
        for condition in rule.conditions
        if condition.input_name == input_name
    )


def _sample_regions(sets: FuzzySets) -> dict[frozenset[str], float]:
    """Return a value for each combination of sets that can be active together.

    Sets start and end only at corners, so the corners and their midpoints cover every combination.
    """
    corners = sorted({0.0, 100.0}.union(*sets.values()))
    midpoints = [(lower + upper) / 2 for lower, upper in pairwise(corners)]
    regions = {}
    for value in corners + midpoints:
        active_sets = set()
        for name, (start, plateau_start, plateau_end, end) in sets.items():
            if start < value < end or plateau_start <= value <= plateau_end:
                active_sets.add(name)
        regions[frozenset(active_sets)] = value
    return regions
