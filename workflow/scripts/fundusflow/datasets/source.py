"""The listing step: what a dataset's labels say, and where its files are."""

import csv
import io
import os
from pathlib import Path

from fundusflow.common.errors import UserError
from fundusflow.common.files import compute_sha256, hash_json, read_json
from fundusflow.common.settings import Settings
from fundusflow.datasets.checksums import CHECKSUMS, Checksums
from fundusflow.datasets.columns import LINKED_PATIENT, PATIENT_SOURCE, UNLISTED_REASONS
from fundusflow.datasets.listing import (
    ChecksumFunction,
    Listing,
    list_dataset,
    list_without_checksums,
)
from fundusflow.datasets.reading import Reading
from fundusflow.datasets.settings import Dataset
from fundusflow.datasets.tree import Tree


class Request(Settings):
    """A dataset, and the labels that the studies need from it."""

    dataset: Dataset
    label_columns: tuple[str, ...]
    needs_grades: bool

    def build_listing(self, tree: Tree, compute_checksums: ChecksumFunction) -> Listing:
        """List the dataset, whose files are in `tree`."""
        return list_dataset(
            self.dataset, tree, compute_checksums, self.label_columns, self.needs_grades
        )


class Source(Settings):
    """The record of where a dataset's labels came from, stored as source.json."""

    request: Request
    root: str
    """The dataset's directory or zip, as the config gives it."""
    label_files: dict[str, str]
    """The checksum of each, by its path from the root."""
    labels: str
    """The hash of their content, which saving them another way does not change."""
    reading: Reading | None = None
    """Absent from the records of version 0.3.0."""

    @classmethod
    def read(cls, path: Path) -> "Source":
        """Read a source.json."""
        return cls.model_validate(read_json(path))

    def list_again(self, root: Path, label_files: list[Path]) -> str:
        """Return the listing, without checksums, of the dataset now at `root` and `label_files`."""
        dataset = self.request.dataset
        if dataset.labels and self.label_files:
            paths = [str(path) for path in label_files]
            if len(paths) == 1 and "*" in str(dataset.labels[0]):
                paths = [f"{paths[0]}*"]  # A glob adds the column `label_file`.
            if not paths[0].lower().endswith((".zip", ".001")):
                dataset = dataset.model_copy(update={"labels": tuple(map(Path, paths))})
        request = self.request.model_copy(update={"dataset": dataset})
        return request.build_listing(Tree(root), list_without_checksums).table


def write_listing(
    photographs: Path, request: Request, expected: str | None, listing: Path, source: Path
) -> None:
    """Write the listing and its source record. `expected` is the listing's hash at planning."""
    tree = Tree(photographs)
    result = request.build_listing(tree, Checksums(CHECKSUMS).compute)
    if expected not in (None, hash_json(result.table)):
        raise UserError(f"{photographs} or its labels changed after this run began. Run again.")
    listing.write_bytes(result.table.encode(errors="backslashreplace"))
    # Labels inside the photographs' own zip are covered by the zip's members, and it is large.
    files = sorted(set(tree.label_files) - {tree.path})
    record = Source(
        request=request,
        root=str(photographs),
        label_files={
            os.path.relpath(file, tree.path): compute_sha256(Path(file)) for file in files
        },
        labels=hash_labels(result.table),
        reading=result.reading,
    )
    source.write_text(record.model_dump_json(indent=1) + "\n", "utf-8")


def hash_labels(table: str, with_checksums: bool = False) -> str:
    """Hash a listing's rows, except those of files that no label names.

    With `with_checksums`, the hash covers everything that the manifest reads. Without, it covers
    only what the tables say, and equals the hash in the records of earlier versions.
    """
    header, *rows = csv.reader(io.StringIO(table.encode(errors="backslashreplace").decode()))
    reason_index = header.index("reason")
    rows = [row for row in rows if row[reason_index] not in UNLISTED_REASONS]
    if not with_checksums:
        derived = (PATIENT_SOURCE, LINKED_PATIENT)
        indices = [index for index, name in enumerate(header) if name not in ("sha256", *derived)]
        rows = [[row[index] for index in indices] for row in rows]
        header = [name for name in header if name not in derived]
    return hash_json([header, rows])
