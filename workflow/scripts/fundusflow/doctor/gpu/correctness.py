"""Compare a device's features and gradients with the CPU's, and check that training repeats."""

import copy
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fundusflow.doctor.gpu.cases import create_random_network, draw_images
from fundusflow.networks.batched import FLOAT16_TOLERANCE, ImageSource, compute_features
from fundusflow.networks.torch_device import (
    FP32_TOLERANCE,
    compute_relative_error,
    disable_tf32,
    select_training_dtype,
)
from fundusflow.training.batches import BatchLoader
from fundusflow.training.model import TrainableNetwork
from fundusflow.training.settings import Finetuning
from fundusflow.training.trainer import Trainer

LOADER_THREADS = 4
"""As many as a GPU job has."""
_GRADIENT_TOLERANCE = 0.05
"""Rounding moves some activations across a ReLU's or a maximum's threshold."""
_STEPS_PER_EPOCH = 3
_MAX_LEARNING_RATE = 1e-3
"""A recipe's rate can make random weights diverge on a few drawn images."""


@dataclass
class Outcome:
    """The table cells that a check produced, by column, and what it found to be wrong."""

    cells: dict[str, str] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    has_crashed: bool = False
    peak_host_mb: int = 0

    def record_error(self, column: str, error: float, tolerance: float) -> None:
        """Add a relative error, which is a failure above `tolerance`."""
        self.cells[column] = f"{error:.0e}"
        if not error <= tolerance:
            self.failures.append(f"{column} is {error:.2g}; the tolerance is {tolerance:g}")

    def record_condition(self, column: str, is_met: bool) -> None:
        """Add a condition, which is a failure unless it is met."""
        self.cells[column] = "yes" if is_met else "NO"
        if not is_met:
            self.failures.append(f"{column}: no")


def check_features(job: Finetuning, device: str) -> Outcome:
    """Compare the device's features in fp32 and float16 with the CPU's, and compute them twice."""
    images = draw_images(job.network.size)
    model = create_random_network(job, device)
    with torch.no_grad():
        expected = model.extract_features(images.load_batch(2))
    trunk = copy.deepcopy(model.trunk).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    source = ImageSource(images.load_image, images.checksums, LOADER_THREADS)
    outcome = Outcome()
    for column, dtype, tolerance in (
        ("fp32 error", torch.float32, FP32_TOLERANCE),
        ("fp16 error", torch.float16, FLOAT16_TOLERANCE),
    ):
        features, _ = compute_features(trunk, job.pooling, source, device, dtype)
        error = compute_relative_error([torch.from_numpy(features[:2])], [expected])
        outcome.record_error(column, error, tolerance)
    repeated, _ = compute_features(trunk, job.pooling, source, device, torch.float16)
    outcome.record_condition("repeats", np.array_equal(features, repeated))
    return outcome


def check_training(job: Finetuning, device: str, dtype: torch.dtype | None = None) -> Outcome:
    """Compare a gradient with the CPU's, then repeat and resume two short epochs."""
    outcome = Outcome()
    model = create_random_network(job, device)
    on_device = copy.deepcopy(model).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    expected_features, expected_gradients = _compute_gradients(copy.deepcopy(model), job, "cpu")
    features, gradients = _compute_gradients(on_device, job, device)
    error = compute_relative_error([features], [expected_features])
    outcome.record_error("fp32 error", error, FP32_TOLERANCE)
    error = compute_relative_error(gradients, expected_gradients)
    outcome.record_error("gradient error", error, _GRADIENT_TOLERANCE)
    del on_device, gradients

    # One image short of full batches, so that an epoch has two batch sizes, as real ones do.
    row_count = _STEPS_PER_EPOCH * job.training.batch_size - 1
    rows = draw_images(job.network.size).create_rows(job, row_count)
    with tempfile.TemporaryDirectory() as directory:
        checkpoint = Path(directory, "checkpoint.pt")
        trainer = create_trainer(job, device, dtype=dtype)
        trainer.train_epoch(rows, epoch=1)
        first = _finish_training(trainer, rows)

        trainer = create_trainer(job, device, dtype=dtype)
        trainer.train_epoch(rows, epoch=1)
        trainer.save_checkpoint(checkpoint)
        second = _finish_training(trainer, rows)

        trainer = create_trainer(job, device, dtype=dtype)
        trainer.load_checkpoint(checkpoint)
        resumed = _finish_training(trainer, rows)
    outcome.record_condition("repeats", _are_equal(first, second))
    outcome.record_condition("resumes", _are_equal(second, resumed))
    if _are_equal(first, [parameter.detach() for parameter in model.parameters()]):
        outcome.failures.append("training did not change the weights")
    return outcome


def create_trainer(job: Finetuning, device: str, dtype: torch.dtype | None = None) -> Trainer:
    """Return a trainer of two epochs on the drawn images, which decodes each image afresh."""
    model = copy.deepcopy(create_random_network(job, device))
    learning_rate = min(job.training.learning_rate, _MAX_LEARNING_RATE)
    training = job.training.model_copy(
        update={"epochs": 2, "learning_rate": learning_rate, "keep": "last"}
    )
    shard = draw_images(job.network.size).shard
    return Trainer(
        model,
        job.model_copy(update={"training": training}),
        BatchLoader([shard], job.augment, device, LOADER_THREADS, cache_bytes=0),
        dtype=dtype or select_training_dtype(device, job.precision),
        scorer=lambda outputs, truth: {},
    )


def _compute_gradients(
    model: TrainableNetwork, job: Finetuning, device: str
) -> tuple[Tensor, list[Tensor]]:
    """Return one image's features and gradients, in fp32 and without dropout."""
    label = torch.ones(1, dtype=torch.int64, device=device)
    with disable_tf32():
        features = model.extract_features(draw_images(job.network.size).load_batch(1).to(device))
        model.compute_loss(model.head(features), truth=label, grade=label).backward()  # type: ignore[no-untyped-call]
    gradients = [parameter.grad for parameter in model.parameters() if parameter.grad is not None]
    return features.detach(), gradients


def _finish_training(trainer: Trainer, rows: pd.DataFrame) -> list[Tensor]:
    """Run the second epoch, and return the weights that would be tested."""
    trainer.train_epoch(rows, epoch=2)
    return [parameter.detach().cpu() for parameter in trainer.evaluated_model.parameters()]


def _are_equal(first: list[Tensor], second: list[Tensor]) -> bool:
    return all(torch.equal(left, right) for left, right in zip(first, second, strict=True))
