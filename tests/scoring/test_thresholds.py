"""Referral thresholds meet their aim on new data."""

import numpy as np
import pytest
from scipy import stats

from fundusflow.scoring.targets import TARGETS
from fundusflow.scoring.thresholds import ThresholdAim, choose_threshold

TARGET = TARGETS["referable"]


def simulate_thresholds(aim):
    """Healthy scores are standard normal, and diseased ones are 2 higher."""
    generator = np.random.default_rng(0)
    truth = np.arange(200) % 2
    samples = generator.normal(size=(300, 200)) + 2 * truth
    return np.array([choose_threshold(scores, truth, TARGET, aim) for scores in samples])


def test_specificity_target_is_met_on_average():
    thresholds = simulate_thresholds(ThresholdAim(specificity=0.95))
    assert 0.95 <= stats.norm.cdf(thresholds).mean() <= 0.96


def test_sensitivity_target_is_met_on_average():
    thresholds = simulate_thresholds(ThresholdAim(sensitivity=0.9))
    assert stats.norm.sf(thresholds - 2).mean() == pytest.approx(0.9, abs=0.01)


def test_two_distinct_scores_give_referrals_under_a_specificity_target():
    truth = np.array([0, 0, 0, 0, 1, 1])
    scores = np.array([0.6, 0.6, 0.6, 0.9, 0.9, 0.9])
    assert choose_threshold(scores, truth, TARGET, ThresholdAim(specificity=0.95)) == 0.75
