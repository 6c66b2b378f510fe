import numpy as np
import pytest
from sklearn.linear_model import Ridge

from fundusflow.classifiers.kinds.ordinal import fit_ordinal
from fundusflow.classifiers.ridge import apply_ridge, fit_ridge
from fundusflow.splits.folds import assign_equal_folds
from helpers import make_training_set


def predict_with_scikit_learn(state, features, responses, train_rows, penalty):
    inputs = (features - state["centre"]) / state["spread"]
    intercept = responses[train_rows].mean(axis=0)
    estimator = Ridge(penalty * features.shape[1], fit_intercept=False)
    estimator.fit(inputs[train_rows], responses[train_rows] - intercept)
    return estimator.predict(inputs) + intercept


@pytest.mark.parametrize("feature_count", [12, 200])
def test_ridge_and_its_folds_equal_scikit_learn(feature_count):
    generator = np.random.default_rng(0)
    features = generator.normal(size=(90, feature_count))
    responses = generator.random((90, 4))
    folds = np.arange(90) % 3
    all_rows = np.ones(90, bool)
    ridge = fit_ridge(features, responses, folds=folds, is_scored=all_rows, penalties=[0.3])

    expected = predict_with_scikit_learn(ridge.state, features, responses, all_rows, 0.3)
    assert apply_ridge(ridge.state, features) == pytest.approx(expected, abs=1e-4)
    expected = predict_with_scikit_learn(ridge.state, features, responses, folds != 1, 0.3)
    assert ridge.held_out_values[folds == 1] == pytest.approx(expected[folds == 1], abs=1e-4)


@pytest.mark.parametrize("feature_count", [12, 400])
def test_ordinal_head_calibrates_on_cross_validated_grades(feature_count):
    train = make_training_set(width=feature_count, signal=0.2)
    result = fit_ordinal(train, {"penalty": 0.3}, 0)
    is_held_out = assign_equal_folds(train.group, train.grade, 10, 0) == 3
    expected = predict_with_scikit_learn(
        result.state, train.features, train.grade, ~is_held_out, 0.3
    )
    actual = result.held_out.logits[is_held_out, 1]
    assert actual == pytest.approx(expected[is_held_out], abs=1e-3)


def test_noise_gets_a_stronger_penalty_than_signal():
    noise = fit_ordinal(make_training_set(signal=0), {}, 0).hyperparameters["penalty"]
    signal = fit_ordinal(make_training_set(signal=2), {}, 0).hyperparameters["penalty"]
    assert noise > signal
