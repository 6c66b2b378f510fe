"""A hash of each row of a dataset's labels, to tell appended rows from altered ones later."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from fundusflow.common.files import hash_json
from fundusflow.datasets.columns import LINKED_PATIENT, PATIENT_SOURCE, UNLISTED_REASONS
from fundusflow.tables.formulas import unescape_formula

_DERIVED_COLUMNS = ("path", "sha256", "reason", PATIENT_SOURCE, LINKED_PATIENT)
"""These columns of a listing describe the photograph's file or are inferred. They are no labels."""
_HASH_LENGTH = 12


@dataclass(frozen=True)
class LabelRows:
    """The hashes of the labels in a dataset's listing."""

    columns: list[str]
    """The columns that the hashes cover."""
    hashes: dict[str, str]
    """The hash of each row, by image id."""

    @classmethod
    def from_listing(cls, listing: str, columns: Sequence[str] | None = None) -> Self:
        """Hash the CSV text `listing`, in `columns` or else in all its label columns."""
        reader = csv.DictReader(io.StringIO(listing.encode(errors="backslashreplace").decode()))
        if columns is None:
            columns = [name for name in reader.fieldnames or () if name not in _DERIVED_COLUMNS]
        hashes = {}
        for row in reader:
            if row["reason"] not in UNLISTED_REASONS:
                cells = [row.get(column) for column in columns]
                hashes[unescape_formula(row["image_id"])] = hash_json(cells)[:_HASH_LENGTH]
        return cls(columns=list(columns), hashes=hashes)
