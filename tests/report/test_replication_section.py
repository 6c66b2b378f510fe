"""The hybrid paper's stages, rendered from a study with known predictions."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from analysis_helpers import assign_folds, draw_cohort, draw_predictions, write_study
from fundusflow.config.papers import build_paper_comparison, load_paper
from fundusflow.config.recipes import apply_recipe
from fundusflow.config.study import Study
from fundusflow.evaluation.study_tables import TABLES
from fundusflow.report.files import StudyFiles
from fundusflow.report.page import Figure, Table, Text
from fundusflow.report.replication_section import build_replication
from fundusflow.report.results import Results
from fundusflow.tables.csv_files import write_table

NETWORK = "vgg16+finetune"
NOISE_BY_HYBRID = {"vgg16+svm": 0.2, "vgg16+knn": 0.3, "resnet50+svm": 2, "resnet50+knn": 2}
TABLE_FILES = [
    *("metrics.csv", "leaderboard.csv", "selection.csv", "stage_clusters.csv"),
    *("replication.csv", "paper_questions.csv", "protocol_metrics.csv"),
]


@pytest.fixture(scope="module")
def blocks(tmp_path_factory):
    directory, random = tmp_path_factory.mktemp("hybrid"), np.random.default_rng(0)
    study = Study.model_validate(apply_recipe({"recipe": "hybrid", "dataset": "clinic"}))
    cohort = draw_cohort(random, 60)
    splits = assign_folds(cohort, [cohort["number"] % 5])
    predictions = pd.concat(
        draw_predictions(random, splits, model, noise)
        for model, noise in (NOISE_BY_HYBRID | {NETWORK: 0.5}).items()
    )
    hybrids = {model: model.split("+") for model in NOISE_BY_HYBRID}
    settings = {"paper": load_paper(study), "hybrids": hybrids, "networks": [NETWORK]}
    analysis = write_study(directory, cohort, splits, predictions, **settings)
    for name in TABLE_FILES:
        write_table(TABLES[name](analysis), directory / name)
    files = StudyFiles.model_construct(
        statistics=[directory / name for name in TABLE_FILES],
        cohort=directory / "cohort.csv",
        splits=directory / "splits.csv",
    )
    results = Results(study, [SimpleNamespace(name="clinic", format="aptos")], files)
    return list(build_replication(results, build_paper_comparison(study)))


def get_rows(blocks, name):
    return next(block.rows for block in blocks if isinstance(block, Table) and block.name == name)


def test_each_stage_has_a_scott_knott_plot(blocks):
    figures = [block for block in blocks if isinstance(block, Figure)]
    assert [panel.name for figure in figures for panel in figure.panels] == [
        "paper-figure-2-knn",
        "paper-figure-2-svm",
        "paper-figure-3-winners",
        "paper-figure-4-winners-and-networks",
    ]


def test_borda_table_has_the_published_and_the_measured_ranks(blocks):
    rows = get_rows(blocks, "paper-table-2")
    knn_ranks = {(row["From"], row["Rank"]): row["knn"] for row in rows}
    assert knn_ranks["Paper", 2] == "vgg16 and inception_v3"
    assert knn_ranks["Here", 1] == "vgg16"


def test_appearances_equal_the_papers_table_3(blocks):
    rows = {row.pop("Backbone"): list(row.values()) for row in get_rows(blocks, "paper-table-3")}
    assert rows == {
        "mobilenet_v2": [4, "1, 1, 1, 3", None, ""],
        "inception_resnet_v2": [4, "2, 2, 2, 3", None, ""],
        "densenet201": [3, "1, 3, 3", None, ""],
        "vgg16": [2, "2, 4", 2, "1, 1"],
        "inception_v3": [1, "2", None, ""],
        "vgg19": [1, "4", None, ""],
        "resnet50": [0, "", 0, ""],
    }


def test_a_small_tree_in_the_papers_layout_counts_as_other_data(blocks):
    texts = " ".join(block.words for block in blocks if isinstance(block, Text))
    assert "The data differ" in texts
    assert "Of the paper's 35 models, this study did not run 30" in texts
