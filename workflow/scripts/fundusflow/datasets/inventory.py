"""What is known of a dataset before any job: its labels, and its photographs' checksums."""

from dataclasses import dataclass
from functools import cached_property

from fundusflow.common.files import hash_json
from fundusflow.common.layout import normalise_input_path
from fundusflow.datasets.checksums import Checksums
from fundusflow.datasets.columns import find_column
from fundusflow.datasets.listing import parse_listing
from fundusflow.datasets.source import Request, hash_labels
from fundusflow.datasets.tree import Tree
from fundusflow.datasets.words import is_blank
from fundusflow.images.shards import format_shard_name, group_into_shards, list_shard_prefixes
from fundusflow.tables.values import normalise_value


@dataclass(frozen=True)
class Inventory:
    """A dataset as the planner sees it."""

    request: Request
    shards: dict[str, int]
    """The number of images in each shard, by its name."""
    has_official_split: bool = True
    label_files: tuple[str, ...] = ()
    table: str = ""
    """The listing. A synthetic dataset has none, and no hashes, until it is drawn."""
    table_hash: str | None = None
    rows_hash: str | None = None
    """The hash of those rows that the manifest reads."""
    summary_lines: tuple[str, ...] = ()
    """How the labels were read, for the terminal."""

    @cached_property
    def rows(self) -> list[dict[str, str]]:
        """The rows of the listing."""
        return parse_listing(self.table)

    def list_values(self, header: str, label_column: str | None) -> set[str]:
        """Return a column's values among the images with a grade, or with a `label_column`."""
        columns = self.rows[0] if self.rows else ()
        column = find_column(header, columns)
        label_column = find_column(label_column or "grade", columns)
        values = set()
        for row in self.rows:
            label = row[label_column]
            is_unlabelled = is_blank(label) or (label_column == "grade" and label == "-1")
            if not (row["reason"] or is_unlabelled):
                values.add(normalise_value(row[column]))
        return values


def take_inventory(request: Request, checksums: Checksums) -> Inventory:
    """Read a dataset's labels, and compute the checksums that are not in the cache."""
    dataset = request.dataset
    if dataset.path is None:
        parts = list_shard_prefixes(2 * dataset.patients)
        return Inventory(request, dict.fromkeys(parts, 2 * dataset.patients // len(parts)))
    tree = Tree(dataset.path)
    listing = request.build_listing(tree, checksums.compute)
    shards = group_into_shards(listing.sources)
    return Inventory(
        request=request,
        shards={format_shard_name(part, members): len(members) for part, members in shards.items()},
        has_official_split=listing.has_official_split,
        label_files=tuple(map(normalise_input_path, dict.fromkeys(tree.label_files))),
        table=listing.table,
        table_hash=hash_json(listing.table),
        rows_hash=hash_labels(listing.table, with_checksums=True),
        summary_lines=tuple(listing.reading.format_lines()),
    )
