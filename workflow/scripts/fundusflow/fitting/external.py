"""Score models, as they would be shipped, on external datasets and on the held-out test set."""

from pathlib import Path

import pandas as pd

from fundusflow.common.errors import UserError
from fundusflow.fitting.collect import add_ensembles
from fundusflow.fitting.ensembles import Ensembles
from fundusflow.fitting.head import Head
from fundusflow.fitting.predictions import build_prediction_rows
from fundusflow.networks.feature_files import JoinedFeatures, join_features
from fundusflow.scoring.targets import Target
from fundusflow.scoring.thresholds import ThresholdAim
from fundusflow.splits.held_out import HELD_OUT_DATASET
from fundusflow.tables.csv_files import read_table, write_table

FeatureFiles = dict[str, list[list[Path]]]
"""By model, the shards of features of each of its inputs."""


def score_external(
    cohort: Path,
    heads: dict[str, Path],
    external_features: FeatureFiles,
    ensembles: Ensembles,
    target: Target,
    threshold_aim: ThresholdAim,
    external: Path,
) -> None:
    """Write the predictions of each model's final fit, at its own threshold, to `external`."""
    images = read_table(cohort).query("role == 'external'")
    rows = _predict_images(images, heads, external_features, ensembles, target, threshold_aim)
    datasets = images.set_index("image_id")["dataset"]
    write_table(rows.assign(dataset=rows["image_id"].map(datasets)), external)


def score_held_out(
    held_out: Path,
    test_model: str,
    heads: dict[str, Path],
    features: FeatureFiles,
    ensembles: Ensembles,
    target: Target,
    threshold_aim: ThresholdAim,
    predictions: Path,
    cohort: Path,
) -> None:
    """Write the `predictions` of `test_model` for the labelled `held_out` images, and their rows.

    `heads` and `features` are those of `test_model`, or of its members if it is an ensemble.
    """
    images = read_table(held_out).query("reason == ''").drop(columns=["split", "reason"])
    if images.empty:
        raise UserError(
            "test_model: no image of the held-out test set has a label. Add their labels, or remove"
            " `test_model`."
        )
    rows = _predict_images(images, heads, features, ensembles, target, threshold_aim)
    write_table(rows[rows["model"] == test_model].assign(dataset=HELD_OUT_DATASET), predictions)
    write_table(images, cohort)


def _predict_images(
    images: pd.DataFrame,
    heads: dict[str, Path],
    feature_files: FeatureFiles,
    ensembles: Ensembles,
    target: Target,
    threshold_aim: ThresholdAim,
) -> pd.DataFrame:
    """Return the predictions of each of `heads` and `ensembles`, as fold 0."""
    tables = []
    for model, path in heads.items():
        features = join_features([JoinedFeatures(feature_files[model])], images["sha256"])
        head = Head.load_fitted(path).with_threshold(target, threshold_aim)
        tables.append(
            build_prediction_rows(model, images.assign(fold=0), head.predict_batch(features))
        )
    return add_ensembles(pd.concat(tables), ensembles, target)
