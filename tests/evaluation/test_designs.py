"""Clusters and paired comparisons under each way of splitting."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from benchmarks import error_rates, simulation
from scipy import stats

from fundusflow.evaluation.differences import PairedTests, adjust_by_holm, compare_with_reference
from fundusflow.evaluation.leaderboard import StudyRanking
from fundusflow.evaluation.ranking import get_winner, rank_fold_means
from fundusflow.evaluation.settings import Ranking
from fundusflow.evaluation.shape import FIXED_MODELS, SplitShape

FIVE_FOLDS = SplitShape.from_cross_validation(5)


def simulate_set(design, signals, resample_count=300):
    study = simulation.simulate(
        np.random.default_rng(0), design, simulation.make_independent_model, signals
    )
    return simulation.build_evaluation_set(*study, resample_count)


@pytest.mark.parametrize(
    ("design", "shape"),
    [
        ("5 folds", FIVE_FOLDS),
        ("5 folds, 3 repeats", SplitShape.from_cross_validation(15, 3)),
        ("4 unequal sites", SplitShape(1 / 3, 4, 1)),
        ("One test set, 5 runs", SplitShape(1 / 2, 5, 5)),
        ("One split", SplitShape(1 / 2, 1, 1)),
    ],
)
@pytest.mark.parametrize("metric", ["accuracy", "referral_sensitivity"])
def test_bad_model_is_separated_from_good_ones_in_each_design(design, shape, metric):
    evaluation_set = simulate_set(design, [0, 4, 4])
    assert evaluation_set.shape == shape
    leaderboard = StudyRanking(evaluation_set, Ranking(metric=metric)).rank().set_index("model")
    assert dict(leaderboard["cluster"]) == {"m0": 2, "m1": 1, "m2": 1}
    table = compare_with_reference(evaluation_set, "m1", metric).set_index(["model", "metric"])
    significant = set(table.index[table["p_adjusted"] <= 0.05])
    assert {("m0", metric), ("m0", "auc")} <= significant
    assert {model for model, _ in significant} == {"m0"}
    assert list(table["p"] <= 0.05) == list((table["low"] > 0) | (table["high"] < 0))
    pooled = leaderboard["auc"]
    assert table["difference"]["m0", "auc"] == pytest.approx(pooled["m0"] - pooled["m1"])


@pytest.mark.parametrize("design", ["5 folds, 3 repeats", "One test set, 5 runs"])
def test_false_positive_rate_is_bounded_for_equal_models(design):
    """The hardest case of `benchmarks.error_rates`, in so few runs that chance needs room."""
    run_count = 30
    rates = error_rates.measure_error_rates(design, "Ridge, random labels", run_count, 100)
    assert max(rates) * run_count <= stats.binom.ppf(0.95, run_count, 0.06)


@pytest.mark.parametrize(
    ("metric", "classes"),
    [("accuracy", [0, 1]), ("referral_sensitivity", [1]), ("referral_specificity", [0])],
)
def test_paired_interval_on_one_split_matches_a_t_test_by_patient(metric, classes):
    evaluation_set = replace(simulate_set("One split", [1.7, 2.2], 2000), shape=FIXED_MODELS)
    rows = evaluation_set.rows[evaluation_set.rows["truth"].isin(classes)]
    by_patient = (rows["predicted"] == rows["truth"]).groupby([rows["model"], rows["group"]]).mean()
    expected = stats.ttest_rel(by_patient["m1"], by_patient["m0"]).confidence_interval()
    paired = PairedTests(evaluation_set, metric).compare("m1", "m0")
    assert (paired.low, paired.high) == pytest.approx(expected, abs=0.007)


def test_difference_on_a_tiny_holdout_stays_within_range_and_is_not_tested():
    evaluation_set = simulate_set("One split", [-9, 9])
    tiny_set = replace(evaluation_set, image_rows=evaluation_set.rows.query("group < 4"))
    for row in compare_with_reference(tiny_set, "m0", "accuracy").itertuples():
        assert (row.difference, row.low, row.high) == (1, -1, 1)
        assert np.isnan(row.p)


def test_holm_adjustment_matches_a_worked_example():
    adjusted = adjust_by_holm(np.array([0.04, np.nan, 0.01, 0.03, 0.6, 0.9]))
    assert adjusted == pytest.approx([0.12, np.nan, 0.05, 0.12, 1, 1], nan_ok=True)


def test_identical_models_do_not_differ_and_are_not_proven_equal():
    evaluation_set = simulate_set("One split", [2])
    copies = pd.concat([evaluation_set.rows, evaluation_set.rows.assign(model="m1")])
    evaluation_set = replace(evaluation_set, image_rows=copies)
    comparisons = compare_with_reference(evaluation_set, "m0", "accuracy")
    assert set(StudyRanking(evaluation_set, Ranking()).rank()["cluster"]) == {1}
    assert set(comparisons["p"]) == {1}
    assert (comparisons["high"] > 0.01).all()


def test_single_class_site_does_not_penalise_a_perfect_model():
    evaluation_set = simulate_set("4 unequal sites", [1, 50], resample_count=20)
    rows = evaluation_set.rows.query("fold > 0 or truth == 0")
    for metric in ("auc", "qwk", "f1", "precision", "sensitivity"):
        ranking = StudyRanking(replace(evaluation_set, image_rows=rows), Ranking(metric=metric))
        assert list(ranking.rank().loc[0, ["model", "cluster"]]) == ["m1", 1]


def rank_accuracies(accuracies):
    scores = pd.DataFrame(accuracies).rename_axis("fold").reset_index()
    scores = scores.melt("fold", var_name="model", value_name="accuracy")
    leaderboard = rank_fold_means(scores, Ranking(borda=["accuracy"]), FIVE_FOLDS)
    return list(zip(leaderboard["model"], leaderboard["cluster"], strict=True))


def test_baselines_are_ranked_without_changing_clusters():
    accuracies = {
        "a": [0.90, 0.91, 0.89, 0.90, 0.90],
        "b": [0.87, 0.87, 0.87, 0.88, 0.86],
        "shortcut": [0.6, 0.99, 0.7, 0.99, 0.9],
        "majority": [0.5, 0.52, 0.48, 0.5, 0.5],
    }
    assert rank_accuracies(accuracies) == [("a", 1), ("b", 2), ("shortcut", 2), ("majority", 3)]


def test_baseline_does_not_affect_the_cluster_of_another_baseline():
    accuracies = {
        "a": [0.60, 0.61, 0.59, 0.60, 0.60],
        "majority": [0.7, 0.3, 0.65, 0.35, 0.5],
        "shortcut": [0.41, 0.4, 0.4, 0.39, 0.4],
    }
    assert rank_accuracies(accuracies) == [("a", 1), ("majority", 1), ("shortcut", 2)]


def test_selection_bias_correction_uses_the_leaderboard_ranking_rule():
    evaluation_set = simulate_set("5 folds", [1.2, 1.7, 1.7, 1.9], resample_count=8)
    ranking = Ranking(borda=["specificity"])
    rows = evaluation_set.rows
    groups = rows.sort_values(["model", "fold", "image_id"])["group"].unique()
    generator = np.random.default_rng(0)
    expected = []
    for _ in range(8):
        drawn_groups = groups[generator.integers(len(groups), size=len(groups))]
        drawn_rows = rows.set_index("group").loc[drawn_groups].reset_index()
        drawn_set = replace(evaluation_set, image_rows=drawn_rows)
        expected.append(get_winner(StudyRanking(drawn_set, ranking).rank()))
    winners = StudyRanking(evaluation_set, ranking).find_resampled_winners()
    assert [f"m{index}" for index in winners] == expected
