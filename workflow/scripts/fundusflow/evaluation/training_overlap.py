"""Keep the photographs that a bundled backbone was trained on out of a study's statistics.

In each set of test data, those photographs are excluded for all models, so that the models still
compare. If that would leave fewer than half of the set, the backbone's models are excluded instead.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fundusflow.evaluation.table_files import read_statistics_table
from fundusflow.tables.csv_files import read_table

IMAGES_EXCLUDED = "images_excluded"
MODELS_EXCLUDED = "models_excluded"
OVERLAP_COLUMNS = ["dataset", "kind", "backbone", "image_count", "seen_count", "action", "models"]
"""The columns of training_overlap.csv, which has a row for each set and overlapping backbone."""


@dataclass(frozen=True)
class BackboneOverlap:
    """One backbone's overlap with one set of test data, and what was done about it."""

    backbone: str
    image_count: int
    """The size of the set, before any exclusion."""
    seen_image_ids: frozenset[str]
    models: tuple[str, ...]
    """The models in the set that use the backbone."""
    action: str


def find_overlaps(
    predictions: pd.DataFrame, seen: pd.DataFrame, backbones_by_model: Mapping[str, Sequence[str]]
) -> list[BackboneOverlap]:
    """Decide what to exclude from one set's `predictions`, given the rows of seen.csv."""
    image_ids = set(predictions["image_id"])
    models = sorted(set(predictions["model"]) & backbones_by_model.keys())
    seen_ids = {}
    for backbone, rows in seen[seen["image_id"].isin(image_ids)].groupby("backbone"):
        seen_ids[str(backbone)] = frozenset(rows["image_id"])

    def describe_overlap(backbone: str, action: str) -> BackboneOverlap:
        return BackboneOverlap(
            backbone=backbone,
            image_count=len(image_ids),
            seen_image_ids=seen_ids[backbone],
            models=tuple(model for model in models if backbone in backbones_by_model[model]),
            action=action,
        )

    overlaps: list[BackboneOverlap] = []
    while True:
        used_backbones = {backbone for model in models for backbone in backbones_by_model[model]}
        backbones = sorted(used_backbones & seen_ids.keys())
        excluded_ids = frozenset[str]().union(*(seen_ids[backbone] for backbone in backbones))
        if 2 * len(excluded_ids) <= len(image_ids):
            return overlaps + [describe_overlap(name, IMAGES_EXCLUDED) for name in backbones]
        largest = max(backbones, key=lambda backbone: len(seen_ids[backbone]))
        overlaps.append(describe_overlap(largest, MODELS_EXCLUDED))
        models = [model for model in models if largest not in backbones_by_model[model]]


def apply_exclusions(
    predictions: pd.DataFrame, overlaps: Sequence[BackboneOverlap]
) -> pd.DataFrame:
    """Return `predictions` without the images and the models that `overlaps` exclude."""
    for overlap in overlaps:
        if overlap.action == IMAGES_EXCLUDED:
            predictions = predictions[~predictions["image_id"].isin(overlap.seen_image_ids)]
    return drop_excluded_models(predictions, overlaps)


def drop_excluded_models(
    predictions: pd.DataFrame, overlaps: Sequence[BackboneOverlap]
) -> pd.DataFrame:
    """Return `predictions` without the models that `overlaps` exclude."""
    for overlap in overlaps:
        if overlap.action == MODELS_EXCLUDED:
            predictions = predictions[~predictions["model"].isin(overlap.models)]
    return predictions


def read_seen_images(path: Path | None) -> pd.DataFrame:
    """Read seen.csv. A study without a bundled backbone has none, and gets an empty table."""
    if path is None:
        return pd.DataFrame(columns=["image_id", "backbone"])
    return read_table(path, text=("image_id", "dataset", "role", "backbone", "match"))


def read_excluded_image_ids(seen: Path | None, training_overlap: Path) -> set[str]:
    """Return the ids of the images that the statistics of the study's own test data exclude."""
    overlaps = read_statistics_table(training_overlap)
    is_applied = (overlaps["kind"] == "own") & (overlaps["action"] == IMAGES_EXCLUDED)
    images = read_seen_images(seen)
    return set(images.loc[images["backbone"].isin(overlaps["backbone"][is_applied]), "image_id"])
