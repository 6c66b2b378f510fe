"""Against R's ScottKnott package, and the tables of Lahmar and Idri (2022)."""

import json

import numpy as np
import pandas as pd
import pytest

from fundusflow.cli.main import main
from fundusflow.evaluation import selection
from fundusflow.evaluation.ranking import rank_fold_means
from fundusflow.evaluation.scott_knott import build_fold_test, cluster_models, estimate_error_term
from fundusflow.evaluation.settings import Ranking
from fundusflow.evaluation.shape import SplitShape
from helpers import GOLDEN, write_file

CASES = json.loads((GOLDEN / "scott_knott.json").read_text())["cases"]


def compute_clusters(scores, design, alpha):
    test = build_fold_test(estimate_error_term(scores, design, 0), alpha)
    parts = cluster_models(scores.mean(axis=1), np.arange(len(scores)), [test])
    numbers = {model: number for number, part in enumerate(parts, 1) for model in part}
    return [numbers[model] for model in range(len(scores))]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_scott_knott_matches_r(case):
    scores = np.array(list(case["scores"].values()))
    clusters = compute_clusters(scores, case["design"], case["alpha"])
    assert dict(zip(case["scores"], clusters, strict=True)) == case["clusters"]
    assert estimate_error_term(scores, case["design"], 0) == pytest.approx(
        (case["mse"] / scores.shape[1], case["df"])
    )


def test_variance_correction_adds_the_test_to_training_ratio():
    scores = np.random.default_rng(0).random((4, 5))
    corrected = estimate_error_term(scores, "corrected", 1 / 4).variance
    assert corrected / estimate_error_term(scores, "blocks", 1 / 4).variance == pytest.approx(2.25)


def test_identical_models_are_never_split():
    scores = np.array([[0.1 + 0.2, 0.7], [0.3, 0.7], [0.3, 0.7]])
    assert compute_clusters(scores, "blocks", 0.05) == [1, 1, 1]


def test_staged_selection_reproduces_the_published_tables():
    printed = pd.concat(pd.read_csv(GOLDEN / f"hybrid_table{number}.csv") for number in (1, 5))
    printed["model"] = printed["backbone"] + "+" + printed["classifier"]
    offsets = np.array([-2, -1, 0, 1, 2]) * 1.8 / np.sqrt(2.5)  # A fold SD of 1.8 points.
    means = printed.drop(columns=["backbone", "classifier"])
    scores = pd.concat(
        means.assign(fold=n, accuracy=means["accuracy"] + x) for n, x in enumerate(offsets)
    )
    parts = {row.model: (row.backbone, row.classifier) for row in printed.itertuples()}
    networks = [model for model in parts if model.endswith("end_to_end")]
    hybrids = {model: pair for model, pair in parts.items() if model not in networks}
    shape = SplitShape.from_cross_validation(5)
    ranking = Ranking(design="oneway")
    stages = selection.select_in_stages(
        lambda models: rank_fold_means(scores[scores["model"].isin(models)], ranking, shape),
        hybrids,
        networks,
    )

    best = selection.select_best_clusters(stages)
    table2 = {
        name: dict(zip(p["backbone"], p["borda_rank"], strict=True))
        for name, p in best.groupby("stage_name")
    }
    assert table2 == {
        "MLP": {"DenseNet201": 1, "InceptionResNet_V2": 2, "MobileNet_V2": 3},
        "SVM": {"MobileNet_V2": 1, "InceptionResNet_V2": 2, "DenseNet201": 3},
        "KNN": {
            "MobileNet_V2": 1,
            "VGG16": 2,
            "Inception_V3": 2,
            "InceptionResNet_V2": 3,
            "VGG19": 4,
        },
        "DT": {"MobileNet_V2": 1, "InceptionResNet_V2": 2, "DenseNet201": 3, "VGG16": 4},
    }
    assert list(best.loc[best["stage_name"] == "KNN", "points"]) == [18, 13, 13, 10, 6]
    assert selection.list_appearances(stages) == {
        "MobileNet_V2": [1, 1, 1, 3],
        "InceptionResNet_V2": [2, 2, 2, 3],
        "DenseNet201": [1, 3, 3],
        "VGG16": [2, 4],
        "Inception_V3": [2],
        "VGG19": [4],
        "ResNet50": [],
    }
    leaders = stages[stages["cluster"] == 1].groupby("stage_name")["model"].agg(list)
    assert leaders[selection.WINNERS_STAGE] == ["MobileNet_V2+SVM", "DenseNet201+MLP"]
    assert set(leaders[selection.FINAL_STAGE]) == {
        "MobileNet_V2+end_to_end",
        "DenseNet201+end_to_end",
    }


@pytest.mark.parametrize(
    "text",
    [
        "model,fold,accuracy\n=a,1,0.90\n=a,2,0.91\nb,1,0.50\nb,2,0.52\n",
        "Results\n\nModel;Fold;Accuracy;Loss\r\nb;1;0,50;3\r\nb;2;52%;3\r\n=a;1;0,90;1\r\n=a;2;91"
        " %;1\r\n",
    ],
)
def test_rank_prints_csv(tmp_path, capsys, text):
    assert (
        main(
            [
                "rank",
                str(write_file(tmp_path / "s.csv", text)),
                "--design",
                "oneway",
                "--alpha",
                "0.1",
            ]
        )
        == 0
    )
    assert capsys.readouterr().out == "model,cluster,borda_rank\n'=a,1,1\nb,2,2\n"


def test_one_fold_gives_ranks_but_no_clusters(tmp_path, capsys):
    main(["rank", str(write_file(tmp_path / "s.csv", "model,fold,accuracy\na,0,0.5\nb,0,0.9\n"))])
    assert capsys.readouterr().out == "model,cluster,borda_rank\nb,,1\na,,2\n"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1,0.9\na,1,0.8", "row 3 repeats fold 1 of a"),
        ("a,1,0.9\na,2,0.9\nb,1,0.8", "b has no row for fold 2"),
        ("a,1,high", "row 2: 'high' under accuracy is no number"),
        ("a,1,0.9\na,2,0.9\nb,1,0.8\nb,2,", "row 5 has no accuracy"),
    ],
)
def test_rank_rejects_a_malformed_table(tmp_path, capsys, rows, message):
    assert main(["rank", str(write_file(tmp_path / "s.csv", f"model,fold,accuracy\n{rows}"))]) == 1
    assert message in capsys.readouterr().err


def run_rank(tmp_path, capsys, columns, *options, more=""):
    """Rank a and b, where b has the higher numbers. Give the winner, or else the message."""
    lines = [
        ",".join([model, str(fold), *[str(value + fold / 100)] * len(columns)])
        for model, value in {"a": 0.2, "b": 0.7}.items()
        for fold in range(5)
    ]
    text = "\n".join([",".join(["model", "fold", *columns]), *lines, more])
    code = main(["rank", str(write_file(tmp_path / "s.csv", text)), *options])
    printed = capsys.readouterr()
    return printed.err if code else printed.out.splitlines()[1]


@pytest.mark.parametrize(
    ("winner", "titles"),
    [
        ("a", "miss_rate;Miss rate (%);FNR;false_negative_rate;val_loss;logLoss;NLL;Brier score"),
        ("a", "FPR;cross-entropy;top1_error;RMSE;calibration_error;fit_time"),
        ("b", "AUC-ROC;balanced_accuracy;F1 score;Cohen's kappa;test_neg_log_loss;recall_macro"),
    ],
)
def test_rank_infers_metric_direction(tmp_path, capsys, winner, titles):
    for title in titles.split(";"):
        assert run_rank(tmp_path, capsys, [title], "--metric", title) == f"{winner},1,1", title


@pytest.mark.parametrize("title", ["score", "auc_drop", "1-specificity", "negative_mse", "cost"])
def test_rank_requires_a_direction_for_an_unknown_metric(tmp_path, capsys, title):
    assert "--higher or --lower" in run_rank(tmp_path, capsys, [title], "--metric", title)
    assert "--higher or --lower" in run_rank(tmp_path, capsys, ["accuracy", title])
    assert run_rank(tmp_path, capsys, [title], "--metric", title, "--lower", title) == "a,1,1"
    assert run_rank(tmp_path, capsys, [title], "--metric", title, "--higher", title) == "b,1,1"


def test_non_metric_columns_do_not_affect_the_ranking(tmp_path, capsys):
    header = "Unnamed: 0,model,fold,accuracy,seed,epochs,accuracy_std,train_accuracy,gpus,note"
    text = f"{header}\n0,a,0,0.9,1,5,0.1,0.91,2,ok\n1,b,0,0.8,2,50,0.2,0.99,2,3\n"
    main(["rank", str(write_file(tmp_path / "s.csv", text))])
    assert capsys.readouterr().out == "model,cluster,borda_rank\na,,1\nb,,2\n"


def test_summary_rows_are_not_counted_as_folds(tmp_path, capsys):
    more = "a,mean,0.22\nb,Mean,0.72\na,Std. dev.,9\nb,std,0\na,mean \u00b1 SD,x\nAverage,,0.5"
    assert run_rank(tmp_path, capsys, ["accuracy"], more=more) == "b,1,1"
    more = "a,Mittel,0.22\nb,Mittel,0.72"
    assert "row 12: the fold 'Mittel'" in run_rank(tmp_path, capsys, ["accuracy"], more=more)


def test_duplicated_splits_are_not_independent_samples(tmp_path, capsys):
    gaps = [0.03, 0.0, 0.02, -0.01, 0.04]
    rows = [
        (m, n, f, 0.8 + index * gaps[f])
        for index, m in enumerate("ab")
        for n in range(10)
        for f in range(5)
    ]
    table = pd.DataFrame(rows, columns=["model", "repeat", "fold", "accuracy"])
    path = tmp_path / "s"
    table.to_csv(path, index=False)
    main(["rank", str(path)])
    table.assign(fold=table.pop("repeat") * 5 + table["fold"]).to_csv(path, index=False)
    main(["rank", str(path), "--repeats", "10"])
    assert capsys.readouterr().out == "model,cluster,borda_rank\nb,1,1\na,1,2\n" * 2
