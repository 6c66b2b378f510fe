"""Calibration, thresholds, tuning and ensembles."""

import json

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from fundusflow.fitting.ensembles import combine_predictions
from fundusflow.fitting.fit import fit_head
from fundusflow.fitting.head import build_prediction_columns, build_referral_columns
from fundusflow.fitting.settings import Classifier
from fundusflow.fuzzy.rulebook import DEFAULT_FILE
from fundusflow.scoring.metrics import compute_calibration_error
from fundusflow.scoring.targets import TARGETS
from fundusflow.scoring.thresholds import ThresholdAim
from helpers import make_training_set

FUZZY_PARAMS = {"rules": DEFAULT_FILE.read_text(), "tune": True, "learn_rules": False}


def fit_with_threshold(name, train, is_unseen=None):
    classifier = Classifier(name=name, params=FUZZY_PARAMS if name == "fuzzy" else {})
    return fit_head(classifier, train, 0, is_unseen).head.with_threshold(
        train.target, ThresholdAim()
    )


@pytest.mark.parametrize("name", ["ordinal", "svm", "knn", "logistic"])
def test_calibration_and_sensitivity_hold_on_new_data(name):
    train, test = (make_training_set(2000, "referable", seed=seed, signal=0.25) for seed in (0, 1))
    columns = fit_with_threshold(name, train).predict_batch(test.features)
    assert compute_calibration_error(test.truth == 1, columns["p1"])[0] < 0.06
    assert 0.87 < columns["refer"][test.truth == 1].mean() < 0.97


def test_vote_follows_the_majority_and_average_follows_the_probabilities():
    members = [
        build_prediction_columns(np.array([int(p > 0.5)]), np.array([[1 - p, p]]))
        for p in (0.4, 0.4, 1)
    ]
    assert combine_predictions(members, "vote", 2)["predicted"][0] == 0
    assert combine_predictions(members, "average", 2)["predicted"][0] == 1
    assert combine_predictions(members[1:], "vote", 2)["predicted"][0] == 1


@pytest.mark.parametrize("member_count", [2, 3, 4])
def test_ensemble_refers_when_half_its_members_do(member_count):
    margins = np.random.default_rng(0).normal(size=(member_count, 200))
    columns = build_prediction_columns(np.zeros(200, int), np.full((200, 2), 0.5))
    combined = combine_predictions(
        [columns | build_referral_columns(margin) for margin in margins], "average", 2
    )
    assert list(combined["refer"]) == list((margins >= 0).mean(axis=0) >= 0.5)


@pytest.mark.parametrize("target", ["referable", "grade"])
@pytest.mark.parametrize("name", ["decision_tree", "fuzzy", "knn"])
def test_classifier_with_few_distinct_scores_does_not_refer_everyone(name, target):
    train, test = (make_training_set(400, target, seed=seed, signal=0.2) for seed in (0, 1))
    refer = fit_with_threshold(name, train).predict_batch(test.features)["refer"]
    is_diseased = test.truth >= TARGETS[target].first_referred
    assert refer[~is_diseased].mean() < 0.9
    assert refer[is_diseased].mean() > refer[~is_diseased].mean() + 0.1


def test_only_validation_rows_calibrate_on_a_trained_networks_features():
    """The simulated network has memorised its training rows, and knows nothing else."""
    train = make_training_set(400, "referable", signal=0)
    is_unseen = train.group % 4 == 0
    train.features[~is_unseen] += 3 * train.truth[~is_unseen, None]
    scores, truth = fit_with_threshold("fuzzy", train, is_unseen).held_out
    assert list(truth) == list(train.truth[is_unseen])
    assert np.abs(scores - truth.mean()).mean() < 0.15


def test_tuning_chooses_by_held_out_auc_and_saves_every_score():
    train = make_training_set(300, "referable", signal=0.15)
    head, details = fit_head(Classifier(name="knn", tune={"n_neighbors": [45, 1]}), train, 0)
    assert details["chosen"] == {"n_neighbors": 45}
    many, single = details["inner_scores"]
    assert (many["params"], single["params"]) == ({"n_neighbors": 45}, {"n_neighbors": 1})
    assert 0.5 < single["auc"] < many["auc"] < 1  # On its own training rows, 1 would score 1.
    expected = KNeighborsClassifier(45).fit(train.features, train.truth)
    assert details["hyperparameters"] == expected.get_params()
    assert list(head.predict_batch(train.features)["predicted"]) == list(
        expected.predict(train.features)
    )


def test_hyperparameters_are_the_effective_values_as_json():
    train = make_training_set()
    details = fit_head(Classifier(name="svm", params={"C": 3}), train, 0).details
    hyperparameters = json.loads(json.dumps(details))["hyperparameters"]
    assert (hyperparameters["C"], hyperparameters["kernel"]) == (3, "rbf")
    assert hyperparameters["gamma"] == pytest.approx(1 / (12 * train.features.var()))
