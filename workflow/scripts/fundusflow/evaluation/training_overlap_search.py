"""The `seen` rule: find the images that a bundled backbone was trained on."""

from pathlib import Path

import pandas as pd
import safetensors.numpy

from fundusflow import builtin
from fundusflow.datasets.known_photographs import find_known_photographs
from fundusflow.evaluation.metric_tables import compute_metrics_by
from fundusflow.evaluation.settings import AnalysisUnit
from fundusflow.evaluation.units import aggregate_to_unit, choose_unit, join_image_metadata
from fundusflow.networks.bundled import BUNDLED_BACKBONES
from fundusflow.scoring.targets import Target
from fundusflow.tables.csv_files import read_table, write_table

OWN, OFFICIAL, EXTERNAL = "study", "official", "external: "
"""Values of the column `test`. The others name the leakage audit's and learning curve's runs."""


def score_without_seen(
    cohort: Path,
    crops: dict[str, list[Path]],
    predictions: Path,
    protocols: Path,
    external: Path | None,
    target: Target,
    backbones: list[str],
    seen: Path,
    without_seen: Path,
    analysis_unit: AnalysisUnit = "image",
    held_out_cohort: Path | None = None,
) -> dict[str, int]:
    """List the overlapping images, and give every model a row for each test that holds any."""
    images = pd.concat(
        [read_table(path) for path in (cohort, held_out_cohort) if path], ignore_index=True
    )
    shards = [shard for dataset_shards in crops.values() for shard in dataset_shards]
    seen_images = pd.concat([_list_seen_images(name, images, shards) for name in backbones])
    tests = {OWN: read_table(predictions)}
    for protocol, rows in read_table(protocols).groupby("protocol"):
        tests[str(protocol)] = rows
    if external:
        for dataset, rows in read_table(external).groupby("dataset"):
            tests[f"{EXTERNAL}{dataset}"] = rows
    tables = [pd.DataFrame(columns=["test", "model", "images", "seen"])]
    for name, rows in tests.items():
        is_seen = rows["image_id"].isin(seen_images["image_id"])
        if not is_seen.any():
            continue
        counts = {"images": rows["image_id"].nunique(), "seen": rows["image_id"][is_seen].nunique()}
        metrics = pd.DataFrame({"model": rows["model"].unique()})
        if not is_seen.all():
            unseen_rows = join_image_metadata(rows[~is_seen], images)
            unit = choose_unit(unseen_rows, analysis_unit)
            metrics = compute_metrics_by(
                aggregate_to_unit(unseen_rows, unit, target), ["model"], target
            )
        tables.append(metrics.assign(test=name, **counts))
    write_table(seen_images, seen)
    write_table(pd.concat(tables), without_seen)
    return {"seen": seen_images["image_id"].nunique()}


def _list_seen_images(backbone: str, images: pd.DataFrame, shards: list[Path]) -> pd.DataFrame:
    """List the backbone's training photographs, and the other images of the same patients."""
    if backbone == builtin.NAME:
        records_path = builtin.TRAINED_ON
    else:
        records_path = BUNDLED_BACKBONES[backbone].training_records_path
    records = safetensors.numpy.load_file(records_path)["records"]
    is_known = images["sha256"].isin(find_known_photographs(records, shards))
    is_related = images["group"].isin(images.loc[is_known, "group"])
    match = is_known.map({True: "photograph", False: "patient"})
    table = images[["image_id", "dataset", "role"]].assign(backbone=backbone, match=match)
    return table[is_related]


def read_without_seen(path: Path) -> pd.DataFrame:
    """Read without_seen.csv, whose metrics are pooled and are empty if no image is left."""
    return read_table(path, text=("test", "model")).astype({"images": int, "seen": int})
