"""Fit the head, and test that procedure on each camera after fitting it on the others."""

import numpy as np
import pandas as pd

from fundusflow.classifiers.base import State
from fundusflow.classifiers.kinds._builtin import build_training_set
from fundusflow.fitting.fit import fit_head
from fundusflow.fitting.head import Head
from fundusflow.fitting.settings import Classifier
from fundusflow.scoring.metrics import compute_auc, compute_quadratic_kappa, count_confusion
from fundusflow.scoring.targets import TARGETS
from fundusflow.scoring.thresholds import ThresholdAim

TARGET = TARGETS["grade"]
THRESHOLD_AIM = ThresholdAim()
MAX_SEVERE_CLEARED_SHARE = 0.02
_FIRST_SEVERE_GRADE = 3


def fit_builtin_head(rows: State) -> Head:
    """Fit a head whose calibration and threshold come from cameras that are left out in turn."""
    fitted = fit_head(Classifier(name="ordinal"), build_training_set(rows, TARGET), seed=0)
    return fitted.head.with_threshold(TARGET, THRESHOLD_AIM)


def measure_left_out_cameras(rows: State) -> pd.DataFrame:
    """Return a row of metrics for each camera, from a head that never saw it or its labels."""
    metrics = {}
    for camera in np.unique(rows["cameras"]):
        is_left_out = rows["cameras"] == camera
        head = fit_builtin_head({name: values[~is_left_out] for name, values in rows.items()})
        columns = head.predict_batch(rows["features"][is_left_out].astype(np.float32))
        grades = rows["grades"][is_left_out].astype(int)
        is_referable, is_severe = grades >= TARGET.first_referred, grades >= _FIRST_SEVERE_GRADE
        is_referred = columns["refer"] == 1
        confusion = count_confusion(grades, columns["predicted"], len(TARGET.classes))
        metrics[camera] = {
            "image_count": len(grades),
            "auc": compute_auc(is_referable, columns["score"]).item(),
            "qwk": compute_quadratic_kappa(confusion).item(),
            "sensitivity": is_referred[is_referable].mean(),
            "specificity": 1 - is_referred[~is_referable].mean(),
            "severe_count": is_severe.sum(),
            "severe_cleared_count": (is_severe & ~is_referred).sum(),
        }
    return pd.DataFrame.from_dict(metrics, orient="index")


def allows_clearing_unfamiliar(metrics: pd.DataFrame) -> bool:
    """Return whether few enough severe eyes fell below the threshold on every left-out camera."""
    shares = metrics["severe_cleared_count"] / metrics["severe_count"]
    return bool((shares <= MAX_SEVERE_CLEARED_SHARE).all())
