"""Projects of earlier releases still verify, predict and run. The releases are taken from git."""

import os
import subprocess
import sys

import pandas as pd
import pytest

from fundusflow.cli.main import main
from fundusflow.provenance.record import read_provenance
from helpers import (
    ROOT,
    TINY,
    read_study_table,
    run_command,
    run_snakemake,
    write_clinic_dataset,
    write_random_weights,
)

RELEASE_0_2_0 = "e5f7c16"
RELEASE_0_3_0 = "36bb177"
HAS_HISTORY = not subprocess.run(["git", "cat-file", "-e", RELEASE_0_2_0], cwd=ROOT).returncode

pytestmark = pytest.mark.skipif(
    not HAS_HISTORY and not os.environ.get("CI"), reason="needs git's history"
)


def extract_release(commit, directory):
    directory.mkdir()
    run_command(["git", "archive", "--output", directory / "all.tar", commit], ROOT)
    run_command(["tar", "-xf", "all.tar"], directory)
    return directory


@pytest.mark.slow
def test_project_of_release_0_2_0_verifies_predicts_and_runs(tmp_path, monkeypatch, capsys):
    release = extract_release(RELEASE_0_2_0, tmp_path / "release")
    study = {
        "target": "grade",
        "split": {"folds": 2},
        "backbones": [{"name": TINY, "weights": write_random_weights(tmp_path / "w.safetensors")}],
        "classifiers": ["svm"],
        "augment": "none",
    }
    config = {
        "datasets": {"d": write_clinic_dataset(tmp_path / "data", 18)},
        "studies": {"s": study},
    }
    run_snakemake(tmp_path, config, root=release)
    predict_arguments = ["predict", "results/studies/s/model", "data", "-o"]
    command = [sys.executable, "-m", "fundusflow", *predict_arguments, "old.csv"]
    run_command(command, tmp_path, PYTHONPATH=str(release / "workflow" / "scripts"))
    old_predictions = read_study_table(tmp_path, "s", "predictions")

    monkeypatch.chdir(tmp_path)
    assert main(["verify"]) == 0, capsys.readouterr().err
    assert main([*predict_arguments, "new.csv"]) == 0
    old_grades = pd.read_csv("old.csv").dropna(subset="score")
    new_grades = pd.read_csv("new.csv").dropna(subset="score")
    assert len(new_grades) == 36
    columns = ["path", "score", "predicted"]
    pd.testing.assert_frame_equal(new_grades[columns], old_grades[columns])

    photograph = tmp_path / "data" / "secret000left.jpg"
    content = photograph.read_bytes()
    photograph.write_bytes(content + b" ")
    assert main(["verify"]) == 1
    photograph.write_bytes(content)

    run_snakemake(tmp_path, config)
    new_predictions = read_study_table(tmp_path, "s", "predictions")
    columns = ["model", "image_id", "truth"]  # Later releases assign the folds differently.
    assert sorted(new_predictions[columns].to_numpy().tolist()) == sorted(
        old_predictions[columns].to_numpy().tolist()
    )
    assert main(["clean", "--yes"]) == 0
    assert not (tmp_path / "results" / "jobs").exists()
    capsys.readouterr()
    assert main(["verify"]) == 0
    assert "Not checked" not in capsys.readouterr().out


@pytest.mark.slow
def test_study_of_release_0_3_0_verifies_and_can_be_compared(tmp_path, monkeypatch, capsys):
    release = extract_release(RELEASE_0_3_0, tmp_path / "release")
    study = {
        "split": {"folds": 2},
        "preprocess": "crop",
        "backbones": [{"name": "pixels", "size": 8}],
        "classifiers": ["knn"],
        "augment": "none",
    }
    config = {
        "datasets": {"d": write_clinic_dataset(tmp_path / "data", 12)},
        "studies": {"s": study},
    }
    run_snakemake(tmp_path, config, root=release)
    monkeypatch.chdir(tmp_path)
    study_directory = tmp_path / "results/studies/s"
    assert read_provenance(study_directory).format == 2

    with (tmp_path / "data/labels.csv").open("a") as labels:
        labels.write("later,0,MRN900,left,\n")
    assert main(["verify"]) == 0, capsys.readouterr().err
    assert "1 appended row" in " ".join(capsys.readouterr().out.split())
    assert main(["diff", "results", "results", "--check"]) == 0
    assert main(["export", "results", "-o", "study.zip"]) == 1
    assert "Run the study again" in capsys.readouterr().err

    metrics = pd.read_csv(study_directory / "metrics.csv")
    metrics.assign(accuracy=0.99).to_csv(study_directory / "metrics.csv", index=False)
    assert main(["verify"]) == 1
    assert "metrics.csv: does not follow" in capsys.readouterr().err
