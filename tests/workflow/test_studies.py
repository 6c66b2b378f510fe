"""Every recipe, end to end at toy size, and what can be done with the results."""

import re
import shutil
import sys
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest

from fundusflow.cli.main import main
from fundusflow.fitting.head import Head
from fundusflow.fuzzy.rulebook import parse_rulebook
from fundusflow.images.codec import encode_jpeg
from fundusflow.jobs import runner
from fundusflow.jobs.job_file import JobFile
from fundusflow.models import Model
from fundusflow.networks.feature_files import read_features
from helpers import ROOT, TINY, build_snakemake_command, read_study_table, run_command, write_file
from toy_studies import MODELS, STUDIES, get_study_directory, mark_slow_studies


@pytest.mark.parametrize("name", mark_slow_studies(STUDIES))
def test_recipe_ranks_its_models_and_verifies(studies_directory, name, capsys):
    leaderboard = read_study_table(studies_directory, name, "leaderboard")
    assert set(leaderboard["model"]) == MODELS[name] | {"majority", "shortcut"}
    assert leaderboard["accuracy"].between(0, 1).all()
    assert main(["verify", str(get_study_directory(studies_directory, name))]) == 0, (
        capsys.readouterr().err
    )


def export_model(directory, name, model, tmp_path):
    """Return the model directory that the model step writes if this model ranks first."""
    job = run_command(
        build_snakemake_command(
            directory, None, f"results/studies/{name}/model", "-npf", "--nocolor"
        ),
        directory,
    )
    job = JobFile.model_validate_json(
        (directory / re.search(r"\S+/model-\w+\.json", job)[0]).read_text()
    )
    leaderboard = pd.read_csv(directory / job.inputs["leaderboard"])
    leaderboard.sort_values("model", key=lambda names: names != model).to_csv(
        tmp_path / "b", index=False
    )
    job.inputs["leaderboard"] = str(tmp_path / "b")
    job.outputs["model_directory"] = str(tmp_path / "m")
    with chdir(directory):
        runner.run_job(job)
    return Model(tmp_path / "m")


def predict_images(directory, model, image_ids):
    (drawing,) = directory.glob("results/images/drawn/*.zip")
    return list(model.predict(f"{drawing}::{image_id}.jpg" for image_id in image_ids))


@pytest.mark.parametrize(
    "name",
    mark_slow_studies(["fuzzy", "graham_ablation", "grader", "joined", "every_classifier"]),
)
def test_exported_model_of_every_kind_reproduces_its_test_predictions(
    studies_directory, name, tmp_path
):
    predictions = read_study_table(studies_directory, name, "predictions")
    for title in MODELS[name]:
        model = export_model(studies_directory, name, title, tmp_path)
        expected = predictions.query("model == @title")
        assert model.description.name == title
        assert "the very model that the study tested" in (tmp_path / "m" / "README.md").read_text()
        grades = predict_images(studies_directory, model, expected["image_id"])
        assert [grade.score for grade in grades] == pytest.approx(list(expected["score"]), abs=1e-3)
        assert [bool(grade.refer) for grade in grades] == list(expected["refer"] == 1)


@pytest.mark.slow
def test_best_cross_validated_network_is_exported_from_the_final_fold(studies_directory):
    (final,) = studies_directory.glob(f"results/fits/*/*/{TINY}+finetune-*/fold-final")
    embedded = read_features([final / "embeddings.npz"])
    manifest = pd.read_csv(studies_directory / "results/datasets/drawn/manifest.csv")
    assert set(embedded) == set(manifest["sha256"])
    head = Head.load_fitted(final / "head.safetensors")
    expected = head.predict_batch(np.stack([embedded[sha] for sha in manifest["sha256"]]))["score"]
    model = get_study_directory(studies_directory, "grader_gpu") / "model"
    grades = predict_images(studies_directory, Model(model), manifest["image_id"])
    assert [grade.score for grade in grades] == pytest.approx(list(expected), abs=1e-3)
    assert "fitted on all the training data" in (model / "README.md").read_text()


@pytest.mark.slow
def test_custom_target_is_reported_with_its_class_names(studies_directory):
    study_directory = get_study_directory(studies_directory, "own")
    predictions = read_study_table(studies_directory, "own", "predictions")
    assert set(predictions.groupby(["model", "image_id"]).size()) == {2}
    assert set(read_study_table(studies_directory, "own", "comparisons")["model"]) == {
        "theirs",
        "pixels+GaussianNB",
    }
    assert set(read_study_table(studies_directory, "own", "protocols")["protocol"]) == {
        "fraction_0.5"
    }
    page, card = (
        (study_directory / name).read_text() for name in ("report.html", "model/README.md")
    )
    assert read_study_table(studies_directory, "own", "leaderboard")["model"][0] == "theirs"
    assert "theirs was imported, so its folds could not be checked" in page
    assert "winner, theirs, cannot be stored safely" in page
    assert {"tuning", "learning-curve"} <= {
        path.stem for path in study_directory.glob("tables/*.csv")
    }
    model = Model(study_directory / "model")
    assert (model.description.name, model.classes) == ("pixels+logistic", ("dry", "mild", "wet"))
    assert not re.search(r"\bDR\b|Proliferative", re.sub(r"base64,[^\"]*", "", page) + card)


@pytest.mark.slow
def test_predict_gives_every_input_a_row_without_torch(studies_directory, tmp_path):
    photos = tmp_path / "photos"
    shutil.copytree(studies_directory / "data", photos)
    noise = np.random.default_rng(0).integers(0, 255, (200, 200, 3), np.uint8)
    write_file(photos / "noise.jpg", encode_jpeg(noise))
    write_file(photos / "black.jpg", encode_jpeg(0 * noise))
    script = (
        "import sys; from fundusflow.cli.main import main; main(); assert 'torch' not in"
        " sys.modules"
    )
    arguments = [
        "predict",
        get_study_directory(studies_directory, "grader") / "model",
        "photos",
        "=gone.png",
        "-o",
        "grades.csv",
    ]
    arguments += ["--heatmaps", "heat", "--page", "page.html"]
    run_command(
        [sys.executable, "-c", script, *arguments],
        tmp_path,
        PYTHONPATH=str(ROOT / "workflow/scripts"),
    )
    grades = pd.read_csv(tmp_path / "grades.csv", index_col="path")
    assert grades[grades["predicted"].isna()]["status"].str.split(":").str[0].to_dict() == {
        "photos/black.jpg": "no retina",
        "photos/labels.csv": "unreadable",
        "photos/noise.jpg": "not a fundus photograph",
        "'=gone.png": "unreadable",
    }
    external = read_study_table(studies_directory, "grader", "external")
    assert list(grades["score"].dropna()) == pytest.approx(list(external["score"]), abs=1e-6)
    assert (
        len(list((tmp_path / "heat").iterdir()))
        == (tmp_path / "page.html").read_text().count("<img")
        == 48
    )


@pytest.mark.slow
def test_altered_model_is_rejected(studies_directory, tmp_path, capsys):
    model = shutil.copytree(
        get_study_directory(studies_directory, "grader") / "model", tmp_path / "model"
    )
    write_file(model / "head-0.safetensors", b"x")
    assert main(["predict", str(model), str(studies_directory / "data")]) == 1
    assert "head-0.safetensors is missing or altered" in capsys.readouterr().err


@pytest.mark.slow
def test_auxiliary_results_are_excluded_from_the_leaderboard(studies_directory):
    flaws = {"folds_by_image", "oversample_first", "augment_first", "augmented_oversample_first"}
    assert set(read_study_table(studies_directory, "hybrid", "protocols")["protocol"]) == flaws
    assert len(read_study_table(studies_directory, "hybrid", "predictions")) == 4 * 48
    official = set(read_study_table(studies_directory, "small_cnn", "protocols")["image_id"])
    assert official
    assert not official & set(
        read_study_table(studies_directory, "small_cnn", "splits")["image_id"]
    )
    tuned = (
        get_study_directory(studies_directory, "fuzzy")
        / "tables"
        / "fuzzy_cnn+finetune+fuzzy-fold0.yaml"
    )
    assert parse_rulebook(tuned.read_text()).ranges


def test_private_dataset_is_omitted_from_the_report(studies_directory):
    private, public = (
        (get_study_directory(studies_directory, name) / "report.html").read_text()
        for name in ("hybrid", "fuzzy")
    )
    audit = (studies_directory / "results/datasets/clinic/audit.html").read_text()
    for secret in ("secret0", "MRN0", "mrn0", "image/jpeg", str(studies_directory)):
        assert secret not in re.sub(r"base64,[^\"]*", "", private + audit)
    assert "image/jpeg" in public
    assert "The images are synthetic" in public
    assert "&lt;b&gt;$1&amp;$&lt;/b&gt;" in private
    assert (
        r"\textless{}b\textgreater{}\$1\&\$"
        in (get_study_directory(studies_directory, "hybrid") / "tables/subgroups.tex").read_text()
    )


def test_snakemake_audit_commands_work_after_a_run(studies_directory):
    summary = run_command(
        build_snakemake_command(studies_directory, None, "--summary"), studies_directory
    )
    assert "leaderboard.csv" in summary
    assert "update pending" not in summary
    run_command(
        build_snakemake_command(studies_directory, None, "--report", "audit.html"),
        studies_directory,
    )
    assert (studies_directory / "audit.html").stat().st_size > 100_000
