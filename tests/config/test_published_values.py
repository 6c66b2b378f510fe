"""The published values are transcribed correctly, and each recipe's items refer to them."""

from pathlib import Path

import pandas as pd
import pytest

from fundusflow.common.layout import RECIPES
from fundusflow.config.models import list_models
from fundusflow.config.papers import build_paper_comparison, load_paper
from fundusflow.config.recipes import apply_recipe
from fundusflow.config.study import Study

GOLDEN = Path(__file__).parents[1] / "golden"
PUBLISHED_RECIPES = sorted(path.stem for path in (RECIPES / "published").glob("*.yaml"))
CLASSIFIERS = {"DT": "decision_tree", "end_to_end": "finetune"}


def build_study(recipe, **settings):
    return Study.model_validate(apply_recipe({"recipe": recipe, "dataset": "any", **settings}))


def load_values(recipe, source):
    tables = [table for table in load_paper(build_study(recipe)).tables if table.source == source]
    values = pd.DataFrame(value for table in tables for value in table.list_values())
    return values.set_index(["model", "metric"])["published"]


@pytest.mark.parametrize("number", [1, 5])
def test_hybrid_values_equal_the_golden_tables(number):
    expected = {}
    for row in pd.read_csv(GOLDEN / f"hybrid_table{number}.csv").to_dict("records"):
        backbone = row.pop("backbone").replace("InceptionResNet", "inception_resnet").lower()
        classifier = row.pop("classifier")
        model = f"{backbone}+{CLASSIFIERS.get(classifier, classifier.lower())}"
        expected |= {(model, metric): percent / 100 for metric, percent in row.items()}
    assert load_values("hybrid", f"Table {number}").to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("number", range(7, 14))
def test_fuzzy_class_tables_average_to_table_6(number):
    averages = load_values("fuzzy", "Table 6")
    values = load_values("fuzzy", f"Table {number}").reset_index()
    values["metric"] = values["metric"].str.rpartition("_")[0]
    for key, mean in values.groupby(["model", "metric"])["published"].mean().items():
        assert mean == pytest.approx(averages[key], abs=1e-4)


def test_small_cnn_confusion_matrix_gives_its_metrics():
    counts = load_values("small_cnn", "Table 3")["small_cnn+finetune"]
    accuracy = (counts["true_positives"] + counts["true_negatives"]) / counts.sum()
    published = load_values("small_cnn", "Table 4")["small_cnn+finetune"]
    assert accuracy == pytest.approx(published["accuracy"], abs=1e-4)


@pytest.mark.parametrize("recipe", PUBLISHED_RECIPES)
def test_recipe_runs_exactly_the_models_of_its_paper_and_shows_every_table(recipe):
    study = build_study(recipe)
    models = list_models(study)
    comparison = build_paper_comparison(study)
    tables = load_paper(study).tables
    published_models = {value.model for table in tables for value in table.list_values()}
    assert published_models == {*models.fitted, *models.ensembles} - {"fuzzy_cnn+finetune"}
    assert {table.source for table in tables} <= {item.number for item in comparison.items}
    assert comparison.changed_settings == ()
    assert comparison.leakage_protocol in (None, *study.leakage_protocols)


def test_changed_settings_are_named_with_both_values():
    finetune = [{"name": "efficientnet_b3", "size": 160}]
    study = build_study("efficientnet_b3", finetune=finetune, training={"epochs": 5})
    assert build_paper_comparison(study).changed_settings == (
        "training.epochs is 5 (30 in the recipe)",
        "finetune.efficientnet_b3.size is 160 (not set in the recipe)",
    )


def test_recipe_without_a_paper_has_no_comparison():
    study = build_study("grader")
    assert build_paper_comparison(study) is None
    assert load_paper(study).tables == ()
