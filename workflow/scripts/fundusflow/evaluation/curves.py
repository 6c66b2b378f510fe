"""The points of the ROC, precision-recall, calibration and decision curves."""

import numpy as np
import pandas as pd

from fundusflow.common.arrays import Array
from fundusflow.evaluation.metric_tables import Predictions
from fundusflow.scoring.metrics import assign_calibration_bins, count_confusion

CURVE_COLUMNS = ["curve", "x", "y", "count"]
CONFUSION_COLUMNS = ["truth", "predicted", "count"]
_MAX_POINTS = 300
_THRESHOLD_PROBABILITIES = np.arange(1, 100) / 100


def tabulate_curves(predictions: Predictions, prevalence: float | None) -> pd.DataFrame:
    """Return the points of each curve that the predictions allow.

    The decision curves are at `prevalence`, or else at that of the predictions.
    """
    is_diseased, risk = predictions.is_diseased, predictions.risk
    if is_diseased.all() or not is_diseased.any() or np.isnan(predictions.score).any():
        return pd.DataFrame(columns=CURVE_COLUMNS)
    curves = _trace_ranking_curves(is_diseased, predictions.score)
    if not np.isnan(risk).any():
        curves["calibration"] = _trace_calibration_curve(is_diseased, risk)
        curves |= _trace_decision_curves(is_diseased, risk, prevalence or is_diseased.mean())
    tables = [points.assign(curve=name) for name, points in curves.items()]
    return pd.concat(tables).reindex(columns=CURVE_COLUMNS)


def tabulate_confusion(predictions: Predictions) -> pd.DataFrame:
    """Count the rows by true and most likely class. It is empty if the model names no class."""
    if np.isnan(predictions.predicted).any():
        return pd.DataFrame(columns=CONFUSION_COLUMNS)
    class_count = len(predictions.target.classes)
    counts = count_confusion(predictions.truth, predictions.predicted, class_count)[0].astype(int)
    truth, predicted = np.indices(counts.shape).reshape(2, -1)
    return pd.DataFrame({"truth": truth, "predicted": predicted, "count": counts.ravel()})


def _trace_ranking_curves(is_diseased: Array, scores: Array) -> dict[str, pd.DataFrame]:
    order = np.argsort(-scores, kind="stable")
    last_ties = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    kept = np.unique(np.linspace(0, len(last_ties) - 1, _MAX_POINTS).round().astype(int))
    referred_counts = last_ties[kept] + 1
    true_positives = np.cumsum(is_diseased[order])[referred_counts - 1]
    sensitivity = true_positives / is_diseased.sum()
    false_positive_rate = (referred_counts - true_positives) / (~is_diseased).sum()
    return {
        "roc": pd.DataFrame({"x": [0, *false_positive_rate], "y": [0, *sensitivity]}),
        "precision_recall": pd.DataFrame({"x": sensitivity, "y": true_positives / referred_counts}),
    }


def _trace_calibration_curve(is_diseased: Array, risk: Array) -> pd.DataFrame:
    """Keep every bin, so that the curve's mean gap, weighted by `count`, is the reported error."""
    bins = pd.DataFrame({"x": risk, "y": is_diseased}).groupby(assign_calibration_bins(risk))
    return bins.mean().assign(count=bins.size())


def _trace_decision_curves(
    is_diseased: Array, risk: Array, prevalence: float
) -> dict[str, pd.DataFrame]:
    """Return the net benefit of the model, and of referring everyone (Vickers and Elkin, 2006)."""
    harm_ratio = _THRESHOLD_PROBABILITIES / (1 - _THRESHOLD_PROBABILITIES)
    # At another prevalence, Bayes' rule multiplies the odds of every risk by one factor.
    observed_prevalence = is_diseased.mean()
    odds_factor = prevalence * (1 - observed_prevalence) / ((1 - prevalence) * observed_prevalence)
    cutoffs = (harm_ratio / (harm_ratio + odds_factor)).round(12)

    def compute_referred_share(risks: Array) -> Array:
        return np.asarray(1 - np.searchsorted(np.sort(risks), cutoffs) / len(risks))

    true_positives = prevalence * compute_referred_share(risk[is_diseased])
    false_positives = (1 - prevalence) * compute_referred_share(risk[~is_diseased])
    net_benefits = {
        "decision": true_positives - harm_ratio * false_positives,
        "decision_refer_all": prevalence - harm_ratio * (1 - prevalence),
    }
    return {
        name: pd.DataFrame({"x": _THRESHOLD_PROBABILITIES, "y": net_benefit})
        for name, net_benefit in net_benefits.items()
    }
