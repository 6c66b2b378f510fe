"""The graph of the jobs that made some files, rebuilt from the job records."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from fundusflow.common.layout import RESULTS
from fundusflow.jobs.job_records import JobRecord, Lineage, collect_lineage, read_job_records

_BOOKKEEPING_INPUTS = ("first_run",)
_HASH_SUFFIX = re.compile(r"-[0-9a-f]{8}\b")


@dataclass(frozen=True, kw_only=True)
class JobNode:
    """One job that ran."""

    index: int
    first_output: str
    record: JobRecord
    inputs: list[str]
    """Paths under results/, and the base names of the user's files."""
    parents: list[int]
    """The indices of the jobs that wrote its inputs."""

    @property
    def rule(self) -> str:
        """The name of its rule."""
        return str(self.record["rule"]) or "unrecorded"

    @property
    def title(self) -> str:
        """Its first output, without the hashes and the leading directories."""
        return _HASH_SUFFIX.sub("", "/".join(PurePosixPath(self.first_output).parts[2:]))

    @property
    def device(self) -> str:
        """The device that it computed on."""
        return str(self.record["notes"].get("device", "cpu"))


def build_job_graph(files: Iterable[Path]) -> list[JobNode]:
    """Return the jobs that `files` depend on, sorted by their first outputs."""
    lineage = collect_lineage(files)
    lineage |= _read_listing_records(lineage)
    first_outputs = sorted(lineage)
    producer_by_path = {}
    for index, first_output in enumerate(first_outputs):
        for path in lineage[first_output]["outputs"]:
            producer_by_path[path] = index
            # An output may be a directory, of which the record lists the files.
            producer_by_path.setdefault(f"{PurePosixPath(path).parent}/", index)
    nodes = []
    for index, first_output in enumerate(first_outputs):
        record = lineage[first_output]
        inputs = [path for path in record.get("inputs", ()) if path not in _BOOKKEEPING_INPUTS]
        parents = {producer_by_path.get(path, producer_by_path.get(f"{path}/")) for path in inputs}
        node = JobNode(
            index=index,
            first_output=first_output,
            record=record,
            inputs=inputs,
            parents=sorted(parent for parent in parents if parent is not None),
        )
        nodes.append(node)
    return nodes


def _read_listing_records(lineage: Lineage) -> Lineage:
    """A listing is in no lineage. Its settings are left out, as they can name patients."""
    inputs = {Path(path) for record in lineage.values() for path in record.get("inputs", ())}
    records: Lineage = {}
    for path in inputs:
        if path.name == "listing.csv" and path.is_relative_to(RESULTS):
            listing_lineage = read_job_records(path.parent).get(str(path), {})
            if record := listing_lineage.get(str(path)):
                records[str(path)] = record | {"settings": {}}
    return records


def format_dot(nodes: list[JobNode]) -> str:
    """Return the graph in Graphviz's DOT language, with the user's files as further nodes."""
    lines = ["digraph jobs {", "  node [shape=box, style=rounded];"]
    user_files = set()
    for node in nodes:
        label = _quote(f"{node.rule}\n{node.title}")
        details = f"device: {node.device}\nsettings: {json.dumps(node.record.get('settings', {}))}"
        lines.append(f"  {node.index} [label={label}, tooltip={_quote(details)}];")
        lines += [f"  {parent} -> {node.index};" for parent in node.parents]
        for name in node.inputs:
            if "/" not in name:
                file_id = _quote(f"file {name}")
                if name not in user_files:
                    lines.append(f'  {file_id} [label={_quote(name)}, shape=note, style=""];')
                    user_files.add(name)
                lines.append(f"  {file_id} -> {node.index};")
    return "\n".join([*lines, "}", ""])


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
