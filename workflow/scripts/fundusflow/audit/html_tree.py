"""Parse one of fundusflow's pages into a tree of elements, and write such a tree as HTML."""

import html
from collections.abc import Iterator
from dataclasses import dataclass, field
from html.parser import HTMLParser

_VOID_TAGS = frozenset({"br", "col", "hr", "img", "input", "link", "meta", "source", "wbr"})
RAW_TEXT_TAGS = frozenset({"script", "style"})
"""The content of these elements is code, and is not escaped."""


@dataclass
class Element:
    """An HTML element. The root of a document has the empty tag."""

    tag: str
    attributes: dict[str, str] = field(default_factory=dict)
    children: list["Element | str"] = field(default_factory=list)

    def iterate(self, tag: str | None = None) -> Iterator["Element"]:
        """Yield this element and its descendants, or only those of them that have `tag`."""
        if tag in (None, self.tag):
            yield self
        for child in self.children:
            if isinstance(child, Element):
                yield from child.iterate(tag)

    def get_text(self) -> str:
        """Return the text of this element and of its descendants."""
        return "".join(
            child if isinstance(child, str) else child.get_text() for child in self.children
        )

    def to_html(self) -> str:
        """Serialise this element and its descendants."""
        parts = []
        for child in self.children:
            if isinstance(child, Element):
                parts.append(child.to_html())
            else:
                parts.append(
                    child if self.tag in RAW_TEXT_TAGS else html.escape(child, quote=False)
                )
        content = "".join(parts)
        if not self.tag:
            return f"<!doctype html>{content}"
        attributes = "".join(
            f' {name}="{html.escape(value)}"' for name, value in self.attributes.items()
        )
        start_tag = f"<{self.tag}{attributes}>"
        return start_tag if self.tag in _VOID_TAGS else f"{start_tag}{content}</{self.tag}>"


def parse_html(text: str) -> Element:
    """Parse a page whose elements are all closed explicitly. Comments are dropped."""
    builder = _TreeBuilder()
    builder.feed(text)
    builder.close()
    return builder.root


class _TreeBuilder(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.root = Element("")
        self._open_elements = [self.root]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        element = Element(tag, {name: value or "" for name, value in attrs})
        self._open_elements[-1].children.append(element)
        if tag not in _VOID_TAGS:
            self._open_elements.append(element)

    def handle_endtag(self, tag: str) -> None:
        if self._open_elements[-1].tag == tag:
            self._open_elements.pop()

    def handle_data(self, data: str) -> None:
        self._open_elements[-1].children.append(data)
