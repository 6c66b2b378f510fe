"""Every metric, for any number of weightings of the rows at once. NaN means undefined.

`weights` has one row for each weighting and one column for each scored row. Without it, a function
returns the plain value as an array of length 1. With one weighting for each bootstrap resample, the
same code computes the bootstrap.
"""

from collections.abc import Mapping

import numpy as np

from fundusflow.common.arrays import Array

HEADLINE = ("accuracy", "sensitivity", "specificity", "precision", "f1", "auc", "qwk")
CALIBRATION_BIN_COUNT = 10


def divide_or_nan(numerator: Array, denominator: Array) -> Array:
    """Divide, and return NaN where `denominator` is 0."""
    undefined = np.full(np.shape(numerator), np.nan)
    return np.asarray(np.divide(numerator, denominator, out=undefined, where=denominator != 0))


def compute_defined_mean(values: Array, axis: int, weights: Array | float = 1.0) -> Array:
    """Return the weighted mean along `axis` of the values that are not NaN."""
    is_defined = ~np.isnan(values)
    return divide_or_nan(
        np.nansum(values * weights, axis=axis), np.sum(is_defined * weights, axis=axis)
    )


def count_confusion(
    truth: Array, predicted: Array, class_count: int, weights: Array | None = None
) -> Array:
    """Count rows by weighting, true class and predicted class.

    All counts are 0 if any prediction is NaN, which leaves every metric of them undefined.
    """
    if np.isnan(predicted).any():
        return np.zeros((1 if weights is None else len(weights), class_count, class_count))
    cells = truth * class_count + predicted.astype(int)
    if weights is None:
        counts = np.bincount(cells, minlength=class_count**2).astype(float)
    else:
        counts = weights @ np.eye(class_count**2)[cells]
    return counts.reshape(-1, class_count, class_count)


def compute_quadratic_kappa(counts: Array) -> Array:
    """Return the quadratic weighted kappa of each confusion matrix in `counts`."""
    grades = np.arange(counts.shape[1])
    cost = (grades[:, None] - grades) ** 2
    chance_cost = np.einsum("bi,ij,bj->b", counts.sum(2), cost, counts.sum(1))
    return 1 - divide_or_nan((counts * cost).sum((1, 2)) * counts.sum((1, 2)), chance_cost)


def compute_auc(is_positive: Array, score: Array, weights: Array | None = None) -> Array:
    """Return the probability that a positive row outscores a negative one. A tie counts half."""
    weights = np.ones((1, len(score))) if weights is None else weights
    if np.isnan(score).any():
        return np.full(len(weights), np.nan)
    negatives = np.flatnonzero(~is_positive)[np.argsort(score[~is_positive])]
    weight_below = np.zeros((len(weights), len(negatives) + 1))
    np.cumsum(weights[:, negatives], axis=1, out=weight_below[:, 1:])
    first_tie = np.searchsorted(score[negatives], score[is_positive], "left")
    last_tie = np.searchsorted(score[negatives], score[is_positive], "right")
    positive_weights = weights[:, is_positive]
    beaten_twice = weight_below[:, first_tie] + weight_below[:, last_tie]
    wins = np.einsum("bi,bi->b", positive_weights, beaten_twice) / 2
    return divide_or_nan(wins, positive_weights.sum(axis=1) * weight_below[:, -1])


def compute_headline_metrics(
    truth: Array,
    predicted: Array,
    score: Array,
    probabilities: Array,
    weights: Array | None = None,
    screens: Mapping[str, int] | None = None,
) -> dict[str, Array]:
    """Return the metrics of the predicted class and the AUCs, with the `HEADLINE` ones first."""
    counts = count_confusion(truth, predicted, probabilities.shape[1], weights)
    metrics = compute_class_metrics(counts, screens or {})
    metrics |= compute_auc_metrics(truth, score, probabilities, weights, screens or {})
    return {name: metrics[name] for name in HEADLINE} | metrics


def compute_class_metrics(counts: Array, screens: Mapping[str, int]) -> dict[str, Array]:
    """Return the metrics of the confusion matrices in `counts`.

    With two classes, they are those of the diseased class. With more, they are macro averages,
    followed by the values for each of `screens`, the weighted averages and each class.
    """
    class_count = counts.shape[1]
    rates, true_counts = _compute_rates_by_class(counts), counts.sum(2)
    # Where the truth has one class, kappa is 0 after any error and undefined after none, as are
    # precision and F1 where nobody is diseased. Such a fold must count for all models or for none.
    has_several_classes = (true_counts > 0).sum(1) > 1
    metrics = {
        "accuracy": _compute_accuracy(counts),
        "qwk": np.where(has_several_classes, compute_quadratic_kappa(counts), np.nan),
    }
    if class_count == 2:
        metrics |= {name: values[:, 1] for name, values in rates.items()}
        for name in ("precision", "f1"):
            metrics[name] = np.where(true_counts[:, 1] > 0, metrics[name], np.nan)
        return metrics

    for screen, first_positive in screens.items():
        sides = np.eye(2)[(np.arange(class_count) >= first_positive).astype(int)]
        binary_counts = sides.T @ counts @ sides
        binary_rates = _compute_rates_by_class(binary_counts)
        metrics[f"{screen}_accuracy"] = _compute_accuracy(binary_counts)
        for name in ("sensitivity", "specificity"):
            metrics[f"{screen}_{name}"] = binary_rates[name][:, 1]
    # As in scikit-learn, averages run over the classes that are true or predicted somewhere, and
    # a class that is never predicted has a precision of 0.
    is_present = true_counts + counts.sum(1) > 0
    for name, values in rates.items():
        averaged = np.nan_to_num(values) if name == "precision" else values
        averaged = np.where(is_present, averaged, np.nan)
        metrics[name] = compute_defined_mean(averaged, axis=1)
        metrics[f"weighted_{name}"] = compute_defined_mean(averaged, axis=1, weights=true_counts)
        metrics |= {f"{name}_{label}": values[:, label] for label in range(class_count)}
    return metrics


def compute_auc_metrics(
    truth: Array,
    score: Array,
    probabilities: Array,
    weights: Array | None,
    screens: Mapping[str, int],
) -> dict[str, Array]:
    """Return the AUC. With more than two classes, add each class's and each of `screens`."""
    class_count = probabilities.shape[1]
    if class_count == 2:
        return {"auc": compute_auc(truth == 1, score, weights)}
    weights = np.ones((1, len(truth))) if weights is None else weights
    class_areas = {
        f"auc_{label}": compute_auc(truth == label, probabilities[:, label], weights)
        for label in range(class_count)
    }
    areas = np.column_stack(list(class_areas.values()))
    true_counts = weights @ np.eye(class_count)[truth]
    return {
        "auc": compute_defined_mean(areas, axis=1),
        **{
            f"{name}_auc": compute_auc(truth >= first, score, weights)
            for name, first in screens.items()
        },
        "weighted_auc": compute_defined_mean(areas, axis=1, weights=true_counts),
        **class_areas,
    }


def compute_referral_metrics(
    is_diseased: Array, refer: Array, weights: Array | None
) -> dict[str, Array]:
    """Return the sensitivity and specificity at a model's referral threshold."""
    rates = _compute_rates_by_class(count_confusion(is_diseased.astype(int), refer, 2, weights))
    return {f"referral_{name}": rates[name][:, 1] for name in ("sensitivity", "specificity")}


def compute_calibration_error(
    outcome: Array, probability: Array, weights: Array | None = None
) -> Array:
    """Return the mean gap between stated probability and observed frequency, over equal bins."""
    weights = np.ones((1, len(probability))) if weights is None else weights
    if np.isnan(probability).any():
        return np.full(len(weights), np.nan)
    in_bin = np.eye(CALIBRATION_BIN_COUNT)[assign_calibration_bins(probability)]
    gaps = np.abs(weights @ (in_bin * (outcome - probability)[:, None])).sum(axis=1)
    return divide_or_nan(gaps, weights.sum(axis=1))


def assign_calibration_bins(probability: Array) -> Array:
    """Return the index of each probability's bin, for the calibration error and its curve."""
    indices = (probability * CALIBRATION_BIN_COUNT).astype(int)
    return np.asarray(np.minimum(indices, CALIBRATION_BIN_COUNT - 1))


def _compute_accuracy(counts: Array) -> Array:
    return divide_or_nan(np.einsum("bii->b", counts), counts.sum((1, 2)))


def _compute_rates_by_class(counts: Array) -> dict[str, Array]:
    """Return each class's rates against all the others, as weightings by classes."""
    true_positives = np.einsum("bii->bi", counts)
    true_counts, predicted_counts = counts.sum(2), counts.sum(1)
    negative_counts = counts.sum((1, 2))[:, None] - true_counts
    true_negatives = negative_counts - predicted_counts + true_positives
    return {
        "sensitivity": divide_or_nan(true_positives, true_counts),
        "specificity": divide_or_nan(true_negatives, negative_counts),
        "precision": divide_or_nan(true_positives, predicted_counts),
        "f1": divide_or_nan(2 * true_positives, true_counts + predicted_counts),
    }
