"""screening.csv and curves.csv, against scikit-learn, SciPy and direct computation."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit
from sklearn import metrics as oracle
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression

from analysis_helpers import aggregate_directly, draw_cohort, write_cross_validation
from fundusflow.evaluation.screening import estimate_calibration_slope
from fundusflow.evaluation.study_tables import TABLES


@pytest.fixture
def cohort():
    return draw_cohort(np.random.default_rng(0), 150)


def get_interval(row, name):
    return row[f"{name}_low"], row[f"{name}_high"]


def test_2x2_table_and_its_rates_match_scikit_learn_at_each_unit(tmp_path, cohort):
    analysis, predictions = write_cross_validation(tmp_path, cohort)
    screening = TABLES["screening.csv"](analysis).set_index("analysis_unit")
    assert list(screening.index) == ["image", "eye", "patient"]
    for unit, row in screening.iterrows():
        rows = aggregate_directly(predictions, cohort, unit)
        truth, refer = rows["truth"] == 1, rows["refer"]
        expected_cells = oracle.confusion_matrix(truth, refer).ravel()
        assert list(row[["tn", "fp", "fn", "tp"]]) == list(expected_cells)
        assert row["ppv"] == pytest.approx(oracle.precision_score(truth, refer))
        assert row["npv"] == pytest.approx(oracle.precision_score(~truth, ~refer))
        assert row["referrals_per_1000"] == pytest.approx(1000 * refer.mean())
        assert row["brier_score"] == pytest.approx(oracle.brier_score_loss(truth, rows["score"]))
        regression = LogisticRegression(C=np.inf, tol=1e-8).fit(logit(rows[["score"]]), truth)
        assert row["calibration_slope"] == pytest.approx(regression.coef_[0, 0], rel=1e-4)
    patients = screening.loc["patient"]
    exact = stats.binomtest(patients["tp"], patients["tp"] + patients["fn"]).proportion_ci()
    assert get_interval(patients, "sensitivity") == pytest.approx(exact)


def test_predictive_values_at_a_stated_prevalence_match_reweighted_rows(tmp_path, cohort):
    analysis, predictions = write_cross_validation(tmp_path, cohort, prevalence=0.05)
    row = TABLES["screening.csv"](analysis).iloc[0]
    truth, refer = predictions["truth"] == 1, predictions["refer"] == 1
    weights = np.where(truth, 0.05 / truth.sum(), 0.95 / (~truth).sum())
    expected = {
        "ppv": oracle.precision_score(truth, refer, sample_weight=weights),
        "npv": oracle.precision_score(~truth, ~refer, sample_weight=weights),
        "referrals_per_1000": 1000 * weights[refer].sum(),
    }
    for name, value in expected.items():
        low, high = get_interval(row, name)
        assert row[name] == pytest.approx(value)
        assert low < value < high


def test_ungradable_photographs_count_as_referrals(tmp_path, cohort):
    cohort.loc[::5, "quality_fault"] = "blurred"
    analysis, predictions = write_cross_validation(tmp_path, cohort)
    row = TABLES["screening.csv"](analysis).iloc[0]
    rows = predictions.merge(cohort[["image_id", "quality_fault"]])
    refer = (rows["refer"] == 1) | (rows["quality_fault"] != "")
    cells = [row[f"with_ungradable_{name}"] for name in ("tn", "fp", "fn", "tp")]
    assert cells == list(oracle.confusion_matrix(rows["truth"] == 1, refer).ravel())
    assert row["ungradable_count"] == len(cohort[::5])
    assert row["with_ungradable_specificity"] < row["specificity"]


def test_calibration_slope_interval_coverage_is_at_least_92_percent():
    """The true slope is 0.5, and a patient's two rows are copies."""
    generator = np.random.default_rng(0)
    is_covered = []
    for _ in range(300):
        log_odds = 2 * generator.normal(size=100)
        outcome = generator.random(100) < expit(log_odds / 2)
        columns = (values.repeat(2) for values in (outcome, expit(log_odds), np.arange(100)))
        slope = estimate_calibration_slope(*columns)
        is_covered.append(slope.low <= 0.5 <= slope.high)
    assert np.mean(is_covered) >= 0.92


def test_separated_classes_have_no_calibration_slope():
    risk = np.linspace(0.1, 0.9, 40)
    assert np.isnan(estimate_calibration_slope(risk > 0.5, risk, np.arange(40)).value)


def test_curves_match_scikit_learn_and_determine_the_calibration_error(tmp_path, cohort):
    analysis, predictions = write_cross_validation(tmp_path, cohort, analysis_unit="patient")
    curves = TABLES["curves.csv"](analysis).set_index("curve")
    rows = aggregate_directly(predictions, cohort, "patient")
    x, y, _ = oracle.roc_curve(rows["truth"], rows["score"], drop_intermediate=False)
    np.testing.assert_allclose(curves.loc["roc", ["x", "y"]].T, [x, y])
    y, x, _ = oracle.precision_recall_curve(rows["truth"], rows["score"])
    np.testing.assert_allclose(curves.loc["precision_recall", ["x", "y"]].T, [x[-2::-1], y[-2::-1]])
    y, x = calibration_curve(rows["truth"], rows["score"], n_bins=10)
    calibration = curves.loc["calibration"]
    np.testing.assert_allclose(calibration[["x", "y"]].T, [x, y])
    drawn_error = np.average(np.abs(x - y), weights=calibration["count"])
    assert analysis.leaderboard["calibration_error"][0] == pytest.approx(drawn_error)


@pytest.mark.parametrize("prevalence", [None, 0.05])
def test_decision_curve_is_the_net_benefit(tmp_path, cohort, prevalence):
    analysis, predictions = write_cross_validation(tmp_path, cohort, prevalence=prevalence)
    curves = TABLES["curves.csv"](analysis).set_index(["curve", "x"])["y"]
    truth, risk = predictions["truth"] == 1, predictions["p1"]
    share = prevalence or truth.mean()
    weights = np.where(truth, share / truth.sum(), (1 - share) / (~truth).sum())
    risk = expit(logit(risk) + logit(share) - logit(truth.mean()))
    for threshold in (0.05, 0.2, 0.5):
        gains = weights * np.where(truth, 1, -threshold / (1 - threshold))
        assert curves["decision", threshold] == pytest.approx(gains[risk >= threshold].sum())
        assert curves["decision_refer_all", threshold] == pytest.approx(gains.sum())
