"""Each classifier at the size of APTOS, and the fuzzy system at the size of EyePACS."""

from functools import partial

import numpy as np
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from benchmarks.inputs import GRADE_SHARES
from benchmarks.measure import Row, measure_time_and_memory, time_call
from fundusflow.classifiers.base import TrainingSet
from fundusflow.common.parallel import count_available_cores, map_in_threads
from fundusflow.fitting.fit import fit_head
from fundusflow.fitting.settings import Classifier
from fundusflow.fuzzy.rulebook import DEFAULT_FILE
from fundusflow.scoring.targets import TARGETS

PEERS = {
    "svm": SVC,
    "mlp": partial(MLPClassifier, random_state=0),
    "knn": KNeighborsClassifier,
    "decision_tree": DecisionTreeClassifier,
}


def make_training_set(count, target):
    """Correlated, non-negative features, on which an SVM is right about 85% of the time."""
    generator = np.random.default_rng(0)
    grade = generator.choice(5, count, p=GRADE_SHARES)
    latent = generator.normal(size=(count, 60))
    latent[:, 0] += 0.95 * grade
    features = np.maximum(
        latent @ generator.normal(size=(60, 1280)) + generator.normal(0, 5, (count, 1280)), 0
    )
    rows = np.arange(count)
    truth = TARGETS[target].map_grades_to_classes(grade)
    return TrainingSet(features.astype(np.float32), truth, grade, rows, rows >= 0, TARGETS[target])


def measure_five_folds(name, data):
    tests = [data.group % 5 == fold for fold in range(5)]

    def run_fundusflow(test):
        head = fit_head(Classifier(name=name), data.select_rows(~test), 0)[0]
        return head.predict_batch(data.features[test])["predicted"] == data.truth[test]

    def run_baseline(test):
        model = PEERS[name]().fit(data.features[~test], data.truth[~test])
        return model.predict(data.features[test]) == data.truth[test]

    baseline, expected = time_call(lambda: np.concatenate(list(map(run_baseline, tests))))
    fold_results = []
    with threadpool_limits(1):
        measurement = measure_time_and_memory(
            lambda: fold_results.extend(
                map_in_threads(run_fundusflow, tests, count_available_cores())
            ),
            1,
        )
    note = f"accuracy {np.concatenate(fold_results).mean():.3f} against {expected.mean():.3f}"
    return Row(
        f"Five `{name}` folds, 3,662 x 1,280", "s", *measurement, "sklearn", baseline, note=note
    )


def generate_rows(options):
    yield from (measure_five_folds(name, make_training_set(3662, "referable")) for name in PEERS)
    data = make_training_set(35_126, "grade")
    params = {"rules": DEFAULT_FILE.read_text(), "tune": False, "learn_rules": True}
    head = fit_head(
        Classifier(name="fuzzy", params=params), data.select_rows(data.group < 2000), 0
    )[0]
    yield Row(
        "Fuzzy stages, 35,126 images, 81 rules",
        "s",
        *measure_time_and_memory(lambda: head.predict_batch(data.features)),
    )
