"""A page is sections of text, tables, figures and photographs. It renders to one offline file."""

import base64
import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fundusflow import __version__
from fundusflow.common.files import write_atomically
from fundusflow.common.layout import TEMPLATES


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if not self.span:
            return format_cell(self.value)
        return f"{format_cell(self.value)} ({self.span.replace(',', ' to')})"

    @property
    def span(self) -> str:
        """The formatted bounds, or an empty string if the interval is undefined."""
        is_defined = not math.isnan(self.low + self.value)
        return f"{format_cell(self.low)}, {format_cell(self.high)}" if is_defined else ""


@dataclass(frozen=True)
class Link:
    """A hyperlink in a table cell or a paragraph."""

    text: str
    target: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Tagged:
    """A table cell with a short tag after its text."""

    text: str
    tag: str
    """Shown on the page, and left out of exports."""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Text:
    """A paragraph."""

    words: str
    style: str = ""
    """Empty, `question`, `lead`, `aside`, `notice` or `poor`."""
    link: Link | None = None
    """It ends the sentence."""


@dataclass(frozen=True)
class Card:
    """A headline value with its label and a note."""

    label: str
    value: str
    note: str


@dataclass(frozen=True)
class Cards:
    """A row of cards."""

    cards: list[Card]


@dataclass(frozen=True)
class Table:
    """A table, which is also exported to files that are named after `name`."""

    name: str
    caption: str
    rows: list[dict[str, Any]]
    is_sortable: bool = True
    sorted_by: str | None = None
    is_folded: bool = False
    """A long list shows only its caption until it is opened."""

    @property
    def columns(self) -> list[str]:
        """The column names, in order of first appearance."""
        return list(dict.fromkeys(column for row in self.rows for column in row))

    @property
    def numeric_columns(self) -> set[str]:
        """The names of the columns in which no cell is text."""
        columns = set(self.columns)
        for row in self.rows:
            for column, value in row.items():
                if isinstance(value, str | Link | Tagged):
                    columns.discard(column)
        return columns


@dataclass(frozen=True)
class Panel:
    """A rendered plot, with a callback that saves it as a PDF."""

    name: str
    svg: bytes
    save_pdf: Callable[[Path], None]


@dataclass(frozen=True)
class Figure:
    """One or more panels with a caption."""

    caption: str
    panels: list[Panel]


@dataclass(frozen=True)
class Gallery:
    """A grid of photographs with a caption."""

    caption: str
    pictures: list[tuple[bytes, str]]
    """Each JPEG with its caption."""
    width: int = 200
    is_folded: bool = False


@dataclass(frozen=True)
class Fragment:
    """A block with a template of its own, which reads `variables` as `fragment`."""

    template: str
    variables: dict[str, Any]


Block = Text | Cards | Table | Figure | Gallery | Fragment


@dataclass
class Section:
    """A heading and the blocks under it."""

    title: str
    blocks: list[Block] = field(default_factory=list)

    @property
    def anchor(self) -> str:
        """The URL fragment of the section."""
        return re.sub(r"\W+", "-", self.title.lower()).strip("-")


def build_section(title: str, blocks: Iterable[Block]) -> Section:
    """Return a section of `blocks`, without the tables that have no rows."""
    return Section(title, [block for block in blocks if not isinstance(block, Table) or block.rows])


def extract_texts(blocks: Iterable[Block]) -> Iterator[Text]:
    """Yield the paragraphs of `blocks`, and each row of cards as a paragraph."""
    for block in blocks:
        if isinstance(block, Cards) and block.cards:
            yield Text(
                " ".join(f"{card.label} {card.value} ({card.note})." for card in block.cards)
            )
        elif isinstance(block, Text):
            yield block


def format_cell(value: Any) -> str:
    """Format a table cell. A float below 10 gets three decimals, and a missing value is empty."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        # Adding 0 turns a negative zero into 0.
        return f"{round(value, 3) + 0:.3f}" if abs(value) < 10 else f"{value:,.0f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _get_sort_key(value: Any) -> str:
    number = value.value if isinstance(value, Estimate) else value
    return str(number) if isinstance(number, int | float) and not math.isnan(number) else ""


def write_page(path: Path, title: str, subtitle: str, sections: Iterable[Section]) -> None:
    """Write the sections that are not empty to `path`, as one HTML file."""
    filled_sections = [part for part in sections if part.blocks]
    render_to_file("page.html", path, title=title, subtitle=subtitle, sections=filled_sections)


def render_to_file(template: str, path: Path, **variables: Any) -> None:
    """Render `template` to the file at `path`."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(render_template(template, **variables), "utf-8", "replace")


def render_template(template: str, **variables: Any) -> str:
    """Return the HTML of `template`, in which all `variables` are escaped."""
    templates = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "base64": lambda data: base64.b64encode(data).decode(),
        "format_cell": format_cell,
        "sort_key": _get_sort_key,
        "kind": lambda value: type(value).__name__,
    }
    return templates.get_template(template).render(variables, version=__version__)
