"""The picture of the jobs that made a study, with a link to the details of each."""

import json
import math
from collections import defaultdict

from fundusflow.jobs.job_graph import JobNode
from fundusflow.report.graph_layout import lay_out_graph, remove_implied_edges
from fundusflow.report.page import Block, Fragment, Text

_SQUARES_PER_LINE = 8
_SQUARE_PITCH = 17
_TITLE_HEIGHT = 22


def build_job_graph_blocks(nodes: list[JobNode]) -> list[Block]:
    """Return a box for each rule, which holds a square for each of its jobs."""
    if not nodes:
        return []
    nodes_by_rule = defaultdict[str, list[JobNode]](list)
    for node in nodes:
        nodes_by_rule[node.rule].append(node)
    parent_rules, heights = {}, {}
    for rule, rule_nodes in nodes_by_rule.items():
        parents = {nodes[index].rule for node in rule_nodes for index in node.parents}
        parent_rules[rule] = parents - {rule}
        line_count = math.ceil(len(rule_nodes) / _SQUARES_PER_LINE)
        heights[rule] = _TITLE_HEIGHT + line_count * _SQUARE_PITCH + 3
    variables = {
        "layout": lay_out_graph(remove_implied_edges(parent_rules), heights),
        "nodes": nodes,
        "nodes_by_rule": nodes_by_rule,
        "settings": [
            json.dumps(node.record.get("settings", {}), ensure_ascii=False) for node in nodes
        ],
        "squares_per_line": _SQUARES_PER_LINE,
        "square_pitch": _SQUARE_PITCH,
        "title_height": _TITLE_HEIGHT,
    }
    introduction = (
        f"These {len(nodes):,} jobs made the files that this report shows, from top to bottom. Each"
        " box is a rule, and each square is one job. Click a square for its settings, inputs,"
        " outputs and device. A line is left out if a longer path implies it; dag.dot has them all."
    )
    return [Text(introduction, "aside"), Fragment("job_graph.html", variables)]
