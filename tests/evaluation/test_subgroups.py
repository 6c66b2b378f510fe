"""subgroups.csv: its levels, its rates and its test of difference."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from analysis_helpers import aggregate_directly, draw_cohort, write_cross_validation
from fundusflow.common.errors import UserError
from fundusflow.evaluation.study_tables import TABLES
from fundusflow.evaluation.subgroups import compute_homogeneity_p
from fundusflow.scoring.intervals import estimate_proportion


@pytest.fixture
def cohort():
    images = draw_cohort(np.random.default_rng(0), 300)
    return images.assign(
        Age=(5 + images["number"] % 100).astype(str).mask(images["number"] < 3, ""),
        camera="camera " + (8 + images["number"] % 3).astype(str),
    )


def test_levels_are_sorted_naturally_with_counts_rates_and_pearson_test(tmp_path, cohort):
    settings = {"subgroups": ["camera", {"age": [60, 9]}], "analysis_unit": "patient"}
    analysis, predictions = write_cross_validation(tmp_path, cohort, noise=2, **settings)
    table = TABLES["subgroups.csv"](analysis).set_index("value")
    assert list(table.index) == [
        *("camera 8", "camera 9", "camera 10"),
        *("under 9", "9 to under 60", "60 or more", "(not recorded)"),
    ]
    assert list(table["n"]) == [100, 100, 100, 9, 153, 135, 3]
    counts = []
    for camera, images in cohort.groupby("camera"):
        rows = aggregate_directly(predictions, images, "patient")
        is_found = rows["refer"][rows["truth"] == 1]
        exact = stats.binomtest(is_found.sum(), len(is_found)).proportion_ci()
        row = table.loc[camera]
        assert (row["positive_count"], row["sensitivity"]) == (len(is_found), is_found.mean())
        assert (row["sensitivity_low"], row["sensitivity_high"]) == pytest.approx(exact)
        assert row["auc"] == pytest.approx(roc_auc_score(rows["truth"], rows["score"]))
        counts.append(rows["refer"][rows["truth"] == 0].value_counts().sort_index())
    expected_p = stats.chi2_contingency(pd.DataFrame(counts)).pvalue
    assert table["specificity_p"]["camera 8"] == pytest.approx(expected_p)


def test_small_counts_get_fishers_exact_test():
    rates = [estimate_proportion(np.arange(n) < k, np.arange(n)) for k, n in ((0, 4), (45, 50))]
    expected = stats.fisher_exact([[0, 45], [4, 5]]).pvalue
    assert compute_homogeneity_p(rates) == pytest.approx(expected)


def test_false_positive_rate_is_bounded_for_equal_subgroups_with_correlated_images():
    generator = np.random.default_rng(0)
    p_values = []
    groups = np.arange(60).repeat(4)
    for _ in range(200):
        outcomes = (
            generator.normal(size=(3, 60))[:, groups] + generator.normal(size=(3, 240)) / 2 < 0.5
        )
        p_values.append(
            compute_homogeneity_p([estimate_proportion(row, groups) for row in outcomes])
        )
    assert np.mean(np.array(p_values) < 0.05) <= 0.07


def test_without_the_setting_each_descriptive_column_is_shown(tmp_path, cohort):
    analysis, _ = write_cross_validation(tmp_path, cohort)
    levels = TABLES["subgroups.csv"](analysis).groupby("column")["value"].agg(list)
    assert set(levels.index) == {"eye", "Age", "camera"}
    assert [level.split()[-1] for level in levels["Age"]][-1] == "more"


@pytest.mark.parametrize(
    ("subgroup", "message"),
    [("sex", "subgroups: there is no column 'sex'"), ({"camera": [1]}, "i00000 has 'camera 8'")],
)
def test_invalid_subgroup_column_is_rejected(tmp_path, cohort, subgroup, message):
    analysis, _ = write_cross_validation(tmp_path, cohort, subgroups=[subgroup])
    with pytest.raises(UserError, match=message):
        TABLES["subgroups.csv"](analysis)
