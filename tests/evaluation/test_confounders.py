"""Columns that predict the label are found, and columns that do not are left alone."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from fundusflow.datasets.manifest import QUALITY
from fundusflow.evaluation.confounders import estimate_stratified_auc, score_confounders
from fundusflow.scoring.targets import TARGETS

IMAGE_COUNT = 400


@pytest.fixture
def cohort():
    """Two images per patient. `Size` follows the label in 19 patients of 20."""
    generator = np.random.default_rng(0)
    patients = np.arange(IMAGE_COUNT) // 2
    truth = generator.integers(0, 2, IMAGE_COUNT // 2)[patients]
    is_large = (truth == 1) != (patients % 20 == 0)
    table = pd.DataFrame(generator.normal(size=(IMAGE_COUNT, len(QUALITY))), columns=QUALITY)
    return table.assign(
        image_id=[f"image{index}" for index in range(IMAGE_COUNT)],
        group=patients.astype(str),
        truth=truth,
        width=512,
        height=512,
        brightness=generator.normal(size=IMAGE_COUNT),
        Size=np.where(is_large, "large", "small"),
        age=generator.integers(20, 90, IMAGE_COUNT // 2)[patients].astype(str),
        record=[f"record{patient}" for patient in patients],
    )


def score_cohort(cohort, model_scores, **options):
    row_folds = cohort["group"].astype(int) % 5
    splits = pd.concat(
        cohort[["image_id"]].assign(fold=fold, role=np.where(row_folds == fold, "test", "train"))
        for fold in range(5)
    )
    rows = cohort[["image_id", "group", "truth"]].assign(
        model="model", fold=row_folds, score=model_scores
    )
    table = score_confounders(
        rows, cohort, splits, TARGETS["referable"], lambda rows: rows, **options
    )
    return table.set_index("column")


def draw_noise():
    return np.random.default_rng(1).normal(size=IMAGE_COUNT)


def test_model_that_reads_only_the_confounder_is_at_chance_within_its_values(cohort):
    is_large = cohort["Size"] == "large"
    table = score_cohort(cohort, 5 * is_large + draw_noise())
    assert list(table.index[table["is_near_model"] == 1]) == ["Size"]
    assert table["auc"]["Size"] == pytest.approx(roc_auc_score(cohort["truth"], is_large), abs=0.03)
    assert table["model_auc"]["Size"] > 0.9
    assert table["model_auc_within_low"]["Size"] < 0.5 < table["model_auc_within_high"]["Size"]


def test_column_with_one_value_per_patient_predicts_nothing(cohort):
    table = score_cohort(cohort, 2 * cohort["truth"] + draw_noise(), ignored_columns=["Size"])
    assert table["auc"]["record"] == 0.5
    assert "Size" not in table.index
    assert "image size" not in table.index
    assert not table["is_near_model"].any()


@pytest.mark.parametrize(
    ("column", "expected_name", "convert"),
    [
        (
            "age",
            "age",
            lambda numbers: [f"{n:.2f}".replace(".", ",") for n in numbers[:-1]] + ["?"],
        ),
        ("day", "day", lambda numbers: pd.to_datetime(numbers * 99, unit="D").astype(str)),
        ("width", "image size", lambda numbers: (1000 + 100 * numbers).astype(int)),
        (QUALITY[1], "image look", lambda numbers: numbers),
    ],
)
def test_numeric_confounders_are_found(cohort, column, expected_name, convert):
    numbers = 3 * cohort["truth"].to_numpy() + np.random.default_rng(2).normal(size=IMAGE_COUNT)
    cohort[column] = convert(numbers)
    table = score_cohort(cohort, 2 * cohort["truth"] + draw_noise())
    assert table["is_near_model"][expected_name] == 1
    expected_auc = roc_auc_score(cohort["truth"], numbers)
    assert table["auc"][expected_name] == pytest.approx(expected_auc, abs=0.03)


def test_stratified_auc_is_the_weighted_mean_of_scikit_learns():
    generator = np.random.default_rng(0)
    strata = generator.integers(0, 4, 200)
    is_positive = generator.random(200) < strata / 4
    scores = (is_positive + generator.normal(size=200)).round(1)
    areas, weights = [], []
    for stratum in (1, 2, 3):
        labels = is_positive[strata == stratum]
        areas.append(roc_auc_score(labels, scores[strata == stratum]))
        weights.append(labels.sum() * (~labels).sum() / len(labels))
    estimate = estimate_stratified_auc(is_positive, scores, strata, np.arange(200))
    assert estimate.value == pytest.approx(np.average(areas, weights=weights))
    assert np.isnan(estimate_stratified_auc(is_positive, scores, is_positive, strata).value)


def test_stratified_auc_interval_covers_with_correlated_images():
    generator = np.random.default_rng(0)
    covered_count = 0
    groups = np.arange(100).repeat(4)
    expected_auc = stats.norm.cdf(1.5 / np.sqrt(2))
    for _ in range(150):
        strata = generator.integers(0, 3, 100)
        is_positive = generator.random(100) < 0.2 + 0.3 * strata
        patient_scores = strata + 1.5 * is_positive + 0.8 * generator.normal(size=100)
        scores = patient_scores[groups] + 0.6 * generator.normal(size=400)
        estimate = estimate_stratified_auc(is_positive[groups], scores, strata[groups], groups)
        covered_count += estimate.low <= expected_auc <= estimate.high
    assert covered_count / 150 >= 0.92
