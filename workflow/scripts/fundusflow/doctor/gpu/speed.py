"""Time features, training and loading on a device, and measure their peak memory."""

import copy
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace

import torch

from fundusflow.doctor.gpu.cases import create_random_network, draw_images
from fundusflow.doctor.gpu.correctness import LOADER_THREADS, Outcome, create_trainer
from fundusflow.images.views import create_view
from fundusflow.networks.batched import (
    ImageSource,
    compute_features,
    load_batches,
    select_batch_size,
)
from fundusflow.training.settings import Finetuning

TIMING_SECONDS = 0.7
_TRIAL_BATCH_COUNT = 3


def time_features(job: Finetuning, device: str) -> Outcome:
    """Time float16 features, from the shard archive to the feature rows on the host."""
    trunk = copy.deepcopy(create_random_network(job, device).trunk)
    trunk.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def extract_features(image_count: int) -> None:
        source = _create_source(job, image_count)
        compute_features(trunk, job.pooling, source, device, torch.float16)

    rate = _measure_rate(extract_features, select_batch_size(job.network.size), TIMING_SECONDS)
    return Outcome({"images/s": f"{rate:.0f}", "GPU GB": _format_peak_memory(device)})


def time_training(job: Finetuning, device: str) -> Outcome:
    """Time training steps with decoding and augmentation, then the fp32 pass that ends a fold."""
    trainer = create_trainer(job, device)
    images = draw_images(job.network.size)

    def train_epoch(image_count: int) -> None:
        trainer.train_epoch(images.create_rows(job, image_count), epoch=1)

    def run_test_pass(image_count: int) -> None:
        trainer.extract_features(images.create_rows(job, image_count)).cpu()

    batch_size = job.training.batch_size
    train_epoch(batch_size)  # The first step allocates the optimiser's state.
    training_rate = _measure_rate(train_epoch, batch_size, TIMING_SECONDS)
    trainer.model.zero_grad()
    trainer.evaluated_model.trunk.flips = job.training.flips
    test_rate = _measure_rate(run_test_pass, batch_size, TIMING_SECONDS / 3)
    cells = {"images/s": f"{training_rate:.0f}", "test images/s": f"{test_rate:.0f}"}
    return Outcome(cells | {"GPU GB": _format_peak_memory(device)})


def time_loader(job: Finetuning, device: str) -> Outcome:
    """Time the delivery of images to the device, unaltered and as augmented views."""
    images = draw_images(job.network.size)

    def measure_loader(**source_fields: object) -> str:
        def load_images(image_count: int) -> None:
            source = replace(_create_source(job, image_count), **source_fields)  # type: ignore[arg-type]
            deque(load_batches(source, device), maxlen=1)[0].cpu()

        batch_size = select_batch_size(job.network.size)
        load_images(batch_size)
        return f"{_measure_rate(load_images, batch_size, TIMING_SECONDS):.0f}"

    cells = {
        "images/s": measure_loader(),
        "views/s on the GPU": measure_loader(view=1, augment=job.augment),
        "views/s on the CPU": measure_loader(
            load_image=lambda sha256: create_view(images.load_image(sha256), sha256, 1, job.augment)
        ),
    }
    return Outcome(cells)


def _create_source(job: Finetuning, image_count: int) -> ImageSource:
    images = draw_images(job.network.size)
    checksums = list(images.create_rows(job, image_count)["sha256"])
    return ImageSource(images.load_image, checksums, LOADER_THREADS)


def _measure_rate(process: Callable[[int], None], batch_size: int, seconds: float) -> float:
    """Return the images per second of `process(image_count)`, in a run of about `seconds`."""

    def time_batches(batch_count: int) -> float:
        start_time = time.perf_counter()
        process(batch_count * batch_size)
        return (time.perf_counter() - start_time) / batch_count

    seconds_per_batch = time_batches(_TRIAL_BATCH_COUNT)
    batch_count = round(seconds / seconds_per_batch)
    if batch_count > _TRIAL_BATCH_COUNT:
        seconds_per_batch = time_batches(batch_count)
    return batch_size / seconds_per_batch


def _format_peak_memory(device: str) -> str:
    return "" if device == "cpu" else f"{torch.cuda.max_memory_reserved(device) / 2**30:.1f}"
