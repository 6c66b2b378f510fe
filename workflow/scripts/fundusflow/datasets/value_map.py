"""Apply a dataset's `value_map` and `rename_columns` settings."""

import fnmatch
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fundusflow.tables.values import normalise_name, normalise_value


class _Rule(NamedTuple):
    value: str
    wildcard: re.Pattern[str] | None
    replacement: str | None


class ValueMap:
    """The rules for one column. Case and spacing are ignored, and the first match wins."""

    def __init__(self, rules: Sequence[tuple[str, str | None]] = ()) -> None:
        """Each rule is a value, in which `*` is a wildcard, and its replacement."""
        self.rules = dict(rules)
        self._rules = []
        self._matches: dict[str, _Rule | None] = {}
        for value, replacement in rules:
            wildcard = None
            if "*" in value:
                escaped = re.sub(r"([?\[])", r"[\1]", _normalise_text(value))
                wildcard = re.compile(fnmatch.translate(escaped))
            self._rules.append(_Rule(normalise_value(value), wildcard, replacement))

    def has_match(self, cell: str) -> bool:
        """Return whether any rule matches `cell`."""
        return self._find_rule(cell) is not None

    def apply(self, cell: str) -> str | None:
        """Return the replacement, `cell` itself if no rule matches, or None to exclude it."""
        rule = self._find_rule(cell)
        return cell if rule is None else rule.replacement

    def _find_rule(self, cell: str) -> _Rule | None:
        if self._rules and cell not in self._matches:
            self._matches[cell] = next(
                (rule for rule in self._rules if _is_match(rule, cell)), None
            )
        return self._matches.get(cell)


def _is_match(rule: _Rule, cell: str) -> bool:
    if rule.wildcard is None:
        return rule.value == normalise_value(cell)
    # `"*": 0` must not make an ungraded image healthy, so a wildcard never matches an empty cell.
    return bool(cell and rule.wildcard.match(_normalise_text(cell)))


def _normalise_text(text: str) -> str:
    return " ".join(text.casefold().split())


def select_value_map(
    value_maps: Mapping[str, Sequence[tuple[str, str | None]]], *names: str
) -> ValueMap:
    """Return the rules given under any of `names`, which are one column's role and header."""
    keys = {normalise_name(name) for name in names}
    rules: list[tuple[str, str | None]] = []
    for key, column_rules in value_maps.items():
        if normalise_name(key) in keys:
            rules += column_rules
    return ValueMap(rules)


def rename_header(header: str, new_names: Mapping[str, str]) -> str:
    """Return the name that `rename_columns` gives `header`, ignoring case and punctuation."""
    for old_name, new_name in new_names.items():
        if header and normalise_name(old_name) == normalise_name(header):
            return new_name
    return header
