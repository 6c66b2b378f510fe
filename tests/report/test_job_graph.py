"""The graph of the jobs that ran, as dag.dot and as a picture."""

import itertools
import random
import re
from pathlib import Path

import networkx as nx
import pytest

from fundusflow.jobs.job_graph import build_job_graph, format_dot
from fundusflow.jobs.job_records import collect_lineage, write_job_record
from fundusflow.report.graph_layout import lay_out_graph, remove_implied_edges
from fundusflow.report.job_graph_section import build_job_graph_blocks
from fundusflow.report.page import build_section, write_page
from helpers import write_file

LISTING, CROPS = "results/datasets/d/listing.csv", "results/images/d/crops-512-0123abcd/part.zip"
NETWORK, SCORES = "results/fits/d/network", "results/studies/s/scores.csv"


def record_job(rule, output, inputs, settings, notes=None):
    write_file(Path(output, "trunk.onnx") if output == NETWORK else Path(output), rule)
    record = {"rule": rule, "inputs": inputs, "settings": settings, "notes": notes or {}}
    ancestors = collect_lineage(Path(path) for path in inputs if path.startswith("results/"))
    write_job_record(record, [Path(output)], ancestors)


@pytest.fixture
def nodes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record_job("listing", LISTING, ['my "labels".csv', "first_run"], {"exclude": "MRN001"})
    record_job("crop", CROPS, [LISTING], {"size": 512})
    record_job("train", NETWORK, [CROPS], {"classes": ["<b>"]}, {"device": "NVIDIA A100"})
    record_job("embed", SCORES, [NETWORK, CROPS], {})
    Path(CROPS).unlink()
    return build_job_graph([Path(SCORES)])


def test_dot_has_every_edge_although_intermediate_files_are_deleted(nodes):
    dot = format_dot(nodes)
    rules = dict(re.findall(r'(\d+) \[label="(\w+)', dot))
    edges = {(rules[parent], rules[child]) for parent, child in re.findall(r"(\d+) -> (\d+)", dot)}
    assert edges == {("listing", "crop"), ("crop", "train"), ("crop", "embed"), ("train", "embed")}
    assert r'"file my \"labels\".csv" -> 0' in dot
    assert "MRN001" not in dot
    assert "first_run" not in dot


def test_each_square_links_to_the_details_of_its_job(nodes, tmp_path):
    write_page(
        tmp_path / "page.html", "", "", [build_section("Jobs", build_job_graph_blocks(nodes))]
    )
    page = (tmp_path / "page.html").read_text()
    details = dict(re.findall(r'(?s)<dl class="job" id="(job-\d+)">(.*?)</dl>', page))
    assert sorted(re.findall(r'href="#(job-\d+)"', page)) == sorted(details)
    assert len(details) == 4
    (training,) = (text for text in details.values() if "train:" in text)
    for expected in ("NVIDIA A100", "&lt;b&gt;", CROPS, f"{NETWORK}/trunk.onnx"):
        assert expected in training


@pytest.mark.parametrize("seed", range(5))
def test_layout_reduces_like_networkx_and_has_no_overlaps(seed):
    generator = random.Random(seed)
    names = "abcdefghijkl"
    edges = [pair for pair in itertools.combinations(names, 2) if generator.random() < 0.3]
    parents = {name: {parent for parent, child in edges if child == name} for name in names}
    reduced = remove_implied_edges(parents)
    reduced_edges = {(parent, child) for child in names for parent in reduced[child]}
    assert reduced_edges == set(nx.transitive_reduction(nx.DiGraph(edges)).edges)
    boxes = lay_out_graph(reduced, dict.fromkeys(names, 40)).boxes
    assert all(boxes[parent].top + 40 < boxes[child].top for parent, child in edges)
    for first, second in itertools.combinations(boxes.values(), 2):
        assert first.top != second.top or abs(first.center_x - second.center_x) > first.width
