"""Lay out a small directed acyclic graph from top to bottom, without Graphviz."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from statistics import fmean

BOX_WIDTH = 150
_COLUMN_GAP = 18
_ROW_GAP = 26
_MARGIN = 2


@dataclass(kw_only=True, eq=False)
class Slot:
    """The space of a node or, if `name` is None, of an edge that passes through a row."""

    name: str | None
    parents: list["Slot"] = field(default_factory=list)
    width: float = 0
    height: float = 0
    center_x: float = 0
    top: float = 0


@dataclass(frozen=True, kw_only=True)
class GraphLayout:
    """The positions of a graph's nodes and edges."""

    width: float
    height: float
    boxes: dict[str, Slot]
    edge_paths: list[str]
    """SVG path data."""


def remove_implied_edges(parents: Mapping[str, set[str]]) -> dict[str, set[str]]:
    """Return `parents` without the edges for which there is also a longer path."""
    ancestors: dict[str, set[str]] = {}
    direct_parents = {}
    for name in TopologicalSorter(parents).static_order():
        indirect = set[str]().union(*(ancestors[parent] for parent in parents[name]))
        ancestors[name] = indirect | parents[name]
        direct_parents[name] = parents[name] - indirect
    return direct_parents


def lay_out_graph(parents: Mapping[str, set[str]], heights: Mapping[str, float]) -> GraphLayout:
    """Place each node in the row below its lowest parent, near the mean of its parents."""
    rows = _assign_rows(parents, heights)
    row_widths = [sum(slot.width + _COLUMN_GAP for slot in row) - _COLUMN_GAP for row in rows]
    width = max(row_widths) + 2 * _MARGIN
    top: float = _MARGIN
    edge_paths = []
    for row, row_width in zip(rows, row_widths, strict=True):
        row.sort(key=lambda slot: fmean([parent.center_x for parent in slot.parents] or [width]))
        left, row_height = (width - row_width) / 2, max(slot.height for slot in row)
        for slot in row:
            slot.center_x, slot.top, slot.height = left + slot.width / 2, top, row_height
            left += slot.width + _COLUMN_GAP
            edge_paths += [_format_edge(parent, slot) for parent in slot.parents]
        top += row_height + _ROW_GAP
    boxes = {slot.name: slot for row in rows for slot in row if slot.name is not None}
    return GraphLayout(
        width=width, height=top - _ROW_GAP + _MARGIN, boxes=boxes, edge_paths=edge_paths
    )


def _assign_rows(parents: Mapping[str, set[str]], heights: Mapping[str, float]) -> list[list[Slot]]:
    sorted_parents = {name: sorted(parents[name]) for name in sorted(parents)}
    order = list(TopologicalSorter(sorted_parents).static_order())
    depths: dict[str, int] = {}
    for name in order:
        depths[name] = max((depths[parent] + 1 for parent in parents[name]), default=0)
    rows: list[list[Slot]] = [[] for _ in range(max(depths.values()) + 1)]
    slots: dict[tuple[str, int], Slot] = {}

    def get_slot(name: str, depth: int) -> Slot:
        """Below the node's own row, all the edges from it share one slot."""
        if (name, depth) not in slots:
            if depth == depths[name]:
                slot = Slot(name=name, width=BOX_WIDTH, height=heights[name])
                slot.parents = [get_slot(parent, depth - 1) for parent in sorted_parents[name]]
            else:
                slot = Slot(name=None, parents=[get_slot(name, depth - 1)])
            slots[name, depth] = slot
            rows[depth].append(slot)
        return slots[name, depth]

    for name in order:
        get_slot(name, depths[name])
    return rows


def _format_edge(parent: Slot, child: Slot) -> str:
    start_y = parent.top + parent.height
    middle_y = (start_y + child.top) / 2
    path = (
        f"M{parent.center_x:g},{start_y:g} C{parent.center_x:g},{middle_y:g}"
        f" {child.center_x:g},{middle_y:g} {child.center_x:g},{child.top:g}"
    )
    return path if child.name is not None else f"{path} v{child.height:g}"
