"""A head is a fitted classifier of any kind, together with its calibration and threshold."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from fundusflow.classifiers.base import ClassifierOutput, State
from fundusflow.classifiers.spec import ClassifierSpec, get_classifier_spec
from fundusflow.common.arrays import Array, split_row_blocks
from fundusflow.fitting.calibration import compute_probabilities, compute_score
from fundusflow.scoring.targets import Target
from fundusflow.scoring.thresholds import ThresholdAim, choose_threshold

PredictionColumns = dict[str, Array]
"""The columns `predicted`, `score`, `refer`, `margin`, `p0`, `p1`... and a classifier's extras.

`margin` is the score minus the threshold. It and `refer` are NaN if the head has no threshold.
"""

NETWORK_HEAD = "_network"
"""The kind of a trained network's own head, which a config cannot name as a classifier."""
_ROWS_PER_BLOCK = 2048


@dataclass(frozen=True)
class Head:
    """Maps feature vectors to predictions. `kind` names the classifier that applies `state`."""

    kind: str
    state: State

    def save(self, path: Path) -> None:
        """Write a safetensors file. Cached Python objects in the state are left out."""
        arrays = {}
        for name, value in self.state.items():
            array = np.array(value, order="C")
            if array.dtype != object:
                arrays[name] = array
        path.write_bytes(safetensors.numpy.save(arrays, {"kind": self.kind}))

    @classmethod
    def load(cls, kind: str, path: Path) -> "Head":
        """Load a head as `kind`, whatever kind the file declares."""
        return cls(kind, safetensors.numpy.load_file(path))

    @classmethod
    def load_fitted(cls, path: Path) -> "Head":
        """Load a head that this workflow saved, trusting the kind that the file declares."""
        return cls.load(read_head_kind(path), path)

    @property
    def spec(self) -> ClassifierSpec:
        """The properties of this kind of classifier."""
        return get_classifier_spec(self.kind)

    @property
    def held_out(self) -> tuple[Array, Array]:
        """The scores and true classes of training rows, from fits that excluded those rows."""
        empty = np.empty(0, int)
        return self.state.get("held_out_scores", empty), self.state.get("held_out_truth", empty)

    def with_threshold(self, target: Target, aim: ThresholdAim) -> "Head":
        """Return a copy with a referral threshold chosen from the held-out scores."""
        threshold = choose_threshold(*self.held_out, target, aim)
        return Head(self.kind, self.state | {"threshold": np.array(threshold)})

    def apply_classifier(self, features: Array) -> ClassifierOutput:
        """Return the classifier's output before calibration."""
        return self.spec.apply(self.state, features)

    def predict_batch(self, features: Array) -> PredictionColumns:
        """Return the calibrated prediction columns for rows of features."""
        blocks = [
            self._predict_block(block) for block in split_row_blocks(features, _ROWS_PER_BLOCK)
        ]
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

    def _predict_block(self, features: Array) -> PredictionColumns:
        output = self.apply_classifier(features)
        columns = build_prediction_columns(
            output.predicted, compute_probabilities(self.state, output.logits)
        )
        if "threshold" in self.state:
            columns |= build_referral_columns(columns["score"] - self.state["threshold"])
        return columns | output.extras


def build_prediction_columns(predicted: Array, probabilities: Array) -> PredictionColumns:
    """Return the prediction columns, with `refer` and `margin` still NaN."""
    return {
        "predicted": predicted,
        "score": compute_score(probabilities),
        **build_referral_columns(np.full(len(predicted), np.nan)),
        **{f"p{label}": column for label, column in enumerate(probabilities.T)},
    }


def build_referral_columns(margin: Array) -> PredictionColumns:
    """Return the columns `refer` and `margin`. A margin of 0 or more refers."""
    return {"refer": np.where(np.isnan(margin), np.nan, margin >= 0), "margin": margin}


def read_head_kind(path: Path) -> str:
    """Return the classifier kind that a head's file declares."""
    with safetensors.safe_open(path, "numpy") as file:
        return str(file.metadata()["kind"])
