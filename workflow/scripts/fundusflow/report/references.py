"""Select the BibTeX entries for the data, weights and methods that a study used.

The entries are in `workflow/report/references.bib`. The `keywords` field of each lists the topics
that cite it, as shell patterns: a dataset format, a timm architecture, a package or a method.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache

from fundusflow.common.layout import TEMPLATES

_ENTRY = re.compile(
    r"(?P<fields>@\w+\{(?P<key>[^,]+),.*?)  keywords = \{(?P<patterns>.*?)\},\n\}", re.DOTALL
)


@dataclass(frozen=True)
class Reference:
    """One BibTeX entry."""

    key: str
    bibtex: str
    topic_patterns: tuple[str, ...]


def find_references(topics: Iterable[str]) -> list[Reference]:
    """Return the entries that any of `topics` cites, once each and in the order of `topics`."""
    matches = []
    for topic in topics:
        for reference in _read_references():
            if any(fnmatchcase(topic, pattern) for pattern in reference.topic_patterns):
                matches.append(reference)
    return list(dict.fromkeys(matches))


@cache
def _read_references() -> list[Reference]:
    text = (TEMPLATES / "references.bib").read_text("utf-8")
    return [
        Reference(
            key=entry["key"],
            bibtex=entry["fields"] + "}\n",
            topic_patterns=tuple(entry["patterns"].split(", ")),
        )
        for entry in _ENTRY.finditer(text)
    ]
