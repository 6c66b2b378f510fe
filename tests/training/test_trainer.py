"""Learning rates, weight averaging, flips, checkpoints, micro-batches and determinism."""

import numpy as np
import pytest
import torch
from sklearn.metrics import cohen_kappa_score
from training_helpers import ROWS, SMALL_CNN, create_images, create_trainer, flatten_weights

from fundusflow.classifiers.base import TrainingSet
from fundusflow.fitting.fit import fit_head
from fundusflow.fitting.settings import Classifier
from fundusflow.networks.convert import export_onnx
from fundusflow.networks.pooling import pool_features
from fundusflow.networks.runtime import CpuBackbone
from fundusflow.networks.settings import Network
from fundusflow.scoring.targets import TARGETS
from fundusflow.training import gradients
from fundusflow.training import trainer as trainer_module


def limit_images_per_pass(module, max_images):
    def check_batch_size(_, inputs):
        if len(inputs[0]) > max_images:
            raise torch.OutOfMemoryError

    module.register_forward_pre_hook(check_batch_size)


def test_learning_rates_decay_by_layer_and_only_matrices_have_weight_decay(tmp_path):
    network = Network(architecture="test_vit", size=16)
    settings = {"layer_decay": 0.5, "learning_rate": 0.01, "weight_decay": 0.1}
    trainer = create_trainer(tmp_path, network=network, **settings)
    trainer.train_epoch(ROWS, 1)
    names = {id(parameter): name for name, parameter in trainer.model.named_parameters()}
    rate_and_decay = {
        names[id(parameter)].removeprefix("trunk.body."): (group["lr"], group["weight_decay"])
        for group in trainer.optimizer.param_groups
        for parameter in group["params"]
    }
    assert len(rate_and_decay) == len(names)
    assert rate_and_decay["head.1.weight"] == (0.01, 0.1)
    assert rate_and_decay["blocks.5.mlp.fc1.weight"] == (0.01, 0.1)
    assert rate_and_decay["blocks.4.mlp.fc1.bias"] == (0.01 / 2, 0)
    assert rate_and_decay["pos_embed"] == (0.01 / 2**6, 0)


def test_layer_decay_applies_to_networks_outside_timm(tmp_path):
    groups = create_trainer(tmp_path, layer_decay=0.5).optimizer.param_groups
    assert groups[0]["lr_scale"] < groups[2]["lr_scale"] < groups[-1]["lr_scale"] == 1


def test_tested_weights_are_the_moving_average_of_the_steps(tmp_path):
    settings = {"epochs": 4, "learning_rate": 0.01, "keep": "last"}
    plain = create_trainer(tmp_path, **settings)
    steps = []
    for epoch in range(1, 5):
        plain.train_epoch(ROWS, epoch)
        steps.append(flatten_weights(plain))
    averaged = create_trainer(tmp_path, average=0.5, **settings)
    averaged.fit(ROWS, ROWS[:0], tmp_path / "checkpoint")
    expected = (steps[0] + steps[1]) / 8 + steps[2] / 4 + steps[3] / 2
    assert torch.allclose(flatten_weights(averaged), expected, atol=1e-6)


def test_exported_trunk_gives_the_mean_features_of_the_mirror_images(tmp_path):
    images = create_images(SMALL_CNN.size)[:1]
    batch = torch.from_numpy(images)
    poolings = ["mean", "max", "min", "top", "bottom"]
    plain, flipping = (create_trainer(tmp_path).model.trunk for _ in range(2))
    flipping.flips = True
    with torch.no_grad():
        assert torch.equal(flipping.train()(batch)[0], plain(batch)[0])
        views = [plain(batch.flip(axes))[0].numpy() for axes in ([], [1], [2], [1, 2])]
    export_onnx(flipping, SMALL_CNN, tmp_path / "trunk.onnx")
    (actual,) = CpuBackbone(tmp_path / "trunk.onnx", 1, fp32=True)(images[0])
    expected = np.mean([pool_features([view], poolings) for view in views], axis=0)
    assert pool_features([actual], poolings) == pytest.approx(expected, abs=1e-5)
    upright = sum(map(np.flip, views, [(), 2, 3, (2, 3)]))
    assert np.array_equal(actual.reshape(64, -1).argmax(1), upright.reshape(64, -1).argmax(1))


def test_validation_runs_once_per_image_at_the_training_precision(tmp_path):
    trainer = create_trainer(tmp_path, dtype=torch.bfloat16, flips=True)
    passes = []
    trainer.model.trunk.body.register_forward_hook(
        lambda module, _, maps: passes.append((module.training, len(maps), maps.dtype))
    )
    trainer.fit(ROWS[:8], ROWS[8:], tmp_path / "checkpoint")
    assert passes == [(True, 8, torch.bfloat16), (False, 4, torch.bfloat16)]


@pytest.mark.parametrize("keep", ["best", "last"])
def test_training_interrupted_at_every_step_ends_with_the_same_result(tmp_path, monkeypatch, keep):
    settings = {"epochs": 3, "batch_size": 3, "optimizer": "adamw", "schedule": "cosine"}
    settings |= {"layer_decay": 0.8, "average": 0.5, "dropout": 0.2, "keep": keep}
    uninterrupted = create_trainer(tmp_path, **settings)
    uninterrupted.fit(ROWS[:8], ROWS[8:], tmp_path / "uninterrupted")

    monkeypatch.setattr(trainer_module, "MIN_CHECKPOINT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(trainer_module, "MAX_CHECKPOINT_TIME_FRACTION", float("inf"))
    steps_in_job = []

    def interrupt_second_step(*_):
        steps_in_job.append(1)
        if len(steps_in_job) == 2:
            raise KeyboardInterrupt

    job_count = 0
    while job_count < 20:
        job_count += 1
        steps_in_job.clear()
        resumed = create_trainer(tmp_path, **settings)
        resumed.optimizer.register_step_post_hook(interrupt_second_step)
        try:
            resumed.fit(ROWS[:8], ROWS[8:], tmp_path / "resumed")
        except KeyboardInterrupt:
            continue
        break
    assert job_count == 3 * 3
    assert resumed.history == uninterrupted.history
    assert torch.equal(flatten_weights(resumed), flatten_weights(uninterrupted))


def test_micro_batches_give_the_same_step_and_are_recorded(tmp_path):
    settings = {"optimizer": "sgd", "learning_rate": 0.5}
    whole, split = (create_trainer(tmp_path, **settings) for _ in range(2))
    limit_images_per_pass(split.model.trunk, max_images=3)
    initial_weights = flatten_weights(whole)
    whole_metrics = whole.train_epoch(ROWS[:11], 1)
    split_metrics = split.train_epoch(ROWS[:11], 1)
    assert whole_metrics["loss"] == pytest.approx(split_metrics["loss"])
    assert (flatten_weights(whole) - initial_weights).abs().max() > 1e-2
    assert torch.allclose(flatten_weights(split), flatten_weights(whole), atol=1e-6)
    assert torch.allclose(split.extract_features(ROWS), whole.extract_features(ROWS), atol=1e-5)
    assert (whole_metrics["micro_batch_size"], split_metrics["micro_batch_size"]) == (12, 3)
    assert "micro_batch_size" not in whole.describe_run()

    split.save_checkpoint(tmp_path / "checkpoint")
    whole.load_checkpoint(tmp_path / "checkpoint")
    assert whole.describe_run()["micro_batch_size"] == "3"


def test_sgd_survives_a_first_step_that_the_scaler_skips(tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "empty_like", lambda tensor: torch.full_like(tensor, torch.nan))
    trainer = create_trainer(tmp_path, dtype=torch.float16, optimizer="sgd", epochs=2)
    state = trainer.scaler.state_dict() | {"scale": 2.0**40, "backoff_factor": 2.0**-35}
    trainer.scaler.load_state_dict(state)
    initial_weights = flatten_weights(trainer)
    trainer.train_epoch(ROWS, 1)
    assert torch.equal(flatten_weights(trainer), initial_weights)
    trainer.train_epoch(ROWS, 2)
    assert 0 < (flatten_weights(trainer) - initial_weights).norm() < 1


def test_operation_without_a_deterministic_kernel_trains_and_is_recorded(tmp_path, monkeypatch):
    monkeypatch.setattr(gradients, "_NONDETERMINISTIC_DEVICE_TYPES", ("cpu",))
    trainer = create_trainer(tmp_path)
    trainer.train_epoch(ROWS, 1)
    assert "deterministic" not in trainer.describe_run()

    def call_nondeterministic_operation(*_):
        torch.zeros(2).put_(torch.tensor([0]), torch.ones(1))

    trainer.model.register_forward_pre_hook(call_nondeterministic_operation)
    trainer.train_epoch(ROWS, 1)
    assert trainer.describe_run()["deterministic"] == "false"
    assert not torch.are_deterministic_algorithms_enabled()


def test_overfitted_network_does_not_outweigh_a_frozen_backbone():
    generator = np.random.default_rng(0)
    rows = np.arange(600)
    grade = generator.integers(5, size=600)
    is_unseen = rows < 100
    is_test = rows >= 400
    memorised = np.where(is_unseen | is_test, generator.permutation(grade), grade)
    signals = np.column_stack([memorised, grade + generator.normal(0, 0.5, 600)])
    features = signals.repeat(4, axis=1) + generator.normal(0, 0.1, (600, 8))
    examples = TrainingSet(features, grade, grade, rows, rows >= 0, TARGETS["grade"], (4, 4))
    head, _ = fit_head(
        Classifier(name="cumulative"), examples.select_rows(~is_test), 0, is_unseen[:400]
    )
    predicted = head.predict_batch(features[is_test])["predicted"]
    assert cohen_kappa_score(grade[is_test], predicted, weights="quadratic") > 0.8
