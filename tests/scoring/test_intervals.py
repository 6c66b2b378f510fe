"""Confidence intervals, against SciPy, scikit-learn and simulations with a known truth."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from fundusflow.scoring.intervals import (
    estimate_auc,
    estimate_kappa,
    estimate_proportion,
    estimate_share,
)


@pytest.mark.parametrize(("successes", "size"), [(0, 2), (2, 2), (1, 7), (45, 50), (300, 300)])
def test_independent_rows_get_the_clopper_pearson_interval(successes, size):
    estimate = estimate_proportion(np.arange(size) < successes, np.arange(size))
    expected = stats.binomtest(successes, size).proportion_ci(method="exact")
    assert (estimate.low, estimate.high) == pytest.approx(expected)


@pytest.mark.parametrize("successes", [0, 3, 10])
def test_copies_of_a_patients_row_do_not_narrow_the_interval(successes):
    estimate = estimate_proportion((np.arange(10) < successes).repeat(4), np.arange(10).repeat(4))
    expected = stats.binomtest(successes, 10).proportion_ci(method="exact")
    assert (estimate.low, estimate.high) == pytest.approx(expected)


def test_auc_matches_scikit_learn_and_its_interval_matches_a_bootstrap_by_group():
    generator = np.random.default_rng(0)
    is_positive = (np.arange(600) % 2 == 0).repeat(2)
    scores = (
        is_positive + generator.normal(size=600).repeat(2) + generator.normal(size=1200)
    ).round(1)
    estimate = estimate_auc(is_positive, scores, np.arange(600).repeat(2))
    assert estimate.value == pytest.approx(roc_auc_score(is_positive, scores))
    areas = []
    for _ in range(400):
        rows = (2 * generator.integers(600, size=600)[:, None] + [0, 1]).ravel()
        positives, negatives = scores[rows][is_positive[rows]], scores[rows][~is_positive[rows]]
        wins = stats.mannwhitneyu(positives, negatives).statistic
        areas.append(wins / len(positives) / len(negatives))
    expected = np.percentile(areas, [2.5, 97.5])
    assert (estimate.low, estimate.high) == pytest.approx(expected, abs=0.007)


def test_perfect_result_on_two_patients_has_a_wide_interval():
    is_positive = np.arange(40) < 2
    assert estimate_auc(is_positive, 1.0 * is_positive, np.arange(40)).low < 0.2
    kappa = estimate_kappa(1.0, variance=0.0, group_count=2)
    assert -1 <= kappa.low < 0
    assert kappa.high == 1


@pytest.mark.parametrize("patient_count", [8, 60])
@pytest.mark.parametrize("correlation", [0.3, 0.9])
@pytest.mark.parametrize("true_value", [0.7, 0.95])
def test_interval_coverage_is_at_least_92_percent(patient_count, correlation, true_value):
    """Each patient has one to six images, whose scores share `correlation` of their variance."""
    generator = np.random.default_rng(patient_count)
    is_covered = []
    for _ in range(300):
        groups = np.arange(3 * patient_count).repeat(generator.integers(1, 7, 3 * patient_count))
        is_positive = groups < patient_count
        noise = np.sqrt(correlation) * generator.normal(size=3 * patient_count)[groups]
        noise += np.sqrt(1 - correlation) * generator.normal(size=len(groups))
        shift = stats.norm.ppf(true_value)
        sensitivity = estimate_proportion(noise[is_positive] < shift, groups[is_positive])
        false_positive_rate = estimate_proportion(noise[~is_positive] > 1, groups[~is_positive])
        area = estimate_auc(is_positive, noise + np.sqrt(2) * shift * is_positive, groups)
        ppv = estimate_share(sensitivity.rescale(0.1), false_positive_rate.rescale(0.9))
        true_ppv = 0.1 * true_value / (0.1 * true_value + 0.9 * 0.158655)
        pairs = [(sensitivity, true_value), (area, true_value), (ppv, true_ppv)]
        is_covered.append([estimate.low <= truth <= estimate.high for estimate, truth in pairs])
    assert np.mean(is_covered, axis=0).min() >= 0.92
