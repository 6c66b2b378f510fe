"""Choose a referral threshold from the scores of held-out training images."""

import math

import numpy as np

from fundusflow.common.arrays import Array
from fundusflow.common.settings import Settings
from fundusflow.scoring.targets import Target

_ROUNDING_TOLERANCE = 1e-9


class ThresholdAim(Settings):
    """The operating point that a referral threshold is chosen for."""

    sensitivity: float = 0.9
    enough_specificity: float | None = None
    """Specificity beyond this is given up for more sensitivity."""
    specificity: float | None = None
    """If set, the threshold aims for this, and the other two fields have no effect."""

    def describe(self) -> str:
        """Return the aim as a phrase that follows "aims for"."""
        if self.specificity:
            return f"{100 * self.specificity:g}% specificity"
        phrase = f"{100 * self.sensitivity:g}% sensitivity"
        if self.enough_specificity:
            phrase += f", or more while specificity is over {100 * self.enough_specificity:g}%"
        return phrase


def choose_threshold(scores: Array, truth: Array, target: Target, aim: ThresholdAim) -> float:
    """Return the score from which to refer, so that new images are expected to meet `aim`.

    If the rows lack either diseased or healthy images, or all have one score, the threshold lies
    between the last healthy class and the first referred one.
    """
    untuned_threshold = target.first_referred - 0.5
    scores = scores.round(9)
    is_diseased = truth >= target.first_referred
    diseased_scores, healthy_scores = np.sort(scores[is_diseased]), np.sort(scores[~is_diseased])
    levels = np.unique(scores)
    if not len(diseased_scores) or not len(healthy_scores) or len(levels) < 2:
        return untuned_threshold
    if aim.specificity:
        index = _find_level_for_specificity(levels, healthy_scores, aim.specificity)
    else:
        index = _find_level_for_sensitivity(levels, diseased_scores, healthy_scores, aim)
    if index == len(levels):
        return untuned_threshold
    # Midway between two levels, so that rounding moves no common score across the threshold.
    return float((levels[index - 1] + levels[index]) / 2)


def _find_level_for_specificity(levels: Array, healthy_scores: Array, specificity: float) -> int:
    """Return the index of the lowest level to refer."""
    # A new healthy image scores at most the k-th lowest of n with probability k / (n + 1).
    rank = math.ceil(specificity * (len(healthy_scores) + 1) - _ROUNDING_TOLERANCE)
    highest_cleared = healthy_scores[min(rank, len(healthy_scores)) - 1]
    # With few distinct scores, as from a tree, that may be the highest level. Refer that level.
    return min(int(np.searchsorted(levels, highest_cleared, "right")), len(levels) - 1)


def _find_level_for_sensitivity(
    levels: Array, diseased_scores: Array, healthy_scores: Array, aim: ThresholdAim
) -> int:
    """Return the index of the lowest level to refer."""
    miss_rate = 1 - aim.sensitivity
    # A new diseased image scores below the k-th lowest of n with probability k / (n + 1).
    rank = max(1, int(miss_rate * (len(diseased_scores) + 1) + _ROUNDING_TOLERANCE))
    index = int(np.searchsorted(levels, diseased_scores[rank - 1]))
    if aim.enough_specificity:
        highest_cleared = np.quantile(healthy_scores, aim.enough_specificity, method="higher")
        index = min(index, int(np.searchsorted(levels, highest_cleared, "right")))
    # With few distinct scores that level may be the lowest, which would refer everyone. So clear
    # at least half as many healthy images as random guessing would at this sensitivity.
    always_cleared = healthy_scores[int(miss_rate / 2 * len(healthy_scores))]
    return max(index, int(np.searchsorted(levels, always_cleared, "right")))
