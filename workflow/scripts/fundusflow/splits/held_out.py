"""The held-out test set: patients who take no part in a study until `test_model` is set."""

import pandas as pd

from fundusflow.splits.stable_folds import hash_to_unit_interval

HELD_OUT_DATASET = "held_out_test"
"""The value of `dataset` for these patients in result tables."""
HELD_OUT_ROLE = "held_out"
HELD_OUT_LOCATION = "the held-out test set"
HELD_OUT_REASON = f"in {HELD_OUT_LOCATION}"
"""The `reason` that left_out.csv gives for each held-out image, whatever its label."""
_SALT = "held-out-test-set"
"""Changing this would move patients into and out of every user's held-out test set."""


def select_held_out_images(images: pd.DataFrame, test_fraction: float) -> "pd.Series[bool]":
    """Return the mask of the images in the held-out test set.

    Membership depends only on the patient id or, without one, on the file's checksum. It is not
    stratified and ignores `split.seed`, so no label, other patient or new seed can change it.
    """
    # Without the site prefix, so that renaming a dataset keeps the same patients.
    patient_ids = images["patient"].str.replace(r"^[^/]*/", "", regex=True)
    keys = patient_ids.where(patient_ids != "", images["sha256"])
    return pd.Series(hash_to_unit_interval(keys, _SALT) < test_fraction, images.index)


def get_held_out_ids(left_out: pd.DataFrame, dataset: str) -> "pd.Series[str]":
    """Return the ids, as in a study's `left_out` table, of one dataset's held-out images."""
    is_held_out = (left_out["reason"] == HELD_OUT_REASON) & (left_out["dataset"] == dataset)
    return left_out.loc[is_held_out, "image_id"]
