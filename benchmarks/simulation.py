"""Studies whose truth is known, to count how often the statistics find a difference."""

import numpy as np
import pandas as pd

from fundusflow.evaluation.differences import compare_with_reference
from fundusflow.evaluation.evaluation_set import EvaluationSet
from fundusflow.evaluation.leaderboard import StudyRanking
from fundusflow.evaluation.settings import Ranking
from fundusflow.evaluation.shape import SplitShape
from fundusflow.scoring.targets import TARGETS
from fundusflow.splits.folds import assign_equal_folds

PATIENTS, FEATURES, TARGET = 300, 10, TARGETS["referable"]
PATIENT = np.arange(2 * PATIENTS) // 2
TRUTH = PATIENT % 2


def make_repeated_folds(repeats):
    def draw_test_masks(generator):
        parts = [
            assign_equal_folds(PATIENT, TRUTH, 5, generator.integers(2**31)) for _ in range(repeats)
        ]
        return [part == fold for part in parts for fold in range(5)]

    return draw_test_masks


DESIGNS = {
    "5 folds": make_repeated_folds(1),
    "5 folds, 3 repeats": make_repeated_folds(3),
    "5 folds, 10 repeats": make_repeated_folds(10),
    "4 unequal sites": lambda _: [np.digitize(PATIENT, [20, 60, 140]) == site for site in range(4)],
    "One test set, 5 runs": lambda _: [PATIENT < 100] * 5,
    "One split": lambda _: [PATIENT < 100],
}


def draw_patient_noise(generator, columns):
    """Standard normal noise, of which a patient's two images share half the variance."""
    shared = generator.normal(size=(PATIENTS, columns))[PATIENT]
    return (shared + generator.normal(size=shared.shape)) / np.sqrt(2)


def make_independent_model(generator, signal):
    """No training: a model errs on patients of its own, the same in every repeat."""
    scores = signal * (TRUTH - 0.5) + draw_patient_noise(generator, 1)[:, 0]
    return lambda is_test: scores[is_test]


def simulate_features(generator, signal):
    return signal / np.sqrt(FEATURES) * (TRUTH[:, None] - 0.5) + draw_patient_noise(
        generator, FEATURES
    )


def make_ridge_model(generator, signal):
    features = np.column_stack([simulate_features(generator, signal), np.ones(len(TRUTH))])

    def fit_and_score(is_test):
        known, goal = features[~is_test], TRUTH[~is_test] - 0.5
        weights = np.linalg.solve(known.T @ known + np.eye(FEATURES + 1), known.T @ goal)
        return features[is_test] @ weights

    return fit_and_score


def make_knn_model(generator, signal):
    features = simulate_features(generator, signal)
    distances = (features**2).sum(axis=1) - 2 * features @ features.T

    def fit_and_score(is_test):
        nearest = np.argpartition(distances[is_test][:, ~is_test], 5)[:, :5]
        return TRUTH[~is_test][nearest].mean(axis=1) - 0.5

    return fit_and_score


def make_unstable_model(generator, signal):
    """Like a network: each training run is better or worse as a whole."""
    noise = draw_patient_noise(generator, 1)[:, 0]
    return lambda is_test: (generator.normal(signal, 0.4) * (TRUTH - 0.5) + noise)[is_test]


def simulate(generator, design, learner, signals):
    """Return the predictions and the splits of a model for each signal, on features of its own."""
    tests = DESIGNS[design](generator)
    is_test = np.concatenate(tests)
    images = np.arange(len(TRUTH))
    splits = pd.DataFrame({"image_id": np.tile(images, len(tests))}).assign(
        group=np.tile(PATIENT, len(tests)),
        truth=np.tile(TRUTH, len(tests)),
        fold=np.arange(len(tests)).repeat(len(images)),
        role=np.where(is_test, "test", "train"),
    )
    models = [learner(generator, signal) for signal in signals]
    score = np.concatenate([model(test) for model in models for test in tests])
    predictions = pd.concat([splits[is_test]] * len(models)).assign(
        model=np.repeat([f"m{index}" for index in range(len(models))], is_test.sum()),
        predicted=(score > 0).astype(int),
        score=score,
        refer=(score > 0).astype(float),
        **dict.fromkeys(["p0", "p1"], np.nan),
    )
    return predictions, splits


def build_evaluation_set(predictions, splits, resample_count):
    """Return a simulated study as the workflow's statistics take it."""
    return EvaluationSet(
        name="simulated",
        kind="own",
        target=TARGET,
        image_rows=predictions,
        shape=SplitShape.from_splits(splits),
        resample_count=resample_count,
    )


def analyze(predictions, splits, resample_count):
    """Return the leaderboard, and the comparisons with the first model."""
    evaluation_set = build_evaluation_set(predictions, splits, resample_count)
    leaderboard = StudyRanking(evaluation_set, Ranking()).rank()
    return leaderboard, compare_with_reference(evaluation_set, "m0", "accuracy")
