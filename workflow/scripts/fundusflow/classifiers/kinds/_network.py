"""The head of a fine-tuned network. The trainer fits it."""

from fundusflow.classifiers import base
from fundusflow.classifiers.dense import run_layers
from fundusflow.classifiers.spec import ClassifierSpec
from fundusflow.common.arrays import Array


def apply_network_head(state: base.State, features: Array) -> base.ClassifierOutput:
    """Classify by the head's logits, or by cut-offs if it regresses the grade."""
    outputs = run_layers(state, features)
    if "cutoffs" in state:
        return base.classify_by_cutoffs(outputs[:, 0], state["cutoffs"])
    return base.ClassifierOutput(outputs.argmax(axis=1), outputs)


SPEC = ClassifierSpec(fit=None, apply=apply_network_head)
