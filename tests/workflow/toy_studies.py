"""Every recipe and design at toy size, in one run."""

import numpy as np
import pandas as pd
import pytest

from fundusflow.common.plugins import list_plugins
from helpers import TINY, run_snakemake, write_clinic_dataset, write_random_weights

NETWORK = {"name": TINY, "weights": "tiny.safetensors", "size": 64}
SHORT_TRAINING = {"epochs": 2, "batch_size": 16, "validation": 0.2}
COMMON = {"dataset": "drawn", "split": "official"}
CLASSIFIERS = list_plugins("fundusflow.classifiers.kinds")
NAIVE_BAYES = "sklearn.naive_bayes.GaussianNB"
OEDEMA = {"dry": 0, "mild": 1, "wet": [2, 3]}
STUDIES = {
    "hybrid": {
        "dataset": "clinic",
        "split": {"folds": 2},
        "backbones": [NETWORK],
        "classifiers": ["svm", "decision_tree"],
        "leakage_audit": True,
    },
    "fuzzy": {
        **COMMON,
        "finetune": [{"name": "fuzzy_cnn", "size": 64}],
        "training": SHORT_TRAINING,
        "ensembles": {
            "vote": {
                "method": "vote",
                "members": ["fuzzy_cnn+finetune", "fuzzy_cnn+finetune+fuzzy"],
            }
        },
    },
    "small_cnn": {
        **COMMON,
        "split": {"folds": 2, "official": True},
        "classifiers": ["extra_trees"],
        "finetune": [{"name": "small_cnn", "size": 32}],
        "training": {"epochs": 2},
    },
    "efficientnet_b3": {
        **COMMON,
        "finetune": [NETWORK],
        "training": SHORT_TRAINING | {"balance": 12},
        "external": ["clinic"],
    },
    "graham_ablation": {**COMMON, "finetune": [NETWORK], "training": SHORT_TRAINING},
    "grader": {
        **COMMON,
        "grader": {
            "backbones": [NETWORK, NETWORK | {"preprocess": "none", "pooling": ["std", "top"]}]
        },
        "backbones": [],
        "external": ["clinic"],
    },
    "grader_light": {
        **COMMON,
        "grader": {"backbones": [{"name": "lesions", "size": 128}, NETWORK]},
        "backbones": [],
    },
    "grader_gpu": {
        "dataset": "drawn",
        "split": {"folds": 2},
        "finetune": [NETWORK | {"pooling": ["mean", "top"]}],
        "grader": None,
        "training": SHORT_TRAINING,
    },
    "joined": {
        **COMMON,
        "recipe": "grader_gpu",
        "finetune": [NETWORK],
        "grader": {"backbones": [NETWORK]},
        "training": SHORT_TRAINING,
    },
    "every_classifier": {
        **COMMON,
        "recipe": "hybrid",
        "split": {"holdout": 0.3},
        "preprocess": "crop",
        "backbones": [{"name": "pixels", "size": 8}],
        "classifiers": CLASSIFIERS,
        "baselines": ["builtin"],
        "augment": "none",
    },
    "own": {
        "recipe": "hybrid",
        "dataset": "clinic",
        "target": {"column": "oedema", "classes": OEDEMA, "refer_from": "wet"},
        "split": {"folds": 2, "repeats": 2},
        "preprocess": "crop",
        "backbones": [{"name": "pixels", "size": 8}],
        "classifiers": [{"name": "logistic", "tune": {"C": [0.1, 1]}}, NAIVE_BAYES],
        "augment": "none",
        "imported": {"theirs": "theirs.csv"},
        "reference": "pixels+logistic",
        "learning_curve": [0.5],
    },
}
MODELS = {
    "hybrid": {f"{TINY}+svm", f"{TINY}+decision_tree"},
    "fuzzy": {"fuzzy_cnn+finetune", "fuzzy_cnn+finetune+fuzzy", "vote"},
    "small_cnn": {"pixels+extra_trees", "small_cnn+finetune"},
    "efficientnet_b3": {f"{TINY}+finetune"},
    "graham_ablation": {f"{TINY}+finetune@none", f"{TINY}+finetune@graham"},
    "grader": {"grader"},
    "grader_light": {"grader"},
    "grader_gpu": {f"{TINY}+finetune"},
    "joined": {f"{TINY}+finetune", "grader"},
    "every_classifier": {f"pixels+{name}" for name in CLASSIFIERS} | {"builtin"},
    "own": {"pixels+logistic", "pixels+GaussianNB", "theirs"},
}


SLOW_STUDIES = STUDIES.keys() - {"hybrid", "fuzzy"}
"""The fixture runs these only if a slow test needs it."""


def mark_slow_studies(names):
    return [
        pytest.param(name, marks=[pytest.mark.slow] if name in SLOW_STUDIES else [])
        for name in names
    ]


def list_finished_studies(directory):
    return sorted(
        path.name for path in (directory / "results" / "studies").iterdir() if path.name in STUDIES
    )


def run_toy_studies(directory, names):
    write_random_weights(directory / "tiny.safetensors")
    datasets = {
        "drawn": {"format": "synthetic", "patients": 30},
        "clinic": write_clinic_dataset(directory / "data", 24, 500),
    }
    labels = pd.read_csv(directory / "data" / "labels.csv")
    labels.assign(oedema=labels.index // 2 % 4).to_csv(
        directory / "data" / "labels.csv", index=False
    )
    perfect_predictions = {
        "image_id": labels["image"],
        "score": np.minimum(labels.index // 2 % 4, 2),
    }
    pd.DataFrame(perfect_predictions).to_csv(directory / "theirs.csv", index=False)
    studies = {name: {"recipe": name, **STUDIES[name]} for name in names}
    output = run_snakemake(directory, {"datasets": datasets, "studies": studies})
    assert f"Report: {directory}/results/studies/hybrid/report.html" in output
    return directory


def get_study_directory(directory, name):
    return directory / "results" / "studies" / name
