"""Describe how the settings, data, code and packages of two runs differ."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pandas as pd

from fundusflow.common.errors import format_first_items
from fundusflow.provenance.record import Provenance

_ABSENT = "(absent)"


def compare_values(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    """Return a line `key.path: first -> second` for each nested value that differs."""
    first_values, second_values = _flatten(first), _flatten(second)
    lines = []
    for key_path in sorted(first_values.keys() | second_values.keys()):
        first_value = first_values.get(key_path, _ABSENT)
        second_value = second_values.get(key_path, _ABSENT)
        if first_value != second_value:
            lines.append(f"{key_path}: {first_value} -> {second_value}")
    return lines


def compare_settings(first: Provenance, second: Provenance) -> list[str]:
    """Describe the settings and the pretrained weights that differ."""
    lines = compare_values(first.settings, second.settings)
    first_weights = {entry["weights"]: entry["sha256"] for entry in first.weights}
    for entry in second.weights:
        first_sha256 = first_weights.get(entry["weights"], entry["sha256"])
        if first_sha256 != entry["sha256"]:
            lines.append(
                f"weights of {entry['weights']}: {first_sha256:.8} -> {entry['sha256']:.8}"
            )
    return lines


def compare_code(first: Provenance, second: Provenance) -> list[str]:
    """Describe the release and the commit if they differ, and the rules whose code differs."""
    keys = ("version", "commit", "is_modified")
    lines = compare_values(
        {key: first.code.get(key) for key in keys}, {key: second.code.get(key) for key in keys}
    )
    first_hashes, second_hashes = _get_code_hashes(first), _get_code_hashes(second)
    changed_rules = []
    for rule in sorted(first_hashes.keys() & second_hashes.keys()):
        # A run with one more classifier has one more hash for `fit`, and the same code.
        if first_hashes[rule] - second_hashes[rule] and second_hashes[rule] - first_hashes[rule]:
            changed_rules.append(rule)
    if changed_rules:
        lines.append(f"other code ran in the rules: {', '.join(changed_rules)}")
    return lines


def compare_packages(first: Provenance, second: Provenance) -> list[str]:
    """Describe the packages that both runs used in different versions."""
    return [
        f"{name}: {first.packages[name]} -> {second.packages[name]}"
        for name in sorted(first.packages.keys() & second.packages.keys())
        if first.packages[name] != second.packages[name]
    ]


def compare_machines(first: Provenance, second: Provenance) -> list[str]:
    """Describe the Python versions, systems, processors, devices and precisions that differ."""
    return compare_values(_summarise_machines(first), _summarise_machines(second))


def compare_images(first_cohort: pd.DataFrame, second_cohort: pd.DataFrame) -> list[str]:
    """Describe the photographs and the labels that differ. Photographs are matched by checksum."""
    lines = []
    for side, cohort, other_cohort in (
        ("A", first_cohort, second_cohort),
        ("B", second_cohort, first_cohort),
    ):
        image_ids = list(cohort.loc[~cohort["sha256"].isin(other_cohort["sha256"]), "image_id"])
        if image_ids:
            lines.append(
                f"images only in {side}: {len(image_ids):,} ({format_first_items(image_ids, 3)})"
            )
    pairs = pair_rows(first_cohort, second_cohort, keys=["sha256"])
    for column, description in (("grade", "another label"), ("role", "another role")):
        image_ids = list(pairs.loc[pairs[f"{column}_a"] != pairs[f"{column}_b"], "image_id_b"])
        if image_ids:
            lines.append(
                f"images with {description}: {len(image_ids):,}"
                f" ({format_first_items(image_ids, 3)})"
            )
    if not _is_same_partition(pairs["group_a"], pairs["group_b"]):
        lines.append("the images are grouped into patients differently")
    return lines


def pair_rows(first: pd.DataFrame, second: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Join rows with equal `keys`, with the suffixes `_a` and `_b`.

    Where a key repeats, as with repeated folds, its rows are paired in their order.
    """
    numbered_first = first.assign(occurrence=first.groupby(keys).cumcount())
    numbered_second = second.assign(occurrence=second.groupby(keys).cumcount())
    return numbered_first.merge(numbered_second, on=[*keys, "occurrence"], suffixes=("_a", "_b"))


def _is_same_partition(first: "pd.Series[str]", second: "pd.Series[str]") -> bool:
    """Return whether two labellings form the same groups, whatever their names."""
    return bool((pd.factorize(first)[0] == pd.factorize(second)[0]).all())


def _flatten(value: Any, key_path: str = "") -> dict[str, str]:
    """Map the key path of each leaf to its JSON. Items of a list that have names are keyed so."""
    if isinstance(value, list) and value and all(_get_item_name(item) for item in value):
        named_items = {_get_item_name(item): item for item in value}
        if len(named_items) == len(value):
            value = named_items
    if not isinstance(value, Mapping):
        return {key_path: json.dumps(value, ensure_ascii=False)}
    leaves: dict[str, str] = {}
    for key, child in value.items():
        if child not in (None, {}, []):
            leaves |= _flatten(child, f"{key_path}.{key}" if key_path else str(key))
    return leaves


def _get_item_name(item: Any) -> str | None:
    return (item.get("label") or item.get("name")) if isinstance(item, Mapping) else None


def _get_code_hashes(provenance: Provenance) -> dict[str, set[str]]:
    hashes = defaultdict(set)
    for job in provenance.jobs:
        if job.get("rule") and job.get("code"):
            hashes[job["rule"]].add(job["code"])
    return hashes


def _summarise_machines(provenance: Provenance) -> dict[str, str]:
    values = defaultdict(set)
    for entry in [*provenance.machines, *provenance.devices]:
        for key, value in entry.items():
            values[key].add(value)
    return {key: ", ".join(sorted(distinct)) for key, distinct in values.items()}
