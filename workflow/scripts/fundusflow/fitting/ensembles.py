"""Combine the predictions of several models. Members have equal weights, so nothing is fitted."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from fundusflow.fitting.head import (
    PredictionColumns,
    build_prediction_columns,
    build_referral_columns,
)

Method = Literal["average", "vote"]
Ensembles = dict[str, tuple[Method, list[str]]]
"""The method and the member names of each ensemble."""


def combine_predictions(
    members: Sequence[PredictionColumns], method: Method, class_count: int
) -> PredictionColumns:
    """Average the probabilities. `vote` predicts the most frequent class, or else the likelier."""
    member_probabilities = []
    for columns in members:
        class_columns = [columns[f"p{label}"] for label in range(class_count)]
        member_probabilities.append(np.column_stack(class_columns))
    probabilities = np.mean(member_probabilities, axis=0)
    if method == "vote":
        votes = sum(np.eye(class_count)[columns["predicted"]] for columns in members)
        predicted = (votes + probabilities / 2).argmax(axis=1)  # Probabilities only break ties.
    else:
        predicted = probabilities.argmax(axis=1)
    # The upper median of the margins reaches zero when half of the members refer.
    margins = np.sort([columns["margin"] for columns in members], axis=0)
    margin = np.where(np.isnan(margins).any(axis=0), np.nan, margins[len(members) // 2])
    return build_prediction_columns(predicted, probabilities) | build_referral_columns(margin)
