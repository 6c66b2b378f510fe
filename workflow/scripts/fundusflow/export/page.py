"""Reduce a study's report to its aggregate content."""

import base64
import re
from dataclasses import dataclass

from fundusflow.audit.html_tree import RAW_TEXT_TAGS, Element, parse_html
from fundusflow.export.redaction import Redactor

_AGGREGATE_SECTIONS = re.compile(
    "the-answer|leaderboard|screening|errors-and-curves|model-comparison"
    "|backbones-and-classifiers|preprocessing|subgroups|readers|official-test-split"
    "|held-out-test-set|external-.*|confounders|flow-of-patients|tuning"
    "|learning-curve|training|fuzzy-systems|beside-the-paper|leakage-audit|time-and-memory"
    "|methods|reporting-checklist|jobs"
)
"""The ids of the sections that describe no single image or patient, except in photographs."""
_AGGREGATE_DATA_BLOCKS = re.compile(r".*-(flow|grades\d*|sizes|quality|images)")
"""The names of the tables and figures that are exported from a dataset's section."""
_SVG_URI_PREFIX = "data:image/svg+xml;base64,"
_EMBEDDING_TAGS = ("image", "picture", "canvas", "video", "object", "embed", "iframe")
_NOTICE = (
    "This is an exported copy. It has no photographs, and nothing about single images or patients."
)


@dataclass(frozen=True)
class ExportedPage:
    """A page without photographs, identifiers, or links that leave the archive."""

    html: str
    block_names: set[str]
    """The names of its tables and figure panels, which are also those of their files."""
    omitted_sections: list[str]


def export_report(html: str, redactor: Redactor, member_names: set[str]) -> ExportedPage:
    """Keep the aggregate blocks of a report. Links may only point to `member_names`."""
    root = parse_html(html)
    (main,) = root.iterate("main")
    omitted_sections = []
    for section in list(main.iterate("section")):
        heading, *blocks = (child for child in section.children if isinstance(child, Element))
        blocks = [
            block
            for block in blocks
            if _is_aggregate(section.attributes["id"], block) and _is_safe_to_embed(block, redactor)
        ]
        section.children = [heading, *blocks]
        if not blocks:
            omitted_sections.append(heading.get_text())
            main.children.remove(section)
    notice = _NOTICE
    if omitted_sections:
        notice += f" These sections were left out: {', '.join(omitted_sections)}."
    next(main.iterate("header")).children.append(Element("p", children=[notice]))

    anchors = {f"#{element.attributes.get('id')}" for element in root.iterate()}
    for navigation in root.iterate("nav"):
        navigation.children = [
            child
            for child in navigation.children
            if isinstance(child, str) or child.tag != "a" or child.attributes["href"] in anchors
        ]
    _remove_links(root, valid_targets=anchors | member_names)
    _redact_text(root, redactor)
    return ExportedPage(root.to_html(), _list_block_names(main), omitted_sections)


def is_safe_svg(svg: str, redactor: Redactor) -> bool:
    """Return whether an SVG has neither a raster image nor an identifier."""
    return "<image" not in svg and not redactor.contains_identifier(svg)


def _is_aggregate(section_id: str, block: Element) -> bool:
    if section_id.startswith("data-"):
        names = _list_block_names(block)
        return bool(names) and all(_AGGREGATE_DATA_BLOCKS.fullmatch(name) for name in names)
    return bool(_AGGREGATE_SECTIONS.fullmatch(section_id))


def _is_safe_to_embed(block: Element, redactor: Redactor) -> bool:
    """Return whether all the pictures in `block` are vector graphics without identifiers."""
    for element in block.iterate():
        if element.tag in _EMBEDDING_TAGS or "url(data:" in element.attributes.get("style", ""):
            return False
        if element.tag == "img":
            uri = element.attributes.get("src", "")
            if not uri.startswith(_SVG_URI_PREFIX):
                return False
            svg = base64.b64decode(uri.removeprefix(_SVG_URI_PREFIX)).decode()
            if not is_safe_svg(svg, redactor):
                return False
    return True


def _list_block_names(parent: Element) -> set[str]:
    names = {table.attributes.get("data-name", "") for table in parent.iterate("table")}
    return names | {image.attributes.get("alt", "") for image in parent.iterate("img")}


def _remove_links(root: Element, valid_targets: set[str]) -> None:
    """Turn each link whose target is not in `valid_targets` into plain text."""
    for link in root.iterate("a"):
        for attribute in ("href", "xlink:href"):
            target = link.attributes.get(attribute)
            if target is None or target in valid_targets:
                continue
            if target.startswith("#") or target.partition("#")[0] not in valid_targets:
                del link.attributes[attribute]


def _redact_text(root: Element, redactor: Redactor) -> None:
    for element in root.iterate():
        if element.tag not in RAW_TEXT_TAGS:
            element.children = [
                redactor.redact(child) if isinstance(child, str) else child
                for child in element.children
            ]
        for name, value in element.attributes.items():
            if not value.startswith(_SVG_URI_PREFIX):
                element.attributes[name] = redactor.redact(value)
