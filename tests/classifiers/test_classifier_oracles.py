"""Each stored classifier gives the results of scikit-learn's own estimator."""

import json

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from fundusflow.classifiers.kinds import svm
from fundusflow.classifiers.spec import CLASSIFIERS, get_classifier_spec
from fundusflow.common import plugins
from fundusflow.common.errors import UserError
from fundusflow.fitting.fit import fit_head, fit_uncalibrated
from fundusflow.fitting.head import Head
from fundusflow.fitting.parameter_check import try_parameters
from fundusflow.fitting.settings import Classifier
from fundusflow.scoring.targets import TARGETS
from helpers import make_training_set

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SEED = 7


def build_logistic_pipeline(**params):
    return make_pipeline(StandardScaler(), LogisticRegression(**params))


ORACLES = [
    ("svm", SVC, {}),
    ("svm", SVC, {"kernel": "poly", "C": 3, "coef0": 1, "class_weight": "balanced"}),
    ("svm", SVC, {"kernel": "linear"}),
    ("svm", SVC, {"kernel": "sigmoid", "gamma": "auto"}),
    ("mlp", MLPClassifier, {}),
    ("mlp", MLPClassifier, {"hidden_layer_sizes": [9, 5], "activation": "logistic"}),
    ("knn", KNeighborsClassifier, {}),
    ("knn", KNeighborsClassifier, {"weights": "distance", "p": 1}),
    ("decision_tree", DecisionTreeClassifier, {}),
    ("decision_tree", DecisionTreeClassifier, {"min_samples_leaf": 2}),
    ("random_forest", RandomForestClassifier, {"n_estimators": 15}),
    ("extra_trees", ExtraTreesClassifier, {"n_estimators": 15}),
    ("adaboost", AdaBoostClassifier, {"n_estimators": 15}),
    ("logistic", build_logistic_pipeline, {"C": 0.1}),
    ("sklearn.discriminant_analysis.LinearDiscriminantAnalysis", LinearDiscriminantAnalysis, {}),
    ("sklearn.naive_bayes.GaussianNB", GaussianNB, {}),
]


def fit_and_reload(name, params, training_set, directory):
    """Fit with settings that went through JSON, as a job's do, and reload the saved head."""
    classifier = Classifier(name=name, params=json.loads(json.dumps(params)))
    result = fit_uncalibrated(
        classifier.module, classifier.list_parameter_sets()[0], training_set, SEED
    )
    Head(result.kind or classifier.module, result.state).save(directory / "head")
    return Head.load_fitted(directory / "head")


@pytest.mark.parametrize("target", ["referable", "grade"])
@pytest.mark.parametrize(("name", "oracle", "params"), ORACLES)
def test_stored_head_equals_scikit_learn(tmp_path, name, oracle, params, target):
    train = make_training_set(target=target)
    features = make_training_set(target=target, seed=1).features
    train = train.select_rows(train.grade != 1)  # A class may be absent.
    columns = fit_and_reload(name, params, train, tmp_path).predict_batch(features)
    seed = {} if name == "knn" or "." in name else {"random_state": SEED}
    estimator = oracle(**params, **seed).fit(train.features, train.truth)
    assert list(columns["predicted"]) == list(estimator.predict(features))
    if name != "svm":
        probabilities = np.column_stack([columns[f"p{label}"] for label in estimator.classes_])
        assert probabilities == pytest.approx(estimator.predict_proba(features), abs=1e-4)


@pytest.mark.parametrize("limit", [None, "rows", "memory"])
def test_svm_margin_equals_scikit_learn_with_and_without_precomputed_kernel(monkeypatch, limit):
    train = make_training_set(300, "referable")
    features = make_training_set(seed=1).features
    if limit == "rows":
        monkeypatch.setattr(svm, "MAX_PRECOMPUTED_ROWS", 10)
    if limit == "memory":
        monkeypatch.setattr(svm, "get_available_memory_mb", lambda: 0)
    logits = svm.apply_svm(svm.fit_svm(train, {}, SEED).state, features).logits
    expected = SVC().fit(train.features, train.truth).decision_function(features)
    assert logits[:, 1] - logits[:, 0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "oracle"),
    [
        ("svm", SVC),
        ("decision_tree", DecisionTreeClassifier),
        ("random_forest", RandomForestClassifier),
        ("logistic", build_logistic_pipeline),
        ("sklearn.svm.SVC", SVC),
    ],
)
def test_class_weight_mapping_survives_json(tmp_path, name, oracle):
    train = make_training_set(target="referable", signal=0.2)
    features = make_training_set(seed=1).features
    params = {"class_weight": {0: 1, 1: 3}}
    predicted = fit_and_reload(name, params, train, tmp_path).predict_batch(features)["predicted"]
    estimator = oracle(**params, random_state=SEED).fit(train.features, train.truth)
    assert list(predicted) == list(estimator.predict(features))


@pytest.mark.parametrize("name", ["svm", "decision_tree", "extra_trees", "logistic"])
def test_class_weight_may_name_a_class_that_a_fold_lacks(tmp_path, name):
    train = make_training_set()
    train = train.select_rows(train.grade != 1)
    head = fit_and_reload(name, {"class_weight": {1: 3}}, train, tmp_path)
    assert list(head.state["present"]) == [0, 2, 3, 4]


def test_class_weight_for_an_unknown_class_is_rejected_before_any_job():
    classifier = Classifier(name="svm", params={"class_weight": {2: 3}})
    with pytest.raises(ValueError, match="class numbers from 0 to 1; got 2"):
        try_parameters(classifier, TARGETS["referable"])


@pytest.mark.parametrize("name", sorted(set(plugins.list_plugins(CLASSIFIERS)) - {"fuzzy"}))
def test_spec_declares_whether_the_state_contains_training_features(name):
    train = make_training_set(60)
    state = fit_uncalibrated(name, {}, train, SEED).state
    training_rows = {row.tobytes() for row in train.features}
    stored_rows = {row.tobytes() for array in state.values() if array.ndim == 2 for row in array}
    assert bool(training_rows & stored_rows) == get_classifier_spec(name).stores_training_features


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("sklearn.discriminant_analysis.LinearDiscriminantAnalysis", "logistic"),
        ("sklearn.linear_model.RidgeClassifier", "logistic"),
        ("sklearn.svm.SVC", "_estimator"),
    ],
)
def test_only_a_linear_estimator_is_stored_without_a_class_reference(name, kind):
    head = fit_head(Classifier(name=name), make_training_set(), SEED).head
    assert head.kind == kind
    assert head.spec.is_portable == ("settings" not in head.state) == (kind == "logistic")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_estimator_with_nan_scores_is_rejected():
    train = make_training_set()
    train.features[:] = 1
    with pytest.raises(UserError, match="GaussianNB returned NaN or infinite scores"):
        fit_head(Classifier(name="sklearn.naive_bayes.GaussianNB"), train, SEED)
