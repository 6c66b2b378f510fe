"""The interface through which a classifier declares its functions and properties."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from fundusflow.classifiers.base import ClassifierOutput, FitResult, Params, State, TrainingSet
from fundusflow.common.arrays import Array

CLASSIFIERS = "fundusflow.classifiers.kinds"
_MB_PER_FEATURE = 4e-6


@dataclass(frozen=True, kw_only=True)
class ClassifierSpec:
    """Everything that other packages need to know about one kind of classifier."""

    fit: Callable[[TrainingSet, Params, int], FitResult] | None
    """Fit on a training set, given the parameters and a seed. None if the trainer fits it."""
    apply: Callable[[State, Array], ClassifierOutput]
    """Apply a fitted state to rows of features."""
    format_rules: Callable[[State], str] | None = None
    """Return a fitted state as a rule file, for a classifier that consists of readable rules."""
    is_slow: bool = False
    """Each inner fit is costly, so calibration uses as few inner folds as it can."""
    tunes_on_original_rows: bool = False
    """`fit` chooses its own hyperparameters by inner folds, scored on the `is_original` rows."""
    stores_training_features: bool = False
    """The state contains feature vectors of training images. The model card says so."""
    is_portable: bool = True
    """Applying the state runs no code that the state names, so a model directory may hold it."""
    is_fuzzy_system: bool = False
    """It is configured by the study's `fuzzy` key, and is no default member of an ensemble."""
    feature_copies: float = 6
    """How many copies of its float32 training features one fit holds at its peak."""
    estimate_solver_mb: Callable[[int, int], float] | None = None
    """Return any further memory of one fit in MB, given the row count and the feature count."""

    def estimate_memory_mb(self, row_count: int, feature_count: int) -> float:
        """Return the peak memory of one fit in MB."""
        memory_mb = self.feature_copies * _MB_PER_FEATURE * row_count * feature_count
        if self.estimate_solver_mb:
            memory_mb += self.estimate_solver_mb(row_count, feature_count)
        return memory_mb


def get_classifier_spec(kind: str) -> ClassifierSpec:
    """Return the specification that the module `kind` declares."""
    spec: ClassifierSpec = import_module(f"{CLASSIFIERS}.{kind}").SPEC
    return spec
