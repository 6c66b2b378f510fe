"""The model step, from a study's tables to the stored test result and the model card."""

import json

import numpy as np
import pandas as pd
import pytest

from fundusflow.fitting.head import Head
from fundusflow.images.settings import Cropping
from fundusflow.model_directory.assembly import assemble_model
from fundusflow.model_directory.reading import read_card, read_metadata
from fundusflow.scoring.baselines import BASELINES
from fundusflow.scoring.targets import TARGETS
from fundusflow.scoring.thresholds import ThresholdAim
from helpers import write_file

MARKUP = "<script>*x*|[y](z)"
TARGET = TARGETS["referable"].model_copy(
    update={"classes": ("none", MARKUP), "title": MARKUP, "disease": MARKUP}
)


def assemble_example(directory, auc):
    ids = [f"image{index}" for index in range(40)]
    metrics = {"auc": auc, "referral_sensitivity": 0.9, "referral_specificity": 0.8}
    tables = {
        "splits": {"image_id": ids, "fold": [0, 1] * 20, "role": "test"},
        "cohort": {"image_id": ids, "group": ids, "patient": ids, "dataset": "d"}
        | {"truth": [0] * 25 + [1] * 15},
        "leaderboard": {"model": ["m", *BASELINES], "borda_rank": [1, 2, 3], "auc": auc},
        "estimates": {"dataset": "d", "model": "m", "analysis_unit": "image"}
        | {"metric": list(metrics), "value": list(metrics.values())},
    }
    paths = {
        name: write_file(directory / f"{name}.csv", pd.DataFrame(columns).to_csv(index=False))
        for name, columns in tables.items()
    }
    Head("ordinal", {"level": np.array(0.0)}).save(directory / "head")
    details = {"final": {"hyperparameters": {"C": 10, "kernel": "rbf"}}, "0": {"chosen": {"C": 1}}}
    assemble_model(
        study="s",
        **paths,
        heads={"m": directory / "head"},
        trunks={"m": [None]},
        fingerprint=write_file(directory / "detector", ""),
        inputs={"m": [{"preprocess": "none", "size": 8, "pooling": ["mean"]}]},
        ensembles={},
        target=TARGET,
        threshold_aim=ThresholdAim(sensitivity=0.9),
        cropping=Cropping(),
        formats={"d": "table"},
        model_directory=directory / "model",
        details={"m": write_file(directory / "details.json", json.dumps(details))},
        training={"m": {"epochs": 3}},
    )
    return directory / "model"


def test_card_escapes_class_names_and_lists_hyperparameters(tmp_path):
    card = read_card(assemble_example(tmp_path, auc=0.9))
    assert "<script>" not in card
    assert r"&lt;script&gt;\*x\*\|\[y\](z) 15" in card
    assert "| m | epochs | 3 |\n| m | C | 10 |\n| m | kernel | rbf |" in card


@pytest.mark.parametrize(("auc", "clears_nobody"), [(0.49, True), (0.9, False)])
def test_study_result_decides_whether_the_model_may_clear(tmp_path, auc, clears_nobody):
    directory = assemble_example(tmp_path, auc)
    metadata = read_metadata(directory)
    assert dict(metadata.validation) == {"auc": auc, "positive_count": 15, "negative_count": 25}
    assert not metadata.may_clear_unfamiliar
    assert bool(metadata.describe_validation_failure()) == clears_nobody
    assert ("**This model clears nobody**" in read_card(directory)) == clears_nobody
