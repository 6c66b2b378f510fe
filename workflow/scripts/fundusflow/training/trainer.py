"""The training loop.

A step depends only on the seed, its epoch, its number and the state in the checkpoint. A run that
resumes from any checkpoint therefore ends exactly like an uninterrupted one.
"""

import copy
import logging
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fundusflow.common.arrays import Array
from fundusflow.common.errors import UserError
from fundusflow.common.files import write_atomically
from fundusflow.common.parallel import show_progress
from fundusflow.networks.torch_device import (
    MicroBatcher,
    describe_device,
    disable_tf32,
    enable_autocast,
)
from fundusflow.splits.balance import oversample_classes
from fundusflow.training.batches import BatchLoader, augment_batch
from fundusflow.training.gradients import Batch, GradientComputer, count_even_batches
from fundusflow.training.model import TrainableNetwork
from fundusflow.training.optimizers import (
    compute_learning_rate,
    create_optimizer,
    update_moving_average,
)
from fundusflow.training.settings import Finetuning

MIN_CHECKPOINT_INTERVAL_SECONDS = 20.0
MAX_CHECKPOINT_TIME_FRACTION = 0.02

Scorer = Callable[[Array, Array], dict[str, float]]
"""Computes metrics from a network's outputs and the true classes."""

log = logging.getLogger(__name__)


class Trainer:
    """Trains `model` on the loader's device in `dtype`."""

    def __init__(
        self,
        model: TrainableNetwork,
        job: Finetuning,
        loader: BatchLoader,
        *,
        dtype: torch.dtype,
        scorer: Scorer,
    ) -> None:
        self.job = job
        self.settings = job.training
        self.device = loader.device
        self.dtype = dtype
        self.model = model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.evaluated_model = copy.deepcopy(model) if self.settings.average else model
        uses_scaler = dtype == torch.float16
        self.optimizer = create_optimizer(model, self.settings, uses_scaler)
        self.scaler = torch.amp.GradScaler(torch.device(self.device).type, enabled=uses_scaler)
        self.gradients = GradientComputer(
            model,
            self.scaler,
            device=self.device,
            dtype=dtype,
            batch_size=self.settings.batch_size,
        )
        self.history: list[dict[str, float]] = []
        self._loader = loader
        self._scorer = scorer
        self._inference_batcher = MicroBatcher(self.settings.batch_size)
        self._best_weights: dict[str, Tensor] | None = None
        self._step_losses: list[Tensor] = []
        self._step_outputs: list[Tensor] = []
        self._next_checkpoint_time = time.monotonic() + MIN_CHECKPOINT_INTERVAL_SECONDS

    def fit(self, train: pd.DataFrame, validation: pd.DataFrame, checkpoint: Path) -> None:
        """Train from `checkpoint` if it exists, and leave the weights to be tested in `model`."""
        if checkpoint.exists():
            self.load_checkpoint(checkpoint)
        while not self._is_finished():
            epoch = len(self.history) + 1
            metrics = {"epoch": epoch, **self.train_epoch(train, epoch, checkpoint)}
            if len(validation):
                for name, value in self._validate(validation).items():
                    metrics[f"validation_{name}"] = value
            self._check_finite(metrics)
            self.history.append(metrics)
            log.info("%s", " ".join(f"{name}={value:.4g}" for name, value in metrics.items()))
            is_best = self._count_stale_epochs()[-1] == 0
            if self.settings.keep == "best" and len(validation) and is_best:
                weights = self.evaluated_model.state_dict()
                self._best_weights = {name: tensor.clone() for name, tensor in weights.items()}
            if self._is_finished() or time.monotonic() >= self._next_checkpoint_time:
                self.save_checkpoint(checkpoint)
        self.model.zero_grad()
        self.model.load_state_dict(self._best_weights or self.evaluated_model.state_dict())
        self.evaluated_model = self.model

    def train_epoch(
        self, train: pd.DataFrame, epoch: int, checkpoint: Path | None = None
    ) -> dict[str, float]:
        """Run the steps of `epoch` that are not yet done, and return its training metrics."""
        batch_indices = self._draw_batches(train["truth"].to_numpy(), epoch)
        truth, grade = self._upload_labels(train.iloc[np.concatenate(batch_indices)])
        step_count = len(batch_indices)
        first_step = len(self._step_losses)
        start_row = sum(map(len, batch_indices[:first_step]))
        batches = self._loader.load_batches(train, batch_indices[first_step:])
        label = f"{self.job.model}, epoch {epoch} of {self.settings.epochs}"
        self.model.train()
        for step, images in enumerate(
            show_progress(batches, label, step_count - first_step), start=first_step
        ):
            rows = slice(start_row, start_row + len(images))
            start_row = rows.stop
            self._run_step(Batch(images, truth[rows], grade[rows]), epoch, step, step_count)
            if checkpoint and time.monotonic() >= self._next_checkpoint_time:
                self.save_checkpoint(checkpoint)
        loss, outputs = torch.stack(self._step_losses).mean(), torch.cat(self._step_outputs)
        self._step_losses, self._step_outputs = [], []
        return {
            "learning_rate": self._compute_rate(epoch, step_count - 1, step_count),
            **self._compute_metrics(loss, outputs, truth),
            "micro_batch_size": self.gradients.batcher.size,
        }

    @torch.no_grad()
    def extract_features(self, rows: pd.DataFrame, dtype: torch.dtype = torch.float32) -> Tensor:
        """Return the feature vectors of the rows' images, without augmentation."""
        model = self.evaluated_model.eval()
        starts = range(self.settings.batch_size, len(rows), self.settings.batch_size)
        features = []
        for images in self._loader.load_batches(rows, np.split(np.arange(len(rows)), starts)):
            with disable_tf32(), enable_autocast(self.device, dtype):
                features.append(self._inference_batcher.map_batch(model.extract_features, images))
        return torch.cat(features)

    def describe_run(self) -> dict[str, str]:
        """Return notes for the job record: the device, and whatever could change a rerun."""
        notes = describe_device(self.device, self.dtype)
        if self.gradients.batcher.is_splitting:
            notes["micro_batch_size"] = str(self.gradients.batcher.size)
        if self._inference_batcher.is_splitting:
            notes["inference_micro_batch_size"] = str(self._inference_batcher.size)
        if not self.gradients.is_deterministic:
            notes["deterministic"] = "false"
        return notes

    def _run_step(self, batch: Batch, epoch: int, step: int, step_count: int) -> None:
        # NumPy ignores trailing zeros in a seed, so step 0 would repeat the epoch's generator.
        random = np.random.default_rng([self.job.seed, epoch, step + 1])
        torch.manual_seed(int(random.integers(2**31)))
        learning_rate = self._compute_rate(epoch, step, step_count)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate * group["lr_scale"]
        images = augment_batch(batch.images, self.job.augment, random)
        result = self.gradients.compute_gradients(batch._replace(images=images))
        self.scaler.step(self.optimizer)
        self.scaler.update()
        if self.settings.average:
            # The average starts as a plain mean, so that it excludes the initial weights.
            completed_steps = (epoch - 1) * step_count + step + 1
            max_window = self.settings.average * self.settings.epochs * step_count
            update_moving_average(
                self.evaluated_model, self.model, window_steps=min(completed_steps, max_window)
            )
        self._step_losses.append(result.loss)
        self._step_outputs.append(result.outputs)

    def _draw_batches(self, truth: Array, epoch: int) -> list[Array]:
        random = np.random.default_rng([self.job.seed, epoch])
        indices = np.arange(len(truth))
        if self.settings.balance != "none":
            per_class = None if self.settings.balance == "oversample" else self.settings.balance
            indices, _ = oversample_classes(truth, 0, random, per_class)
        batch_count = count_even_batches(len(indices), self.settings.batch_size)
        return np.array_split(random.permutation(indices), batch_count)

    def _upload_labels(self, rows: pd.DataFrame) -> tuple[Tensor, Tensor]:
        truth = torch.tensor(rows["truth"].to_numpy(), device=self.device)
        grade = torch.tensor(rows["grade"].to_numpy(), device=self.device)
        return truth, grade

    @torch.no_grad()
    def _validate(self, rows: pd.DataFrame) -> dict[str, float]:
        outputs = self.evaluated_model.head(self.extract_features(rows, self.dtype))
        truth, grade = self._upload_labels(rows)
        return self._compute_metrics(self.model.compute_loss(outputs, truth, grade), outputs, truth)

    def _compute_metrics(self, loss: Tensor, outputs: Tensor, truth: Tensor) -> dict[str, float]:
        scores = self._scorer(outputs.nan_to_num().cpu().numpy(), truth.cpu().numpy())
        return {"loss": loss.item(), **scores}

    def _check_finite(self, metrics: dict[str, float]) -> None:
        if not math.isfinite(metrics["loss"] + metrics.get("validation_loss", 0)):
            raise UserError(
                f"{self.job.model} diverged in epoch {metrics['epoch']}: its loss is not finite."
                f" Divide `training.learning_rate`, now {self.settings.learning_rate:g}, by 10."
            )

    def _count_stale_epochs(self) -> list[int]:
        """Return the epochs since the best validation loss, at the start and after each epoch."""
        best_loss = math.inf
        counts = [0]
        for metrics in self.history:
            loss = metrics.get("validation_loss")
            if loss is not None and loss >= best_loss:
                counts.append(counts[-1] + 1)
            else:
                counts.append(0)
                best_loss = math.inf if loss is None else loss
        return counts

    def _is_finished(self) -> bool:
        has_stalled = self._count_stale_epochs()[-1] >= (self.settings.patience or math.inf)
        return has_stalled or len(self.history) >= self.settings.epochs

    def _compute_rate(self, epoch: int, step: int, step_count: int) -> float:
        completed_fraction = (epoch - 1 + (step + 0.5) / step_count) / self.settings.epochs
        return compute_learning_rate(self.settings, completed_fraction, self._count_stale_epochs())

    def _get_stateful_parts(self) -> dict[str, Any]:
        parts = {"model": self.model, "optimizer": self.optimizer, "scaler": self.scaler}
        if self.settings.average:
            parts["average"] = self.evaluated_model
        return parts

    def save_checkpoint(self, path: Path) -> None:
        """Write the state after the last finished step, and schedule the next checkpoint."""
        start_time = time.monotonic()
        state = {name: part.state_dict() for name, part in self._get_stateful_parts().items()}
        state |= {
            "history": self.history,
            "best_weights": self._best_weights,
            "step_losses": self._step_losses,
            "step_outputs": self._step_outputs,
            "micro_batch_size": self.gradients.batcher.size,
            "is_deterministic": self.gradients.is_deterministic,
        }
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            torch.save(state, file)
        end_time = time.monotonic()
        interval = (end_time - start_time) / MAX_CHECKPOINT_TIME_FRACTION
        self._next_checkpoint_time = end_time + max(MIN_CHECKPOINT_INTERVAL_SECONDS, interval)

    def load_checkpoint(self, path: Path) -> None:
        """Restore the state that `save_checkpoint` wrote."""
        state = torch.load(path, map_location="cpu", weights_only=True)
        for name, part in self._get_stateful_parts().items():
            if state[name]:  # A disabled scaler has no state.
                part.load_state_dict(state[name])
        self.history = state["history"]
        self._best_weights = state["best_weights"]
        self._step_losses = [loss.to(self.device) for loss in state["step_losses"]]
        self._step_outputs = [outputs.to(self.device) for outputs in state["step_outputs"]]
        self.gradients.batcher.size = state["micro_batch_size"]
        self.gradients.is_deterministic = state["is_deterministic"]
        log.info("Resuming after %d epochs and %d steps", len(self.history), len(self._step_losses))
