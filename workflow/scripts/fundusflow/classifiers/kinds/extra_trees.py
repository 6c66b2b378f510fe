"""scikit-learn's ExtraTreesClassifier."""

from fundusflow.classifiers import base
from fundusflow.classifiers.spec import ClassifierSpec
from fundusflow.classifiers.trees import apply_trees, fit_trees


def fit_extra_trees(
    training_set: base.TrainingSet, params: base.Params, seed: int
) -> base.FitResult:
    """Fit the forest, and store its nodes as arrays."""
    from sklearn.ensemble import ExtraTreesClassifier

    return fit_trees(ExtraTreesClassifier(), training_set, params, seed)


SPEC = ClassifierSpec(fit=fit_extra_trees, apply=apply_trees, is_slow=True)
