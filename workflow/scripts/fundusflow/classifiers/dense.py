"""Dense layers as arrays: a linear model, an MLP, or the head of a trained network."""

from collections.abc import Callable, Sequence

import numpy as np

from fundusflow.classifiers import base
from fundusflow.common.arrays import Array

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda values: np.maximum(values, 0),
    "tanh": np.tanh,
    "logistic": lambda values: (1 + np.tanh(values / 2)) / 2,
    "identity": lambda values: values,
}


def build_dense_state(
    weights: Sequence[Array], biases: Sequence[Array], activation: str
) -> base.State:
    """Store each layer's weights (inputs x outputs) and biases, and the hidden activation."""
    state = {"activation": base.encode_text(activation)}
    for layer, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
        state[f"weight{layer}"] = weight
        state[f"bias{layer}"] = bias
    return state


def run_layers(state: base.State, features: Array) -> Array:
    """Return the outputs of the last layer, which has no activation."""
    activate = _ACTIVATIONS[base.decode_text(state["activation"])]
    values: Array = features.astype(np.float64) @ state["weight0"] + state["bias0"]
    layer = 1
    while f"weight{layer}" in state:
        values = activate(values) @ state[f"weight{layer}"] + state[f"bias{layer}"]
        layer += 1
    return values


def apply_layers(state: base.State, features: Array) -> base.ClassifierOutput:
    """Classify by the outputs of the last layer."""
    return base.classify_by_decision_values(state, run_layers(state, features))
