"""replication.csv and paper_questions.csv, on studies with known predictions."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as oracle

from analysis_helpers import assign_folds, draw_cohort, draw_predictions, write_study
from fundusflow.config.papers import load_paper
from fundusflow.config.study import Study
from fundusflow.evaluation.paper_questions import tabulate_paper_questions
from fundusflow.evaluation.replication import tabulate_replication, tabulate_stage_clusters
from fundusflow.report.replication_section import format_answer

HYBRID_NOISE = {"vgg16+svm": 0.15, "vgg16+knn": 1.5, "mobilenet_v2+svm": 1.5, "mobilenet_v2+knn": 2}


def analyse_study(directory, recipe, noise_by_model, is_official=False, target="referable"):
    generator = np.random.default_rng(0)
    cohort = draw_cohort(generator, 60, target=target)
    fold_of_image = cohort["number"] % 5
    if is_official:
        fold_of_image = np.where(fold_of_image == 0, 0, -1)
        cohort["role"] = np.where(fold_of_image == 0, "test", "train")
    splits = assign_folds(cohort, [fold_of_image])
    predictions = pd.concat(
        draw_predictions(generator, splits, model, noise, target)
        for model, noise in noise_by_model.items()
    )
    settings = {
        "paper": load_paper(Study(recipe=recipe, dataset="any", finetune=["small_cnn"])),
        "hybrids": {model: model.split("+") for model in noise_by_model if model in HYBRID_NOISE},
    }
    return write_study(directory, cohort, splits, predictions, target, **settings), predictions


@pytest.fixture(scope="module")
def hybrid_study(tmp_path_factory):
    return analyse_study(tmp_path_factory.mktemp("hybrid"), "hybrid", HYBRID_NOISE)


def test_table_is_filled_with_fold_means_for_exactly_the_models_that_ran(hybrid_study):
    analysis, predictions = hybrid_study
    table = tabulate_replication(analysis).query("statistic == 'fold_mean'")
    assert len(table) == 140
    measured = table.dropna(subset="measured").set_index(["model", "metric"])["measured"]
    assert len(measured) == 4 * len(HYBRID_NOISE)
    for model, rows in predictions.groupby("model"):
        scores = [oracle.f1_score(fold.truth, fold.predicted) for _, fold in rows.groupby("fold")]
        assert measured[model, "f1"] == pytest.approx(np.mean(scores))


def test_each_stage_clusters_only_its_own_models(hybrid_study):
    clusters = tabulate_stage_clusters(hybrid_study[0]).query("design == 'corrected'")
    svm_clusters = clusters.query("stage_name == 'svm'").set_index("model")["cluster"]
    assert svm_clusters.to_dict() == {"vgg16+svm": 1, "mobilenet_v2+svm": 2}


def test_questions_report_whether_the_published_group_ranks_first(hybrid_study):
    answers = tabulate_paper_questions(hybrid_study[0]).fillna({"measured_first": ""})
    backbone, classifier, family = (format_answer(row, 0.05) for row in answers.to_dict("records"))
    assert "In the paper, mobilenet_v2 came first. Here, vgg16 came first." in backbone
    assert "is more than chance" in backbone
    assert "adjusted for 4 possible pairs" in backbone
    assert "In the paper, svm came first. It came first here too." in classifier
    assert family.endswith("This study does not have the models to answer that.")


def test_equal_models_differ_only_by_chance(tmp_path):
    noise_by_model = {"small_cnn+finetune": 0.6, "pixels+svm": 0.6}
    analysis, _ = analyse_study(tmp_path, "small_cnn", noise_by_model)
    (answer,) = tabulate_paper_questions(analysis).to_dict("records")
    assert "could be chance" in format_answer(answer, 0.05)


@pytest.mark.parametrize("is_official", [False, True])
def test_cross_validation_and_the_official_split_never_replace_each_other(tmp_path, is_official):
    analysis, rows = analyse_study(tmp_path, "small_cnn", {"small_cnn+finetune": 0.6}, is_official)
    table = tabulate_replication(analysis).dropna(subset="measured")
    assert set(table["source"]) == ({"Table 3", "Table 4"} if is_official else {"Table 2"})
    if is_official:
        expected = oracle.confusion_matrix(rows.truth, rows.predicted, labels=[1, 0]).ravel()
        assert list(table.query("source == 'Table 3'")["measured"]) == list(expected)


def test_class_tables_hold_each_grade(tmp_path):
    analysis, rows = analyse_study(tmp_path, "fuzzy", {"vote": 0.6}, target="grade")
    table = tabulate_replication(analysis).query("source == 'Table 13'").set_index("metric")
    measured = [table["measured"][f"sensitivity_{grade}"] for grade in range(5)]
    assert measured == pytest.approx(oracle.recall_score(rows.truth, rows.predicted, average=None))
