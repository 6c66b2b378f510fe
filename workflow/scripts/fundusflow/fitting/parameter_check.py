"""Try a classifier's parameters on toy data, so that invalid ones are rejected before any job."""

import warnings

import numpy as np

from fundusflow.classifiers.base import TrainingSet
from fundusflow.fitting.fit import fit_uncalibrated
from fundusflow.fitting.settings import Classifier
from fundusflow.scoring.targets import Target


def try_parameters(classifier: Classifier, target: Target) -> None:
    """Fit every combination of parameters. Raise ValueError with scikit-learn's explanation."""
    row_count = 12 * max(5, len(target.classes))
    grades = np.arange(row_count) % len(target.class_of_grade)
    features = np.random.default_rng(0).gamma(grades[:, None] + 1, size=(row_count, 8))
    training_set = TrainingSet(
        features=features.astype(np.float32),
        truth=target.map_grades_to_classes(grades),
        grade=grades,
        group=np.arange(row_count),
        is_original=np.ones(row_count, bool),
        target=target,
    )
    with warnings.catch_warnings(action="ignore"):
        for params in classifier.list_parameter_sets():
            try:
                fit_uncalibrated(classifier.module, params, training_set, seed=0)
            except TypeError as error:
                raise ValueError(str(error)) from None
