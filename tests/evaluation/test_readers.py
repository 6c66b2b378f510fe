"""readers.csv, against scikit-learn and SciPy."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score, recall_score

from analysis_helpers import aggregate_directly, draw_cohort, write_cross_validation
from fundusflow.common.errors import UserError
from fundusflow.evaluation.study_tables import TABLES
from fundusflow.scoring.targets import GRADES


@pytest.fixture
def cohort():
    generator = np.random.default_rng(0)
    images = draw_cohort(generator, 200, target="grade")
    errors = generator.choice([-2, -1, 0, 0, 0, 0, 1], len(images))
    return images.assign(reader=(images["grade"] + errors).clip(0, 4))


def test_reader_is_compared_on_the_images_that_they_graded_and_is_not_ranked(tmp_path, cohort):
    words = cohort["reader"].map(dict(enumerate(GRADES))).mask(cohort["number"] < 20, "")
    images = cohort.assign(**{"Grader A": words})
    analysis, predictions = write_cross_validation(
        tmp_path, images, target="grade", readers=["grader a"]
    )
    row = TABLES["readers.csv"](analysis).iloc[0]
    rows = predictions.merge(cohort[cohort["number"] >= 20][["image_id", "reader"]])
    kappas = {
        "kappa": ("truth", "reader"),
        "model_kappa": ("truth", "predicted"),
        "agreement_kappa": ("reader", "predicted"),
    }
    for name, (first, second) in kappas.items():
        expected = cohen_kappa_score(rows[first], rows[second], weights="quadratic")
        assert row[name] == pytest.approx(expected)
        assert row[f"{name}_low"] < expected < row[f"{name}_high"]
    assert row["n"] == len(rows)
    assert row["specificity"] == pytest.approx(recall_score(rows["truth"] < 2, rows["reader"] < 2))
    assert row["kappa_difference"] == pytest.approx(row["model_kappa"] - row["kappa"])
    assert list(analysis.leaderboard["model"]) == ["m"]


def test_paired_difference_per_patient_matches_a_t_test(tmp_path, cohort):
    cohort["truth"] = (cohort["grade"] >= 2).astype(int)
    analysis, predictions = write_cross_validation(
        tmp_path, cohort, noise=1.5, readers=["reader"], analysis_unit="patient"
    )
    row = TABLES["readers.csv"](analysis).iloc[0]
    rows = aggregate_directly(predictions, cohort, "patient").droplevel("fold").query("truth == 0")
    reader_refers = (cohort.groupby("patient")["reader"].max() >= 2)[rows.index]
    test = stats.ttest_rel(1.0 * ~rows["refer"], 1.0 * ~reader_refers)
    low, high = test.confidence_interval()
    assert row["specificity_difference"] == pytest.approx((low + high) / 2)
    # Cross-validation in three folds multiplies the variance by 2.5.
    width = row["specificity_difference_high"] - row["specificity_difference_low"]
    assert width == pytest.approx(np.sqrt(2.5) * (high - low), rel=0.1)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["0", "1"], "holds only 0 and 1"),
        (["1", "4"], "could start from 0 or from 1"),
        (["0", "maybe"], "readers: 'reader' has 'maybe' for the image i00001"),
    ],
)
def test_ambiguous_reader_grades_are_rejected(tmp_path, cohort, values, message):
    images = cohort.assign(reader=np.resize(values, len(cohort)), truth=1 * (cohort["grade"] >= 2))
    analysis, _ = write_cross_validation(tmp_path, images, readers=["reader"])
    with pytest.raises(UserError, match=message):
        TABLES["readers.csv"](analysis)
