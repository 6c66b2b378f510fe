"""Fit one classifier on one training set: choose its parameters, fit it and calibrate it."""

import json
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fundusflow.classifiers.base import FitResult, HeldOut, Params, TrainingSet
from fundusflow.classifiers.inner_folds import SUFFICIENT_ROW_COUNT, cross_validate
from fundusflow.classifiers.parameters import complete_class_weight
from fundusflow.classifiers.spec import get_classifier_spec
from fundusflow.common.arrays import Array
from fundusflow.fitting.calibration import fit_calibration
from fundusflow.fitting.head import Head
from fundusflow.fitting.settings import Classifier
from fundusflow.scoring.metrics import compute_auc
from fundusflow.scoring.targets import Target

_SUFFICIENT_ROW_COUNT_IF_SLOW = 50
"""Fifty held-out diseased images set a sensitivity of 90% to within about four points."""
_VOTE_SMOOTHING = 0.1
"""Without it, a unanimous vote would count as certainty, which calibration cannot correct."""


class FittedHead(NamedTuple):
    """A calibrated head, and how it was fitted."""

    head: Head
    details: dict[str, Any]
    """JSON values: all `hyperparameters` used, the values `chosen` under `tune`, and the
    `inner_scores` of each combination that was tried."""


def fit_head(
    classifier: Classifier, training_set: TrainingSet, seed: int, is_unseen: Array | None = None
) -> FittedHead:
    """Fit each combination under `tune`, and keep the one with the best held-out AUC.

    If the features come from a network that was trained on these rows, `is_unseen` marks the rows
    that it held out. Only those rows show how new images will score.
    """
    best_auc = -np.inf
    inner_scores = []
    for params in classifier.list_parameter_sets():
        head, hyperparameters = _fit_calibrated(classifier, params, training_set, seed, is_unseen)
        tuned_values = {name: params[name] for name in classifier.tune}
        inner_auc = _compute_held_out_auc(head, training_set.target)
        if classifier.tune:
            inner_scores.append({"params": tuned_values, "auc": inner_auc})
        if (inner_auc or 0) > best_auc:
            best_auc, best_head = inner_auc or 0, head
            details = {
                "chosen": tuned_values,
                "hyperparameters": _convert_to_json_value(hyperparameters),
            }
    return FittedHead(best_head, details | {"inner_scores": inner_scores})


def fit_uncalibrated(kind: str, params: Params, training_set: TrainingSet, seed: int) -> FitResult:
    """Fit a classifier of this kind once, with fixed parameters."""
    fit = get_classifier_spec(kind).fit
    if fit is None:
        raise ValueError(f"a classifier of kind {kind} cannot be fitted on stored features")
    return fit(training_set, complete_class_weight(params, len(training_set.target.classes)), seed)


def _fit_calibrated(
    classifier: Classifier,
    params: Params,
    training_set: TrainingSet,
    seed: int,
    is_unseen: Array | None,
) -> tuple[Head, Params]:
    """Return the calibrated head, and the hyperparameters that it used."""

    def fit_on(rows: TrainingSet) -> tuple[Head, FitResult]:
        result = fit_uncalibrated(classifier.module, params, rows, seed)
        state = result.state | {"smoothing": np.array(_VOTE_SMOOTHING)}
        return Head(result.kind or classifier.module, state), result

    def compute_logits(train_rows: Array, test_rows: Array) -> Array:
        inner_head, _ = fit_on(training_set.select_rows(train_rows))
        return inner_head.apply_classifier(training_set.features[test_rows]).logits

    if is_unseen is not None and classifier.spec.tunes_on_original_rows:
        # On the rows that it was trained on, the network would seem to need no other backbone.
        training_set = replace(training_set, is_original=training_set.is_original & is_unseen)
        is_unseen = None
    if is_unseen is None:
        head, result = fit_on(training_set)
        stops_early = classifier.spec.is_slow and not classifier.tune
        row_count = _SUFFICIENT_ROW_COUNT_IF_SLOW if stops_early else SUFFICIENT_ROW_COUNT
        held_out = result.held_out or cross_validate(training_set, seed, compute_logits, row_count)
    else:
        head, result = fit_on(training_set.select_rows(~is_unseen))
        unseen = training_set.select_rows(is_unseen)
        held_out = HeldOut(head.apply_classifier(unseen.features).logits, unseen.truth)
    calibration = fit_calibration(held_out, training_set.target)
    return Head(head.kind, head.state | calibration), result.hyperparameters


def _compute_held_out_auc(head: Head, target: Target) -> float | None:
    """Return the mean AUC over the cuts between adjacent classes, or None if none is defined."""
    scores, truth = head.held_out
    areas = np.concatenate(
        [compute_auc(truth >= cut, scores) for cut in range(1, len(target.classes))]
    )
    return None if np.isnan(areas).all() else float(np.nanmean(areas))


def _convert_to_json_value(hyperparameters: Params) -> Any:
    """Replace values that JSON cannot hold, such as a nested estimator, with their class names."""
    return json.loads(json.dumps(hyperparameters, default=_describe_object))


def _describe_object(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return getattr(value, "__name__", type(value).__name__)
