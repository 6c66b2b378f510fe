import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from fundusflow.classifiers.base import TrainingSet
from fundusflow.classifiers.kinds import cumulative
from fundusflow.fitting.head import Head
from fundusflow.scoring.targets import TARGETS, Target

CUSTOM_TARGET = Target(
    title="DME", classes=("a", "b", "c"), first_referred=2, disease="DME", class_of_grade=(0, 1, 2)
)


def make_two_backbone_set(signals, count=400, target=TARGETS["grade"], seed=0, widths=(20, 60)):
    """Return features of two backbones, which rise with the grade in proportion to `signals`."""
    generator = np.random.default_rng(seed)
    grade = np.arange(count) // 2 % len(target.class_of_grade)
    blocks = [
        signal * np.sin(np.arange(width)) * grade[:, None] + generator.normal(size=(count, width))
        for signal, width in zip(signals, widths, strict=True)
    ]
    features = np.hstack(blocks).astype(np.float32)
    groups = np.arange(count) // 2
    return TrainingSet(
        features, target.map_grades_to_classes(grade), grade, groups, groups >= 0, target, widths
    )


def compute_accuracy(state, test):
    return np.mean(cumulative.apply_cumulative(state, test.features).predicted == test.truth)


@pytest.mark.parametrize(
    "target", [*TARGETS.values(), CUSTOM_TARGET], ids=lambda target: target.title
)
def test_stored_head_supports_any_target(tmp_path, target):
    train, test = (make_two_backbone_set((1, 1), target=target, seed=seed) for seed in (0, 1))
    result = cumulative.fit_cumulative(train, {}, 0)
    Head("cumulative", result.state).save(tmp_path / "head")
    assert compute_accuracy(Head.load("cumulative", tmp_path / "head").state, test) > 0.9
    assert np.mean(result.held_out.logits.argmax(axis=1) == train.truth) > 0.9


@pytest.mark.parametrize("useless", [0, 1])
def test_uninformative_backbone_gets_no_weight(useless):
    state = cumulative.fit_cumulative(
        make_two_backbone_set(np.where(np.arange(2) == useless, 0, 0.7)), {}, 0
    ).state
    assert state["shares"][useless] < 0.02


def test_constant_backbone_does_not_lower_accuracy():
    train, test = (make_two_backbone_set((0, 1), seed=seed) for seed in (0, 1))
    train.features[:, :20] = 0
    assert compute_accuracy(cumulative.fit_cumulative(train, {}, 0).state, test) > 0.9


def test_backbone_with_shifted_features_is_downweighted(monkeypatch):
    state = cumulative.fit_cumulative(make_two_backbone_set((1, 0.6)), {}, 0).state
    test = make_two_backbone_set((1, 0.6), seed=1)
    test.features[:, 20:] += 2 * np.sin(np.arange(60)) + 3 * np.cos(3 * np.arange(60))
    assert compute_accuracy(state, test) > 0.8
    monkeypatch.setattr(cumulative, "NOVELTY_EXPONENT", 0)
    assert compute_accuracy(state, test) < 0.6


def test_held_out_logits_never_come_from_the_same_group():
    train = make_two_backbone_set((0, 0), widths=(20, 600))
    train.features[1::2] = train.features[::2]
    held_out = cumulative.fit_cumulative(train, {}, 0).held_out
    assert np.mean(held_out.logits.argmax(axis=1) == held_out.truth) < 0.3


def test_fit_supports_absent_classes_rare_classes_and_repeated_rows():
    train = make_two_backbone_set((1, 1))
    train = train.select_rows((train.grade != 1) & ((train.grade != 4) | (train.group == 4)))
    train = replace(train, is_original=np.arange(len(train.truth)) % 2 == 0)
    result = cumulative.fit_cumulative(train, {}, 0)
    assert list(result.held_out.truth) == list(train.truth[::2])
    assert np.isfinite(result.held_out.logits).all()
    assert (
        1
        not in cumulative.apply_cumulative(
            result.state, make_two_backbone_set((1, 1), seed=1).features
        ).predicted
    )


@pytest.mark.parametrize("count", [2, 4, 10])
def test_fit_succeeds_on_very_few_images(count):
    train = make_two_backbone_set((1, 1), count)
    output = cumulative.apply_cumulative(
        cumulative.fit_cumulative(train, {}, 0).state, train.features
    )
    assert np.isfinite(output.logits).all()
    assert set(output.predicted) <= set(train.truth)


def test_memory_grows_with_the_features_and_not_with_the_square_of_the_images():
    train = make_two_backbone_set((1, 1), 6000, widths=(100, 300))
    cumulative.fit_cumulative(train.select_rows(np.arange(50)), {}, 0)  # Imports.
    tracemalloc.start()
    cumulative.fit_cumulative(train, {}, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * train.features.nbytes
