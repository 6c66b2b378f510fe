"""The train step: one network, trained on one fold's training part and tested on the rest."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.torch import save_file

from fundusflow.classifiers.base import HeldOut
from fundusflow.common.arrays import Array
from fundusflow.common.errors import UserError
from fundusflow.common.process import keep_freed_memory
from fundusflow.fitting.calibration import compute_score, compute_softmax, fit_calibration
from fundusflow.fitting.head import NETWORK_HEAD, Head
from fundusflow.fitting.predictions import score_fold, split_by_role
from fundusflow.jobs.checkpoints import get_checkpoint_path
from fundusflow.networks.convert import export_onnx
from fundusflow.networks.devices import acquire_device
from fundusflow.networks.feature_files import TRUNK, TRUNK_WEIGHTS, write_features
from fundusflow.networks.settings import Device
from fundusflow.networks.torch_device import move_and_verify, select_training_dtype
from fundusflow.scoring.cutoffs import fit_cutoffs
from fundusflow.scoring.metrics import compute_headline_metrics
from fundusflow.scoring.targets import Target
from fundusflow.splits.folds import select_validation_rows
from fundusflow.splits.settings import FINAL, format_fold_name
from fundusflow.tables.csv_files import read_table, write_table
from fundusflow.training.batches import BatchLoader
from fundusflow.training.model import TrainableNetwork
from fundusflow.training.settings import Finetuning
from fundusflow.training.trainer import Trainer

_CURVE_METRICS = ("accuracy", "precision", "sensitivity", "f1", "auc")


def train_fold(
    *,
    folds: Path,
    fold: str,
    job: Finetuning,
    images: list[Path],
    weights: Path | None,
    device: Device,
    scores: Path,
    history: Path,
    embeddings: Path,
    head: Path,
    network: Path,
    threads: int,
    gpu_allotted: bool,
) -> dict[str, str]:
    """Train and test a network on `fold`, and return notes for the job record.

    The output directory `network` holds the trunk if this fold is the one that is shipped. An
    interrupted job leaves a checkpoint beside `scores`, from which the next job resumes. That
    holds in a forced run too, which could otherwise never outlast a cluster's time limit.
    """
    fold_table = read_table(folds)
    rows = fold_table[fold_table["fold"].map(format_fold_name) == fold]
    if rows.empty:
        raise UserError("split.by: one of its values has no usable image. Delete those rows.")
    checkpoint = get_checkpoint_path(scores)
    fold_number = rows["fold"].iloc[0]
    train, test = split_by_role(rows)
    is_validation = _select_validation_rows(train, job)
    truth = train["truth"].to_numpy()

    with acquire_device(device, gpu_allotted) as torch_device:
        if torch_device == "cpu":
            configure_cpu_training(min(threads, job.training.cpu_threads))
        torch.manual_seed(job.seed)
        model = TrainableNetwork(job, weights)
        loader = BatchLoader(images, job.augment, torch_device, threads)
        if torch_device != "cpu":
            (sample,) = loader.load_batches(train, [np.arange(2)])
            move_and_verify(model.trunk, sample.cpu(), torch_device)
        trainer = Trainer(
            model,
            job,
            loader,
            dtype=select_training_dtype(torch_device, job.precision),
            scorer=partial(_compute_curve_metrics, job.target),
        )
        trainer.fit(train[~is_validation], train[is_validation], checkpoint)
        # From here on, the network computes what `predict` will: in fp32, and with any flips.
        model.trunk.flips = job.training.flips
        train_features = trainer.extract_features(train).cpu().numpy()
        test_features = train_features[:0]
        if len(test):
            test_features = trainer.extract_features(test).cpu().numpy()

    fitted_head = _fit_head(model, job, train_features[is_validation], truth[is_validation])
    fitted_head.save(head)
    write_table(score_fold(job.model, fold_number, fitted_head, test, test_features), scores)
    checksums = [*train["sha256"], *test["sha256"]]
    write_features(embeddings, checksums, np.concatenate([train_features, test_features]))
    is_correct = fitted_head.predict_batch(train_features)["predicted"] == truth
    epochs = pd.DataFrame(trainer.history).assign(
        fitted_accuracy=is_correct[~is_validation].mean(), model=job.model, fold=fold_number
    )
    write_table(epochs, history)
    network.mkdir()
    if fold_number == FINAL or fold_table["fold"].nunique() == 1:
        export_onnx(model.trunk.cpu(), job.network, network / TRUNK)
        if torch_device != "cpu":
            _save_trunk_weights(model, network / TRUNK_WEIGHTS)
    checkpoint.unlink()
    return trainer.describe_run()


def configure_cpu_training(threads: int) -> None:
    """Set torch's thread count, and keep freed activations for the next step to reuse."""
    torch.set_num_threads(threads)
    keep_freed_memory(of_any_size=True)


def _save_trunk_weights(model: TrainableNetwork, path: Path) -> None:
    # safetensors stores neither channels-last nor shared tensors.
    tensors = {
        name: tensor.clone(memory_format=torch.contiguous_format)
        for name, tensor in model.trunk.state_dict().items()
    }
    save_file(tensors, path)


def _select_validation_rows(train: pd.DataFrame, job: Finetuning) -> Array:
    groups, truth = train["group"].to_numpy(), train["truth"].to_numpy()
    is_validation = select_validation_rows(groups, truth, job.training.validation, job.seed)
    if is_validation.all():
        raise UserError(
            f"{job.model}: {len(set(groups))} groups in a training part are too few to hold out"
            f" {job.training.validation:.0%}. Use more patients."
        )
    return is_validation


def _fit_head(model: TrainableNetwork, job: Finetuning, features: Array, truth: Array) -> Head:
    """Export the dense layers, and fit cut-offs and calibration on the validation rows."""
    state = model.export_head_state()
    if job.training.loss == "regression":
        grades = Head(NETWORK_HEAD, state).apply_classifier(features).logits[:, 0]
        state["cutoffs"] = fit_cutoffs(grades, truth, len(job.target.classes))
    if len(truth):
        held_out = HeldOut(Head(NETWORK_HEAD, state).apply_classifier(features).logits, truth)
        state |= fit_calibration(held_out, job.target)
    return Head(NETWORK_HEAD, state)


def _compute_curve_metrics(target: Target, outputs: Array, truth: Array) -> dict[str, float]:
    if outputs.shape[1] == 1:  # Regression has no cut-offs yet, so the nearest grade is used.
        grade_logits = -((outputs - np.arange(len(target.class_of_grade))) ** 2)
        predicted = target.map_grades_to_classes(grade_logits.argmax(axis=1))
        grade_to_class = np.eye(len(target.classes))[list(target.class_of_grade)]
        probabilities = compute_softmax(grade_logits) @ grade_to_class
    else:
        predicted = outputs.argmax(axis=1)
        probabilities = compute_softmax(outputs)
    metrics = compute_headline_metrics(
        truth, predicted, compute_score(probabilities), probabilities
    )
    return {name: float(metrics[name][0]) for name in _CURVE_METRICS}
