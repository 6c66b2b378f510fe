"""Metrics against scikit-learn, and their aggregation to eyes and patients."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as oracle

from fundusflow.evaluation.evaluation_set import EvaluationSet
from fundusflow.evaluation.leaderboard import StudyRanking
from fundusflow.evaluation.metric_tables import Predictions, compute_metrics_by
from fundusflow.evaluation.settings import Ranking
from fundusflow.evaluation.shape import SplitShape
from fundusflow.evaluation.units import aggregate_to_unit
from fundusflow.scoring.metrics import compute_headline_metrics
from fundusflow.scoring.targets import TARGETS, Target

BINARY = TARGETS["referable"]


def build_own_target(classes, first_referred):
    return Target(
        title="oedema",
        classes=[f"stage {label}" for label in range(classes)],
        first_referred=first_referred,
        disease="oedema",
        class_of_grade=range(classes),
        column="DME",
    )


def compute_with_scikit_learn(rows, target, weights):
    """Every metric, with NaN where the docs call it undefined."""
    truth = rows["truth"]
    predicted = rows["predicted"]
    labels = range(len(target.classes))
    given = {"sample_weight": weights}

    def compute_auc(is_positive, score):
        is_mixed = is_positive.nunique() == 2
        return oracle.roc_auc_score(is_positive, score, **given) if is_mixed else np.nan

    def compute_rates(is_positive, is_called):
        cells = oracle.confusion_matrix(is_positive, is_called, labels=[False, True], **given)
        (tn, fp), (fn, tp) = cells
        return {"sensitivity": tp / (tp + fn), "specificity": tn / (tn + fp)}

    kappa = oracle.cohen_kappa_score(truth, predicted, weights="quadratic", labels=labels, **given)
    expected = {
        "accuracy": oracle.accuracy_score(truth, predicted, **given),
        "qwk": kappa if truth.nunique() > 1 else np.nan,
    }
    referral = compute_rates(truth >= target.first_referred, rows["refer"] == 1)
    expected |= {f"referral_{name}": value for name, value in referral.items()}
    precision, _, f1, support = oracle.precision_recall_fscore_support(
        truth, predicted, labels=labels, zero_division=np.nan, **given
    )
    each = pd.DataFrame([compute_rates(truth == label, predicted == label) for label in labels])
    each = each.assign(precision=precision, f1=f1)
    if len(labels) == 2:
        undefined = {} if truth.any() else {"precision": np.nan, "f1": np.nan}
        return (
            expected
            | dict(each.loc[1])
            | undefined
            | {"auc": compute_auc(truth == 1, rows["score"])}
        )

    each["auc"] = [compute_auc(truth == label, rows[f"p{label}"]) for label in labels]
    expected |= {f"{name}_{label}": each[name][label] for name in each for label in labels}
    for prefix, average in {"": "macro", "weighted_": "weighted"}.items():
        values = oracle.precision_recall_fscore_support(
            truth, predicted, average=average, zero_division=0, **given
        )
        names = (prefix + name for name in ("precision", "sensitivity", "f1"))
        expected |= dict(zip(names, values, strict=False))
    expected["sensitivity"] = oracle.balanced_accuracy_score(truth, predicted, **given)
    occurring = oracle.multilabel_confusion_matrix(truth, predicted, **given)
    expected["specificity"] = np.nanmean(occurring[:, 0, 0] / occurring[:, 0].sum(axis=1))
    expected["auc"] = each["auc"].mean()
    for name in ("specificity", "auc"):
        shares = support * each[name].notna()
        expected[f"weighted_{name}"] = (each[name] * shares).sum() / shares.sum()
    for screen, first in target.screens.items():
        scores = compute_rates(truth >= first, predicted >= first) | {
            "accuracy": oracle.accuracy_score(truth >= first, predicted >= first, **given),
            "auc": compute_auc(truth >= first, rows["score"]),
        }
        expected |= {f"{screen}_{name}": value for name, value in scores.items()}
    return expected


def draw_rows(generator, classes, count=40):
    """Truth and predictions each lack some classes, or all but one."""
    truth, predicted = (
        generator.choice(generator.choice(classes, generator.integers(1, 2 * classes)), count)
        for _ in range(2)
    )
    counts = generator.integers(1, 4, (count, classes))  # Few values, so scores tie.
    probabilities = counts / counts.sum(axis=1, keepdims=True)
    return (
        pd.DataFrame(probabilities)
        .add_prefix("p")
        .assign(
            model="m",
            fold=0,
            truth=truth,
            predicted=predicted,
            score=probabilities @ np.arange(classes),
            refer=generator.integers(2, size=count),
        )
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("target", "cases"),
    [
        (BINARY, 25),
        (TARGETS["grade"], 15),
        (build_own_target(3, 2), 15),
        (build_own_target(12, 11), 3),
    ],
)
def test_every_metric_matches_scikit_learn_with_classes_absent(target, cases):
    for generator in map(np.random.default_rng, range(cases)):
        rows = draw_rows(generator, len(target.classes))
        weights = generator.integers(1, 4, 40)
        metrics = Predictions.from_rows(rows, target).compute_metrics(1.0 * weights[None])
        ours = {name: values[0] for name, values in metrics.items()}
        del ours["calibration_error"]  # scikit-learn has none.
        assert ours == pytest.approx(compute_with_scikit_learn(rows, target, weights), nan_ok=True)


def test_score_only_model_has_only_score_based_metrics():
    target = build_own_target(12, 3)
    rows = draw_rows(np.random.default_rng(0), 12, 200)
    rows["truth"] = np.arange(200) % 12
    both_models = pd.concat([rows, rows[["fold", "truth", "score"]].assign(model="z")])
    metrics = compute_metrics_by(both_models, ["model"], target).set_index("model")
    whole, score_only = metrics.loc["m"], metrics.loc["z"]
    assert dict(score_only.dropna()) == dict(whole[["referable_auc"]])
    assert whole["auc_11"] == pytest.approx(oracle.roc_auc_score(rows["truth"] == 11, rows["p11"]))


def test_undefined_metric_is_not_zero():
    zeros = np.zeros(4, int)
    scores = compute_headline_metrics(zeros, zeros, zeros, np.eye(2)[zeros])
    assert {name for name, value in scores.items() if not np.isnan(value[0])} == {
        "accuracy",
        "specificity",
    }


def test_kappa_counts_an_absent_middle_grade():
    truth = np.array([0, 0, 1, 4, 4])
    predicted = np.array([0, 1, 4, 4, 1])
    expected = oracle.cohen_kappa_score(truth, predicted, weights="quadratic", labels=range(5))
    assert compute_headline_metrics(truth, predicted, truth, np.eye(5)[truth])["qwk"][
        0
    ] == pytest.approx(expected)


def simulate(generator, models, patients=200):
    """Equal models that are right for 80% of patients, with a patient's two images alike."""
    truth = np.arange(2 * patients) // 2 % 2
    ids = np.arange(2 * patients)
    tables = []
    for model in range(models):
        predicted = np.where((generator.random(patients) < 0.8).repeat(2), truth, 1 - truth)
        columns = {"truth": truth, "predicted": predicted, "score": predicted, "refer": np.nan}
        rows = pd.DataFrame(
            {"model": f"m{model}", "image_id": ids, "fold": ids // 4 % 2, **columns}
        )
        tables.append(rows.assign(p0=1.0 - predicted, p1=1.0 * predicted))
    return pd.concat(tables).assign(group=lambda rows: rows["image_id"] // 2)


def build_set(rows, resample_count=1000):
    shape = SplitShape.from_cross_validation(2)
    return EvaluationSet("simulated", "own", BINARY, rows, "image", shape, resample_count)


def test_repeated_predictions_do_not_narrow_an_interval():
    once = simulate(np.random.default_rng(0), 1)
    again = pd.concat(
        once.assign(fold=2 * n + once["image_id"] // (4 * 3**n) % 2) for n in range(4)
    )
    single, repeated = (build_set(rows).estimate_metrics("m0") for rows in (once, again))
    for metric in ("accuracy", "auc", "qwk", "f1"):
        assert repeated[metric].low == pytest.approx(single[metric].low, abs=0.005)


def test_bootstrap_resamples_patients():
    rows = simulate(np.random.default_rng(0), 1)
    accuracy = (rows["predicted"] == rows["truth"]).mean()
    resampled = build_set(rows).resampled_metrics["m0"]["accuracy"]
    assert resampled.std() == pytest.approx(np.sqrt(accuracy * (1 - accuracy) / 200), rel=0.07)


def test_bootstrap_interval_coverage_is_at_least_92_percent():
    generator = np.random.default_rng(0)
    is_covered = []
    for _ in range(150):
        estimates = build_set(simulate(generator, 1, patients=40), 200).estimate_metrics("m0")
        kappa, f1 = estimates["qwk"], estimates["f1"]
        is_covered.append([kappa.low <= 0.6 <= kappa.high, f1.low <= 0.8 <= f1.high])
    assert np.mean(is_covered, axis=0).min() >= 0.92


def test_selection_bias_is_corrected_for_28_equal_models():
    generator = np.random.default_rng(0)
    naive = []
    corrected = []
    for _ in range(12):
        evaluation_set = build_set(simulate(generator, 28), resample_count=60)
        naive.append(evaluation_set.pooled_metrics["accuracy"].max())
        corrected.append(StudyRanking(evaluation_set, Ranking()).estimate_corrected_metric())
    assert np.mean(naive) > 0.84
    assert np.mean(corrected) == pytest.approx(0.8, abs=0.015)


def build_patient_rows(**columns):
    rows = pd.DataFrame({"image_id": list("abcd"), "eye": ["left", "left", "right", "right"]})
    defaults = {"model": "m", "fold": 0, "patient": "p", "group": "p", "is_ungradable": False}
    defaults |= {"truth": 1, "predicted": 0, "p0": 0.5, "p1": 0.5, "refer": 0.0, "margin": -1.0}
    return rows.assign(**defaults | columns)


def test_eye_score_is_the_image_mean_and_patient_score_is_the_worse_eye():
    rows = build_patient_rows(
        truth=[0, 0, 1, 1], score=[0.1, 0.3, 0.4, 0.9], predicted=[0, 0, 0, 1]
    )
    eyes, patients = (aggregate_to_unit(rows, unit, BINARY) for unit in ("eye", "patient"))
    columns = ["truth", "predicted", "score"]
    assert eyes[columns].to_numpy().ravel() == pytest.approx([0, 0, 0.2, 1, 1, 0.65])
    assert patients[columns].to_numpy().ravel() == pytest.approx([1, 1, 0.65])


def test_eye_referral_uses_the_threshold_of_its_model():
    """An ensemble's margin is its members' median, so it does not follow from its score."""
    rows = build_patient_rows(score=[0.9, 0.7, 0.2, 0.1], margin=[0.1, -0.2, 0.3, -0.1])
    assert list(aggregate_to_unit(rows, "eye", BINARY)["refer"]) == [0, 1]
    assert list(aggregate_to_unit(rows, "patient", BINARY)["refer"]) == [1]
    assert aggregate_to_unit(rows.assign(margin=np.nan), "patient", BINARY)["refer"].isna().all()


def test_eye_is_ungradable_only_if_all_its_images_are():
    rows = build_patient_rows(score=0.5, is_ungradable=[True, False, True, True])
    assert list(aggregate_to_unit(rows, "eye", BINARY)["is_ungradable"]) == [False, True]
    assert list(aggregate_to_unit(rows, "patient", BINARY)["is_ungradable"]) == [True]
