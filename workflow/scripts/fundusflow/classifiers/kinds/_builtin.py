"""The pretrained grader's head, for a study's target. It never reads the study's own rows."""

import numpy as np
import safetensors.numpy

from fundusflow import builtin
from fundusflow.classifiers import base
from fundusflow.classifiers.kinds.ordinal import apply_ordinal, fit_ordinal
from fundusflow.classifiers.spec import ClassifierSpec
from fundusflow.scoring.targets import Target


def build_training_set(rows: base.State, target: Target) -> base.TrainingSet:
    """Convert the arrays of `builtin.HEAD_ROWS`. A camera is a group, so inner folds omit one."""
    grades = rows["grades"].astype(int)
    return base.TrainingSet(
        features=rows["features"].astype(np.float32),
        truth=target.map_grades_to_classes(grades),
        grade=grades,
        group=rows["cameras"].astype(int),
        is_original=np.ones(len(grades), bool),
        target=target,
    )


def fit_builtin(training_set: base.TrainingSet, params: base.Params, seed: int) -> base.FitResult:
    """Repeat the shipped head's fit on the package's rows. Only the target is the study's."""
    rows = safetensors.numpy.load_file(builtin.HEAD_ROWS)
    result = fit_ordinal(build_training_set(rows, training_set.target), params={}, seed=0)
    return base.FitResult(result.state, result.held_out, "ordinal", result.hyperparameters)


SPEC = ClassifierSpec(fit=fit_builtin, apply=apply_ordinal, feature_copies=2)
