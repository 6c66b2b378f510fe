"""Merge patients and duplicates into groups, the units that no split may cut."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from fundusflow.datasets.patient_ids import normalise_patient_id

if TYPE_CHECKING:  # Listing a dataset, which every run does, needs no pandas.
    import pandas as pd


def normalise_patient_ids(patient_ids: "pd.Series[str]") -> "pd.Series[str]":
    """Apply `normalise_patient_id` to a column."""
    return patient_ids.map(normalise_patient_id).astype(str)


def merge_groups(ids: Iterable[str], *key_columns: Iterable[str]) -> list[str]:
    """Join rows that share a non-empty key in any column. A group is named after its first id."""
    names = list(ids)
    parents = list(range(len(names)))

    def find_root(row: int) -> int:
        while parents[row] != row:
            parents[row] = parents[parents[row]]
            row = parents[row]
        return row

    for column in key_columns:
        first_rows: dict[str, int] = {}
        for row, key in enumerate(column):
            if key:
                roots = find_root(row), find_root(first_rows.setdefault(key, row))
                parents[max(roots)] = min(roots)
    return [names[find_root(row)] for row in range(len(names))]


def compute_photograph_keys(checksums: Iterable[str], pairs: "pd.DataFrame") -> list[str]:
    """Return one key for identical files and for the confirmed duplicates in `pairs`."""
    members = [*pairs["first"], *pairs["second"]]
    pair_numbers = [str(number) for number in range(len(pairs))] * 2
    keys = dict(zip(members, merge_groups(members, members, pair_numbers), strict=True))
    return [keys.get(checksum, checksum) for checksum in checksums]
