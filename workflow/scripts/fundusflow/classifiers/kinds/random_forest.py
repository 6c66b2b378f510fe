"""scikit-learn's RandomForestClassifier."""

from fundusflow.classifiers import base
from fundusflow.classifiers.spec import ClassifierSpec
from fundusflow.classifiers.trees import apply_trees, fit_trees


def fit_random_forest(
    training_set: base.TrainingSet, params: base.Params, seed: int
) -> base.FitResult:
    """Fit the forest, and store its nodes as arrays."""
    from sklearn.ensemble import RandomForestClassifier

    return fit_trees(RandomForestClassifier(), training_set, params, seed)


SPEC = ClassifierSpec(fit=fit_random_forest, apply=apply_trees, is_slow=True)
