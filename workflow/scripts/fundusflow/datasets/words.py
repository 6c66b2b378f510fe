"""The words that tables, directories and file names use for an eye, a split, or a missing value."""

import re
import unicodedata
from functools import lru_cache

from fundusflow.tables.values import normalise_name

_EYE_PATTERNS = {
    "left": "left|links|gauche|izquierd[oa]|esquerdo|sinistro|izq|os|oi|og|oe|le|sx|l|左眼|左",
    "right": "right|rechts|droite?|derech[oa]|direito|destro|der|od|re|dx|r|右眼|右",
}
ANY_EYE = "|".join(_EYE_PATTERNS.values())
_EYE_INITIALS = {"left": "[egis]|li|la", "right": "d|ra"}
"""Unambiguous in a column of eyes, but not inside a name or a header."""
_WORD_FOR_EYE = re.compile("eye|ojo|oeil|œil|olho|occhio")
_SPLIT_PATTERNS = {"train": "train|training|val|valid|validation|dev", "test": "test|testing"}
_MISSING_VALUE = re.compile(r"|#?n\W?a|nan|null|<na>", re.IGNORECASE)


def split_words(text: str) -> list[str]:
    """Split `leftEye_DR-Level2` into lower-case words and numbers, without accents."""
    letters = unicodedata.normalize("NFKD", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))
    unaccented = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return re.findall(r"\d+|[^\W\d_]+", unaccented.casefold())


@lru_cache(maxsize=256)
def parse_eye(text: str) -> str | None:
    """Read `L`, `O.S.`, `ojo izquierdo` or `Left (OS)` as `left`. Return None for other text."""
    word = _WORD_FOR_EYE.sub("", normalise_name(text))
    for eye, pattern in _EYE_PATTERNS.items():
        if re.fullmatch(f"(?:{pattern}){{1,2}}|{_EYE_INITIALS[eye]}", word):
            return eye
    return None


def find_eye(words: list[str]) -> str:
    """Return the eye that `words` mention, or an empty string if they mention neither or both."""
    eyes = []
    for eye, pattern in _EYE_PATTERNS.items():
        if any(re.fullmatch(pattern, word) for word in words):
            eyes.append(eye)
    return eyes[0] if len(eyes) == 1 else ""


@lru_cache(maxsize=256)
def parse_split(text: str) -> str | None:
    """Read `val`, `Training set` or `test_images`. Validation images are training images."""
    for split, pattern in _SPLIT_PATTERNS.items():
        if re.fullmatch(f"(?:{pattern})(?:set|data|images)?", normalise_name(text)):
            return split
    return None


def is_blank(text: str) -> bool:
    """Return whether `text` is empty, or is how R, pandas or a spreadsheet writes no value."""
    return len(text) < 5 and bool(_MISSING_VALUE.fullmatch(text))
