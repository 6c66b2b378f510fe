"""scikit-learn's DecisionTreeClassifier."""

from fundusflow.classifiers import base
from fundusflow.classifiers.spec import ClassifierSpec
from fundusflow.classifiers.trees import apply_trees, fit_trees


def fit_decision_tree(
    training_set: base.TrainingSet, params: base.Params, seed: int
) -> base.FitResult:
    """Fit the tree, and store its nodes as arrays."""
    from sklearn.tree import DecisionTreeClassifier

    return fit_trees(DecisionTreeClassifier(), training_set, params, seed)


SPEC = ClassifierSpec(fit=fit_decision_tree, apply=apply_trees, is_slow=True, feature_copies=3.6)
