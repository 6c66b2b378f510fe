"""Ridge regression on the grade, with cut-offs between the classes."""

import numpy as np

from fundusflow.classifiers import base
from fundusflow.classifiers.ridge import apply_ridge, estimate_ridge_mb, fit_ridge, get_penalties
from fundusflow.classifiers.spec import ClassifierSpec
from fundusflow.common.arrays import Array
from fundusflow.scoring.cutoffs import fit_cutoffs
from fundusflow.splits.folds import assign_equal_folds

_PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
_INNER_FOLD_COUNT = 10


def fit_ordinal(training_set: base.TrainingSet, params: base.Params, seed: int) -> base.FitResult:
    """Fit the regression. Inner folds by group choose the cut-offs, and `penalty` unless given."""
    is_scored = training_set.is_original
    ridge = fit_ridge(
        training_set.features,
        training_set.grade[:, None].astype(float),
        folds=assign_equal_folds(training_set.group, training_set.grade, _INNER_FOLD_COUNT, seed),
        is_scored=is_scored,
        penalties=get_penalties(params, _PENALTIES),
    )
    values = ridge.held_out_values[is_scored, 0]
    truth = training_set.truth[is_scored]
    cutoffs = fit_cutoffs(values, truth, len(training_set.target.classes))
    state = ridge.state | {
        "weights": ridge.state["weights"][:, 0],
        "level": np.array(ridge.state["level"][0]),
        "cutoffs": cutoffs,
    }
    return base.FitResult(
        state,
        held_out=base.HeldOut(base.classify_by_cutoffs(values, cutoffs).logits, truth),
        hyperparameters={"penalty": ridge.penalty},
    )


def apply_ordinal(state: base.State, features: Array) -> base.ClassifierOutput:
    """Classify the predicted grade by the cut-offs."""
    return base.classify_by_cutoffs(apply_ridge(state, features), state["cutoffs"])


SPEC = ClassifierSpec(
    fit=fit_ordinal,
    apply=apply_ordinal,
    tunes_on_original_rows=True,
    feature_copies=3.6,
    estimate_solver_mb=estimate_ridge_mb,
)
