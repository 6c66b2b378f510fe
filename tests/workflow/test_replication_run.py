"""The section "Beside the paper" and replication.csv, in whole runs."""

import pytest

from fundusflow.config.recipes import read_recipe
from helpers import (
    TINY,
    read_study_table,
    run_snakemake,
    write_file,
    write_photograph,
    write_random_weights,
)
from report_checks import extract_page_text
from toy_studies import get_study_directory, mark_slow_studies

RECIPES = ["hybrid", "fuzzy", "small_cnn", "efficientnet_b3", "graham_ablation"]


@pytest.mark.parametrize("recipe", mark_slow_studies(RECIPES))
def test_section_shows_every_item_of_the_recipe_under_its_number(studies_directory, recipe):
    text = extract_page_text(
        get_study_directory(studies_directory, recipe) / "report.html", "beside-the-paper"
    )
    assert "neither confirms nor refutes" in text
    about = read_recipe(recipe)["about"]
    for item in about["items"]:
        assert f"{item['number']}: {item['title']}." in text
    for question in about.get("questions", ()):
        assert f"{question['text']} In the paper, {question['published']} came first." in text


@pytest.mark.slow
def test_section_names_the_changed_settings_and_the_missing_models(studies_directory):
    text = extract_page_text(
        get_study_directory(studies_directory, "small_cnn") / "report.html", "beside-the-paper"
    )
    assert "training.epochs is 2 (120 in the recipe)" in text
    assert "did not run 3: pixels+random_forest, pixels+svm" in text


@pytest.mark.slow
def test_recipe_without_a_paper_has_no_section(studies_directory):
    assert (
        "Beside the paper"
        not in (get_study_directory(studies_directory, "grader") / "report.html").read_text()
    )
    assert read_study_table(studies_directory, "grader", "replication").empty


@pytest.mark.slow
def test_hybrid_study_in_aptos_layout_fills_every_model_that_it_ran(tmp_path):
    lines = ["id_code,diagnosis"]
    for index in range(40):
        write_photograph(
            tmp_path / "aptos" / "train_images" / f"{index:012x}.png", index, index % 5
        )
        lines.append(f"{index:012x},{index % 5}")
    write_file(tmp_path / "aptos" / "train.csv", "\n".join(lines) + "\n")
    weights = write_random_weights(tmp_path / "tiny.safetensors")
    backbone = {"name": TINY, "weights": weights, "size": 64, "label": "mobilenet_v2"}
    settings = {"backbones": [backbone], "classifiers": ["svm", "knn"], "split": {"folds": 2}}
    datasets = {"aptos": {"format": "aptos", "path": "aptos"}}
    run_snakemake(tmp_path, {"datasets": datasets, "studies": {"hybrid": settings}})
    table = read_study_table(tmp_path, "hybrid", "replication").query("source == 'Table 1'")
    measured_counts = table.dropna(subset="measured").groupby("model").size()
    assert measured_counts.to_dict() == {"mobilenet_v2+knn": 4, "mobilenet_v2+svm": 4}
