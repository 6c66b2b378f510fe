"""List the misclassified test images, with the likeliest label errors first."""

import numpy as np
import pandas as pd

from fundusflow.common.arrays import Array
from fundusflow.scoring.baselines import BASELINES

MAX_LABEL_PROBABILITY = 0.1
"""A model disagrees confidently if it gives the label at most this probability."""
COLUMNS = [
    "image_id",
    "truth",
    "predicted",
    "score",
    "model",
    "misclassification_count",
    "model_count",
    "all_confident",
    "model_disagreement",
    "patient_disagreement",
]


def list_misclassifications(
    predictions: pd.DataFrame, cohort: pd.DataFrame, ranked_models: list[str], class_count: int
) -> pd.DataFrame:
    """Return a row for each image that at least one model misclassifies.

    `predicted` and `score` are those of `model`, the first of `ranked_models` to misclassify the
    image. Rows on which all models disagree confidently with the label come first. Within that
    order, rows are sorted by the sum of `model_disagreement` and `patient_disagreement`.
    """
    is_usable = ~predictions["model"].isin(BASELINES) & predictions["predicted"].notna()
    rows = predictions[is_usable].astype({"predicted": int})
    truth = rows["truth"].to_numpy()
    probabilities = _get_probabilities(rows, class_count)
    rows = rows.assign(
        is_wrong=rows["predicted"] != rows["truth"],
        is_confident=probabilities[np.arange(len(rows)), truth] <= MAX_LABEL_PROBABILITY,
        distance=_compute_expected_distance(probabilities, truth),
    )
    rows_by_image = rows.groupby("image_id")
    # With repeated folds, a model misclassifies an image if it does so in at least half of them.
    is_misclassified = rows.groupby(["image_id", "model"])["is_wrong"].transform("mean") >= 0.5
    wrong_rows = rows[is_misclassified & rows["is_wrong"]]
    model_ranks = {model: rank for rank, model in enumerate(ranked_models)}
    table = (
        wrong_rows.sort_values("model", key=lambda models: models.map(model_ranks), kind="stable")
        .drop_duplicates("image_id")
        .set_index("image_id")
    )
    summaries = pd.DataFrame(
        {
            "misclassification_count": wrong_rows.groupby("image_id")["model"].nunique(),
            "model_count": rows_by_image["model"].nunique(),
            "all_confident": (rows["is_confident"] & rows["is_wrong"])
            .groupby(rows["image_id"])
            .all()
            .astype(int),
            "model_disagreement": rows_by_image["distance"].mean(),
            "patient_disagreement": _compute_patient_disagreement(cohort, class_count),
        }
    )
    table = table.join(summaries).reset_index()
    table = table.astype({"misclassification_count": int, "model_count": int, "all_confident": int})
    # Without other photographs of the patient, the models' evidence counts twice.
    patient_evidence = table["patient_disagreement"].fillna(table["model_disagreement"])
    table["priority"] = table["model_disagreement"] + patient_evidence
    table = table.sort_values(
        ["all_confident", "priority", "image_id"], ascending=[False, False, True]
    )
    return table[COLUMNS].reset_index(drop=True)


def _get_probabilities(rows: pd.DataFrame, class_count: int) -> Array:
    """Return class probabilities. An imported model without them is certain of `predicted`."""
    probabilities = rows[[f"p{index}" for index in range(class_count)]].to_numpy(float)
    one_hot = np.eye(class_count)[rows["predicted"].to_numpy()]
    return np.where(np.isnan(probabilities), one_hot, probabilities)


def _compute_expected_distance(class_shares: Array, truth: Array) -> Array:
    """Return each row's mean distance from `truth` in classes, scaled to [0, 1]."""
    class_count = class_shares.shape[1]
    distances = np.abs(np.arange(class_count) - truth[:, None]) / (class_count - 1)
    return np.asarray((class_shares * distances).sum(axis=1))


def _compute_patient_disagreement(cohort: pd.DataFrame, class_count: int) -> "pd.Series[float]":
    """Return, by `image_id`, how far each label is from the patient's other labels.

    It is the mean of two distances: to the other images of the group, and to those of the same
    eye. It is NaN for an image that is alone in its group.
    """
    images = cohort[cohort["role"] != "external"].set_index("image_id")
    truth = images["truth"].to_numpy()
    own_class = pd.DataFrame(np.eye(class_count)[truth], images.index)
    # An image of an unknown eye shares its key with no other.
    known_eyes = images["eye"].where(images["eye"] != "", "image " + images.index.to_series())
    distances = pd.DataFrame(index=images.index)
    for name, keys in (("group", [images["group"]]), ("eye", [images["group"], known_eyes])):
        other_counts = own_class.groupby(keys).transform("sum") - own_class
        other_shares = other_counts.div(other_counts.sum(axis=1), axis=0)
        distances[name] = _compute_expected_distance(other_shares.to_numpy(), truth)
    return distances.mean(axis=1)
