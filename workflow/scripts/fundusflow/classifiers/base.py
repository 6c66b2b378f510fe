"""The inputs and outputs of classifiers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fundusflow.common.arrays import Array
from fundusflow.scoring.targets import Target

State = dict[str, Array]
"""A fitted classifier. Its keys are stored in model directories, so they must not change."""
Params = Mapping[str, Any]

_ABSENT_CLASS_LOGIT = -30.0
"""The logit of a class that the training set lacks, relative to the row's lowest logit."""
_DEFAULT_SMOOTHING = 1e-6


@dataclass(frozen=True)
class TrainingSet:
    """The training rows of one fold. A classifier is fitted on nothing else."""

    features: Array
    truth: Array
    grade: Array
    group: Array
    is_original: Array
    """False for the augmented views and repeated rows that balance the classes."""
    target: Target
    widths: tuple[int, ...] = ()
    """The number of features from each backbone, in column order."""

    def select_rows(self, rows: Array) -> "TrainingSet":
        """Return the rows that an index array or a boolean mask selects."""
        return replace(
            self,
            features=self.features[rows],
            truth=self.truth[rows],
            grade=self.grade[rows],
            group=self.group[rows],
            is_original=self.is_original[rows],
        )


class HeldOut(NamedTuple):
    """The logits and true classes of training rows, from fits that excluded those rows."""

    logits: Array
    truth: Array


@dataclass(frozen=True)
class FitResult:
    """What fitting a classifier returns."""

    state: State
    held_out: HeldOut | None = None
    """Set by a classifier that computes it while fitting. Otherwise the caller cross-validates."""
    kind: str | None = None
    """The kind that applies `state`, if it differs from the kind that was fitted."""
    hyperparameters: Params = field(default_factory=dict)
    """The values that the fit used, defaults included."""


@dataclass(frozen=True)
class ClassifierOutput:
    """A classifier's uncalibrated output for a batch of rows."""

    predicted: Array
    logits: Array
    """Rows x classes, on the scale of log-probabilities."""
    extras: dict[str, Array] = field(default_factory=dict)
    """Further columns for the predictions table."""


def build_class_state(training_set: TrainingSet) -> State:
    """Record which classes the training set contains, and how many the target has."""
    return {
        "present": np.unique(training_set.truth),
        "classes": np.array(len(training_set.target.classes)),
    }


def expand_to_all_classes(state: State, logits: Array) -> Array:
    """Add a column of very low logits for each class that the training set lacked."""
    absent_logits = logits.min(axis=1, keepdims=True).astype(float) + _ABSENT_CLASS_LOGIT
    expanded: Array = np.repeat(absent_logits, int(state["classes"]), axis=1)
    expanded[:, state["present"]] = logits
    return expanded


def classify_by_logits(state: State, logits: Array) -> ClassifierOutput:
    """Predict the class with the highest logit. `logits` has a column for each present class."""
    predicted = state["present"][logits.argmax(axis=1)]
    return ClassifierOutput(predicted, expand_to_all_classes(state, logits))


def classify_by_decision_values(state: State, decision_values: Array) -> ClassifierOutput:
    """Classify by scikit-learn's decision values, which have one column for two classes."""
    logits = decision_values.reshape(len(decision_values), -1)
    if logits.shape[1] == 1:
        logits = np.hstack([np.zeros_like(logits), logits])
    return classify_by_logits(state, logits)


def classify_by_votes(state: State, vote_fractions: Array) -> ClassifierOutput:
    """Classify by the fraction of votes, or the probability, of each present class."""
    smoothing = state.get("smoothing", _DEFAULT_SMOOTHING)
    return classify_by_logits(state, np.log(vote_fractions + smoothing))


def classify_by_cutoffs(values: Array, cutoffs: Array) -> ClassifierOutput:
    """Classify by cut-offs. Once calibrated, the logits form an adjacent-category logit model."""
    class_indices = np.arange(len(cutoffs) + 1)
    return ClassifierOutput(np.searchsorted(cutoffs, values), np.outer(values, class_indices))


def encode_text(text: str) -> Array:
    """Return `text` as an array of UTF-8 bytes, which a state can hold."""
    return np.frombuffer(text.encode(), np.uint8)


def decode_text(array: Array) -> str:
    """Return the text that `encode_text` stored."""
    return array.tobytes().decode()
