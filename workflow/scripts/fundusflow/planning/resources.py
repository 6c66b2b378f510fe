"""Estimate each job's memory and time, with a margin over docs/benchmarks.md, and place the job."""

import math
from dataclasses import dataclass
from typing import Any

from fundusflow.config.schema import Config
from fundusflow.fitting.settings import FitSettings
from fundusflow.networks.bundled import find_by_pooling
from fundusflow.networks.settings import PIXELS, Device, Network, Pooling, Precision
from fundusflow.training.settings import Finetuning, Training

ALL_CORES = 16
_CLUSTER_THREADS = 4
_SNAKEMAKE_MB = 200
_GPU_GFLOP_PER_SECOND = 40_000
_GPU_MIN_SECONDS_AT_224 = 0.0006
"""A pass through a light network is limited by memory bandwidth and by decoding."""
_GPU_FP32_SLOWDOWN = 4
_GPU_STARTUP_MINUTES = 10
_GPU_PROCESS_MB = 8000
_IMAGE_CACHE_MB = 2200
_LARGEST_CLASS_FRACTION = 0.75
_MAX_TRAINING_MINUTES = 24 * 60
"""A longer training continues from its checkpoint in another job."""
_PARALLEL_FOLDS_MB = 6000
_MAX_PARALLEL_FOLDS = 6
_CORE_GFLOP_PER_SECOND = 80
_TRAINING_PASSES = 3.5


@dataclass(frozen=True, kw_only=True)
class ResourceRequest:
    """What a job needs on a CPU, and on a GPU if it can use one. No value changes a result."""

    memory_mb: float = 1500
    minutes: float = 5
    threads: int = 1
    can_use_gpu: bool = False
    gpu_job_memory_mb: float = _GPU_PROCESS_MB
    """Host memory. Activations are on the GPU."""
    gpu_minutes: float = _GPU_STARTUP_MINUTES
    cpu_training_seconds: float = 0


@dataclass(frozen=True, kw_only=True)
class ExecutionEnvironment:
    """This machine or a cluster, with the device and precision that `auto` means there."""

    config: Config
    is_cluster: bool
    has_gpus: bool
    has_bf16: bool

    @property
    def device(self) -> Device:
        """The device of network jobs."""
        if self.config.device != "auto":
            return self.config.device
        return "cuda" if self.has_gpus else "cpu"

    @property
    def precision(self) -> Precision:
        """The precision of network jobs."""
        if self.config.precision != "fp32" and self.device == "cuda":
            return "mixed"
        if self.config.precision != "auto":
            return self.config.precision
        return "bf16" if self.has_bf16 else "fp32"

    def resolve_resources(self, request: ResourceRequest) -> dict[str, Any]:
        """Return the job's threads and its resources here, by Snakemake's names."""
        on_gpu = request.can_use_gpu and self.has_gpus and self.device == "cuda"
        threads, memory_mb, minutes = request.threads, request.memory_mb, request.minutes
        if on_gpu:
            threads = _CLUSTER_THREADS
            memory_mb, minutes = request.gpu_job_memory_mb, request.gpu_minutes
        if self.is_cluster:
            threads = min(threads, _CLUSTER_THREADS)
            memory_mb += _SNAKEMAKE_MB
        return {
            "threads": threads,
            "mem_mb": math.ceil(memory_mb),
            "runtime": math.ceil(minutes),
            "cpu_training_seconds": 0 if on_gpu else request.cpu_training_seconds,
            **self.config.slurm.get_job_resources(on_gpu),
        }


def _compute_relative_area(network: Network) -> float:
    return (network.size / 224) ** 2


def estimate_image_seconds(network: Network) -> float:
    """Return the approximate time that one core takes for one image's features."""
    gflop = network.gflop_at_224
    return gflop * _compute_relative_area(network) / _CORE_GFLOP_PER_SECOND


def estimate_training_seconds(network: Network, training: Training, image_count: int) -> float:
    """Return the approximate time that one core takes for one fold, without early stopping."""
    # The second term is for light networks, whose training is limited by memory bandwidth.
    image_seconds = _TRAINING_PASSES * estimate_image_seconds(network)
    image_seconds += 0.02 * _compute_relative_area(network)
    if network.gflop_at_224 < 0.5:
        image_seconds /= 2
    return 0.8 * image_count * training.epochs * image_seconds


def estimate_gpu_image_seconds(network: Network, passes: float = 1) -> float:
    """Return a GPU's time for `passes` 16-bit forward passes of one image, with a margin.

    docs/cluster.md compares the constants with measurements.
    """
    gflop = estimate_image_seconds(network) * _CORE_GFLOP_PER_SECOND
    min_seconds = _GPU_MIN_SECONDS_AT_224 * _compute_relative_area(network)
    return passes * (gflop / _GPU_GFLOP_PER_SECOND + min_seconds)


def _estimate_gpu_test_seconds(network: Network, image_count: int, *, flips: bool) -> float:
    passes = _GPU_FP32_SLOWDOWN * (4 if flips else 1)
    return image_count * estimate_gpu_image_seconds(network, passes)


def estimate_feature_count(network: Network, poolings: tuple[Pooling, ...]) -> int:
    """Return an upper bound for the usual networks. The exact count would need torch."""
    if network.architecture == PIXELS:
        return 3 * network.size**2
    if len(poolings) == 1 and (bundled := find_by_pooling(poolings)):
        return bundled.feature_count
    channel_count = 384 if network.architecture.startswith("vit_small") else 768
    return len(poolings) * (channel_count * len(network.stages) or 2048)


def estimate_table_job(
    image_count: int, model_count: int = 1, feature_count: int = 0
) -> ResourceRequest:
    """Return the resources of a job that reads tables, and `feature_count` features an image."""
    return ResourceRequest(
        memory_mb=1000 + image_count * (0.01 + 0.002 * model_count + 3e-5 * feature_count),
        minutes=10 + image_count * model_count / 20_000,
    )


def estimate_duplicates_job(image_count: int) -> ResourceRequest:
    """Return the resources of a search for duplicates."""
    return ResourceRequest(
        memory_mb=1000 + image_count * 0.06, minutes=10 + image_count / 1200, threads=ALL_CORES
    )


def estimate_image_job(image_count: int) -> ResourceRequest:
    """Return the resources of a job that crops or filters images."""
    return ResourceRequest(memory_mb=3000, minutes=10 + image_count / 300, threads=ALL_CORES)


def estimate_features_job(network: Network, image_count: int, can_use_gpu: bool) -> ResourceRequest:
    """Return the resources of a job that passes images through a network."""
    seconds = image_count * estimate_image_seconds(network)
    # Loading a network uses one core, so short jobs finish sooner in parallel.
    threads = ALL_CORES if seconds > 4 else 1
    return ResourceRequest(
        memory_mb=6000,
        minutes=15 + seconds / 60,
        threads=threads,
        can_use_gpu=can_use_gpu,
        # A network that overflows float16 runs in fp32.
        gpu_minutes=_GPU_STARTUP_MINUTES
        + _estimate_gpu_test_seconds(network, image_count, flips=False) / 60,
    )


def estimate_embed_job(network: Network, image_count: int, *, flips: bool) -> ResourceRequest:
    """Return the resources of a job that passes external images through a trained network."""
    return estimate_features_job(network, image_count * (4 if flips else 1), can_use_gpu=True)


def estimate_fit_job(
    fitting: FitSettings, *, image_count: int, feature_count: int, view_count: int, fit_count: int
) -> ResourceRequest:
    """Return the resources of a fit, which runs as many folds in parallel as memory allows."""
    # Balancing brings every class to the size of the largest.
    row_count = image_count * (len(fitting.target.classes) if fitting.views else 1 + view_count)
    fold_mb = fitting.classifier.spec.estimate_memory_mb(row_count, feature_count)
    threads = 1
    if image_count >= 2000:
        threads = max(1, min(fit_count, _MAX_PARALLEL_FOLDS, int(_PARALLEL_FOLDS_MB // fold_mb)))
    fit_minutes = (image_count / 500 + (image_count / 4000) ** 2) * max(1, feature_count / 2048) / 2
    return ResourceRequest(
        memory_mb=700 + 4e-6 * image_count * feature_count * (1 + view_count) + threads * fold_mb,
        minutes=10 + fit_count * fit_minutes,
        threads=threads,
    )


def estimate_training_job(job: Finetuning, image_count: int) -> ResourceRequest:
    """Return the resources of training a network on one fold, without early stopping."""
    network, training = job.network, job.training
    epoch_image_count = _estimate_epoch_image_count(job, image_count)
    cpu_seconds = estimate_training_seconds(network, training, epoch_image_count)
    step_seconds = estimate_gpu_image_seconds(network, passes=_TRAINING_PASSES)
    validation_seconds = training.validation * image_count * estimate_gpu_image_seconds(network)
    gpu_seconds = training.epochs * (epoch_image_count * step_seconds + validation_seconds)
    gpu_seconds += _estimate_gpu_test_seconds(network, image_count, flips=training.flips)
    image_cache_mb = min(image_count * 3e-6 * network.size**2, _IMAGE_CACHE_MB)
    activations_mb = training.batch_size * 150 * _compute_relative_area(network)
    return ResourceRequest(
        memory_mb=4500 + activations_mb + image_cache_mb,
        minutes=min(15 + cpu_seconds / 30, _MAX_TRAINING_MINUTES),
        threads=training.cpu_threads,
        can_use_gpu=True,
        gpu_job_memory_mb=_GPU_PROCESS_MB + image_cache_mb,
        gpu_minutes=min(_GPU_STARTUP_MINUTES + gpu_seconds / 60, _MAX_TRAINING_MINUTES),
        cpu_training_seconds=cpu_seconds,
    )


def _estimate_epoch_image_count(job: Finetuning, image_count: int) -> int:
    """Return the images in an epoch. The class sizes are unknown, so assume EyePACS's imbalance."""
    class_count = len(job.target.classes)
    if isinstance(job.training.balance, int):
        return class_count * job.training.balance
    if job.training.balance == "oversample":
        return round(class_count * _LARGEST_CLASS_FRACTION * image_count)
    return image_count
