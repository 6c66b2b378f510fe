"""Normalise cells and headers, so that two spellings of one value compare equal."""

import re
import unicodedata
from functools import lru_cache

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")


def normalise_value(cell: str) -> str:
    """Ignore case and spacing, and spell each number in one way."""
    text = " ".join(cell.casefold().split())
    if _NUMBER.fullmatch(text):
        return repr(float(text.replace(",", ".")))
    return text


@lru_cache(maxsize=4096)
def normalise_name(text: str) -> str:
    """Keep only the letters and digits of `text`, in lower case."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())
