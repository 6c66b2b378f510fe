"""The pretrained grader, as the package ships it."""

import sys

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from fundusflow import builtin
from fundusflow.common.errors import UserError
from fundusflow.config.models import list_models
from fundusflow.config.study import Study
from fundusflow.fitting.fit import fit_head
from fundusflow.fitting.head import Head
from fundusflow.models import Model
from fundusflow.scoring.thresholds import ThresholdAim
from helpers import make_training_set, run_command, write_file, write_photograph


def test_command_grades_a_directory_and_clears_nobody_on_an_unfamiliar_camera(tmp_path):
    for grade in (0, 4):
        write_photograph(tmp_path / "photos" / f"{grade}.jpg", grade=grade)
    arguments = ["predict", "builtin", "photos", "-o", "grades.csv", "--page", "review.html"]
    run_command([sys.executable, "-m", "fundusflow", *arguments], tmp_path, HF_HUB_OFFLINE="1")
    grades = pd.read_csv(tmp_path / "grades.csv")
    assert grades["score"][0] < grades["score"][1]
    assert not grades["refer"].isin([0, "no", False]).any()
    assert set(grades["precision"]) == {"fp32"}
    assert "4.jpg" in (tmp_path / "review.html").read_text()


def test_name_is_rejected_beside_a_model_directory_of_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_file(tmp_path / "builtin" / "model.json", "{}")
    with pytest.raises(UserError, match=r"\./builtin"):
        Model("builtin")
    assert builtin.resolve_model_directory("./builtin").resolve() == tmp_path / "builtin"


def test_baseline_equals_the_shipped_head_whatever_the_rows_of_the_study():
    study = Study(dataset=("clinic",), baselines=("builtin",))
    models = list_models(study)
    assert models.bundled_by_model == {"builtin": ("builtin", "lesions")}
    features = safetensors.numpy.load_file(builtin.HEAD_ROWS)["features"].astype(np.float32)
    shipped_head = Head.load_fitted(builtin.MODEL_DIRECTORY / "head-0.safetensors")
    expected = shipped_head.predict_batch(features)
    for seed in (1, 2):
        rows = make_training_set(seed=seed)
        head = fit_head(models.fitted["builtin"].classifier, rows, seed).head
        actual = head.with_threshold(rows.target, ThresholdAim()).predict_batch(features)
        assert actual["margin"] == pytest.approx(expected["margin"], abs=0.01)


def test_every_row_of_the_head_has_a_record():
    records = safetensors.numpy.load_file(builtin.TRAINED_ON)["records"]
    assert len(records) == len(safetensors.numpy.load_file(builtin.HEAD_ROWS)["grades"])
    assert records.any(axis=1).all()
