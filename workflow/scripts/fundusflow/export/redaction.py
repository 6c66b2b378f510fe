"""Remove known identifiers from free text.

This is a second safeguard. The first is that only aggregate content is exported at all.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

REPLACEMENT = "[removed]"
_WORD = re.compile(r"\d+(?:\.\d+)+|[^\W_]+")
"""A decimal number is one word, so that its digits are never taken for an id."""
_MIN_NUMBER_LENGTH = 6
_MIN_WORD_LENGTH = 8
_MIN_MIXED_LENGTH = 4


class Redactor:
    """Finds identifiers as whole words, in any letter case.

    Identifiers such as `17` or `left` cannot be told from ordinary text, and are ignored.
    """

    def __init__(self, identifiers: Iterable[str]) -> None:
        self._identifiers = set()
        self._lengths_by_first_word: dict[str, set[int]] = defaultdict(set)
        for identifier in identifiers:
            first_word = _WORD.search(identifier)
            if first_word and _is_distinctive(text := identifier[first_word.start() :]):
                self._identifiers.add(text.casefold())
                self._lengths_by_first_word[first_word[0].casefold()].add(len(text))

    def redact(self, text: str) -> str:
        """Return `text` with each identifier replaced by `REPLACEMENT`."""
        parts = []
        position = 0
        for word in _WORD.finditer(text):
            lengths = self._lengths_by_first_word.get(word[0].casefold())
            if lengths is None or word.start() < position:
                continue
            for length in sorted(lengths, reverse=True):
                end = word.start() + length
                is_identifier = text[word.start() : end].casefold() in self._identifiers
                if is_identifier and not text[end : end + 1].isalnum():
                    parts += [text[position : word.start()], REPLACEMENT]
                    position = end
                    break
        return "".join(parts) + text[position:]

    def contains_identifier(self, text: str) -> bool:
        """Return whether `redact` would change `text`."""
        return self.redact(text) != text


def _is_distinctive(identifier: str) -> bool:
    if re.fullmatch(r"\d+\.\d+", identifier):
        return False
    if identifier.isdecimal():
        return len(identifier) >= _MIN_NUMBER_LENGTH
    if identifier.isalpha():
        return len(identifier) >= _MIN_WORD_LENGTH
    return len(identifier) >= _MIN_MIXED_LENGTH
