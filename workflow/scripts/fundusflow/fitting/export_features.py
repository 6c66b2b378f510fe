"""The `export_features` rule: a backbone's features by `image_id`, for the user's own rules."""

from pathlib import Path

import numpy as np

from fundusflow.networks.feature_files import JoinedFeatures, join_features
from fundusflow.tables.csv_files import read_table


def export_features(cohort: Path, shards: list[Path], features: Path) -> None:
    """Write the feature vector of each of the study's own images to an npz file."""
    images = read_table(cohort).query("role != 'external'")
    matrix = join_features([JoinedFeatures([shards])], images["sha256"])
    np.savez(features, image_id=images["image_id"].to_numpy(str), features=matrix)
