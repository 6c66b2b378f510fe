"""What a study's design adds once its features exist, against scikit-learn on those features."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn import model_selection as selection
from sklearn.svm import SVC

from benchmarks.commands import HYBRID
from benchmarks.inputs import write_dataset
from benchmarks.measure import Row, time_call
from benchmarks.project import create_project
from fundusflow.networks.feature_files import read_features

_SIZES = (100, 2000)
_GRID, _SHARES = {"C": [0.1, 1, 10]}, [0.25, 0.5]
_DESIGNS = {
    "Tuning, three values": (
        {"classifiers": [{"name": "svm", "tune": _GRID}]},
        lambda *data: selection.cross_validate(selection.GridSearchCV(SVC(), _GRID, cv=3), *data),
    ),
    "Three repeats": (
        {"split": {"folds": 5, "repeats": 3}},
        lambda *data: selection.cross_validate(
            SVC(), *data, cv=selection.RepeatedStratifiedKFold(n_repeats=3)
        ),
    ),
    "A learning curve, two shares": (
        {"learning_curve": _SHARES},
        lambda *data: selection.learning_curve(SVC(), *data, train_sizes=_SHARES),
    ),
}
# A report's time follows the number of models and images, whatever they are.
_MANY_MODELS = HYBRID | {
    "backbones": [{"name": "pixels", "size": size, "label": f"p{size}"} for size in range(8, 13)],
    "classifiers": [
        {"name": "knn", "params": {"n_neighbors": k}, "label": f"k{k}"} for k in range(1, 21)
    ],
    "preprocess": "crop",
}


def generate_rows(options):
    for count in _SIZES:
        with create_project(options) as project:
            write_dataset(project.directory / "data", count, (256, 256), options.dataset)
            project.run(HYBRID)
            cohort = pd.read_csv(project.directory / "results" / "studies" / "s" / "cohort.csv")
            stored = read_features(project.directory.glob("results/features/**/*.npz"))
            data = np.stack([stored[sha256] for sha256 in cohort["sha256"]]), cohort["truth"]
            for name, (study, plain) in _DESIGNS.items():
                measurement = project.run(HYBRID | study)
                baseline = time_call(partial(plain, *data))[0]
                yield Row(f"{name}, {count:,} images", "s", *measurement, "scikit-learn", baseline)
            first = project.run(_MANY_MODELS)[0]
            again = project.run(_MANY_MODELS | {"ranking": {"alpha": 0.1}})
            name = f"The report of 100 models after a new alpha, {count:,} images"
            yield Row(name, "s", *again, "their first run", first)
