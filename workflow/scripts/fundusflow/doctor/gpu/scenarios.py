"""Checks that run once: whole jobs, running out of memory, views, and float16 training."""

import copy
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fundusflow.doctor.gpu.cases import IMAGE_COUNT, create_random_network, draw_images
from fundusflow.doctor.gpu.correctness import (
    LOADER_THREADS,
    Outcome,
    check_training,
    create_trainer,
)
from fundusflow.images.settings import Augment
from fundusflow.images.views import create_view
from fundusflow.networks.batched import ImageSource, compute_features, load_batches
from fundusflow.networks.feature_files import read_features
from fundusflow.networks.features import embed_shard
from fundusflow.networks.settings import PRETRAINED, Device, Network
from fundusflow.networks.torch_device import FP32_TOLERANCE, compute_relative_error
from fundusflow.splits.settings import format_fold_name
from fundusflow.tables.csv_files import write_table
from fundusflow.training.fold import train_fold
from fundusflow.training.settings import Finetuning, Training

_MAX_VIEW_DIFFERENCE = 0.5
"""The mean absolute difference between the GPU's and OpenCV's views, in 8-bit levels."""


def create_job(backbone: str, size: int = 224, **training: object) -> Finetuning:
    """Return a job for one of the short backbone names, with the given training settings."""
    architecture = PRETRAINED[backbone].architecture if backbone in PRETRAINED else backbone
    return Finetuning(
        model=backbone,
        network=Network(architecture=architecture, size=size),
        pooling=("mean",),
        training=Training.model_validate(training),
        augment=Augment(rotation=(0, 20), shift=0.05, flip=True, jitter=0.1),
        target="referable",
        seed=0,
        precision="mixed",
    )


def check_views(job: Finetuning, device: str) -> Outcome:
    """Compare the device's augmented views with OpenCV's."""
    images = draw_images(job.network.size)
    source = ImageSource(
        images.load_image, images.checksums, LOADER_THREADS, view=1, augment=job.augment
    )
    views = torch.cat(list(load_batches(source, device)))[:IMAGE_COUNT].cpu().numpy()
    expected = [
        create_view(images.load_image(key), key, 1, job.augment) for key in images.checksums
    ]
    difference = float(np.abs(views.astype(np.int16) - np.stack(expected)).mean())
    outcome = Outcome()
    outcome.record_error("mean difference in 8-bit levels", difference, _MAX_VIEW_DIFFERENCE)
    return outcome


def check_float16_training(job: Finetuning, device: str) -> Outcome:
    """Train with float16 and a gradient scaler, as GPUs without bfloat16 do."""
    return check_training(job, device, torch.float16)


def check_jobs(job: Finetuning, device: str) -> Outcome:
    """Run a `train` job twice, then an `embed` job on the network that it wrote."""
    images = draw_images(job.network.size)
    rows = images.create_rows(job, IMAGE_COUNT)
    rows = rows.assign(fold=0, role=np.where(rows.index % 4 == 0, "test", "train"))
    requested: Device = "cpu" if device == "cpu" else "cuda"
    outcome = Outcome()
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        write_table(rows, root / "folds.csv")
        contents = []
        for output_directory in (root / "first", root / "second"):
            output_directory.mkdir()
            train_fold(
                folds=root / "folds.csv",
                fold=format_fold_name(0),
                job=job,
                images=[images.shard],
                weights=None,
                device=requested,
                scores=output_directory / "scores.csv",
                history=output_directory / "history.csv",
                embeddings=output_directory / "embeddings.npz",
                head=output_directory / "head.safetensors",
                network=output_directory / "network",
                threads=LOADER_THREADS,
                gpu_allotted=False,
            )
            contents.append([path.read_bytes() for path in sorted(output_directory.rglob("*.*"))])
        outcome.record_condition("identical files", contents[0] == contents[1])
        embed_shard(
            images=images.shard,
            network=root / "first" / "network",
            pooling=list(job.pooling),
            features=root / "external.npz",
            threads=LOADER_THREADS,
            architecture=job.network,
            flips=job.training.flips,
            device=requested,
        )
        expected = _read_rows(root / "first" / "embeddings.npz", images.checksums)
        actual = _read_rows(root / "external.npz", images.checksums)
    outcome.record_error("embed error", compute_relative_error(actual, expected), FP32_TOLERANCE)
    return outcome


def check_features_out_of_memory(job: Finetuning, device: str) -> Outcome:
    """Compute fp32 features with less memory than a whole batch needs, and compare them."""
    images = draw_images(job.network.size)
    trunk = copy.deepcopy(create_random_network(job, device).trunk).to(device)
    source = ImageSource(images.load_image, images.checksums, LOADER_THREADS)
    expected, _ = compute_features(trunk, job.pooling, source, device, torch.float32)
    with _limit_memory_below_peak(device):
        actual, notes = compute_features(trunk, job.pooling, source, device, torch.float32)
    error = compute_relative_error([torch.from_numpy(actual)], [torch.from_numpy(expected)])
    return _describe_split(notes, error)


def check_training_out_of_memory(job: Finetuning, device: str) -> Outcome:
    """Take an fp32 step with less memory than a whole batch needs, and compare the gradients."""
    rows = draw_images(job.network.size).create_rows(job, job.training.batch_size)

    def run_step() -> tuple[list[Tensor], dict[str, str]]:
        trainer = create_trainer(job, device, torch.float32)
        trainer.train_epoch(rows, epoch=1)
        gradients = [parameter.grad for parameter in trainer.model.parameters()]
        on_cpu = [gradient.cpu() for gradient in gradients if gradient is not None]
        return on_cpu, trainer.describe_run()

    expected, _ = run_step()
    with _limit_memory_below_peak(device):
        actual, notes = run_step()
    return _describe_split(notes, compute_relative_error(actual, expected))


@contextmanager
def _limit_memory_below_peak(device: str) -> Iterator[None]:
    """Limit this process's allocator to halfway between its current and its peak memory."""
    limit_bytes = (
        torch.cuda.memory_allocated(device) + torch.cuda.max_memory_allocated(device)
    ) / 2
    total_bytes = torch.cuda.get_device_properties(device).total_memory
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(limit_bytes / total_bytes, device)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, device)


def _describe_split(notes: dict[str, str], error: float) -> Outcome:
    outcome = Outcome({"micro-batch": notes.get("micro_batch_size", "none")})
    outcome.record_condition("split recorded", "micro_batch_size" in notes)
    outcome.record_error("error", error, FP32_TOLERANCE)
    return outcome


def _read_rows(path: Path, checksums: list[str]) -> list[Tensor]:
    features = read_features([path])
    return [torch.from_numpy(features[checksum]) for checksum in checksums]
