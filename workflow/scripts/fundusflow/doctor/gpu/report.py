"""Run all GPU checks in worker processes, and print their tables."""

import gc
import platform
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from multiprocessing import get_context
from textwrap import shorten

import timm
import torch

from fundusflow import __version__
from fundusflow.common.errors import TransientError
from fundusflow.common.memory import get_available_memory_mb, get_peak_memory_mb
from fundusflow.common.parallel import count_available_cores
from fundusflow.doctor.gpu import correctness, scenarios, speed
from fundusflow.doctor.gpu.cases import Case, list_recipe_cases
from fundusflow.doctor.gpu.correctness import Outcome
from fundusflow.networks import hardware
from fundusflow.networks.devices import acquire_device
from fundusflow.networks.torch_device import select_training_dtype
from fundusflow.training.settings import Finetuning

Check = Callable[[Finetuning, str], Outcome]
_THREADS_PER_WORKER = 2
_GPU_MB_PER_WORKER = 9500
_HOST_MB_PER_WORKER = 8000
_FEATURE_COLUMNS = ("fp32 error", "fp16 error", "repeats", "images/s", "GPU GB")
_TRAINING_COLUMNS = (
    *("fp32 error", "gradient error", "repeats", "resumes"),
    *("images/s", "test images/s", "GPU GB"),
)
_LABEL_WIDTH = 44


@dataclass(frozen=True)
class Row:
    """A line of the report: a check that can share the GPU, and a timing that runs alone."""

    label: str
    job: Finetuning
    check: Check | None
    timing: Check | None = None
    heading: str = "Other checks"
    columns: tuple[str, ...] = ()
    """Without columns, each cell is printed with its name."""


def check_gpu() -> str:
    """Print the tables and return a summary. Raise `TransientError` if any row fails."""
    start_time = time.monotonic()
    with acquire_device("cuda", gpu_allotted=False) as device:
        print(_describe_machine(device), flush=True)
        free_bytes, _ = torch.cuda.mem_get_info(device)
    worker_count = min(
        count_available_cores() // _THREADS_PER_WORKER,
        free_bytes // 2**20 // _GPU_MB_PER_WORKER,
        get_available_memory_mb() // _HOST_MB_PER_WORKER,
    )
    rows = [*list_network_rows(list_recipe_cases()), *list_scenario_rows()]
    outcomes = run_rows(rows, device, max(1, worker_count))
    print()
    failed_count = sum(bool(outcome.failures) for outcome in outcomes)
    host_gb = max(outcome.peak_host_mb for outcome in outcomes) / 1024
    seconds = time.monotonic() - start_time
    summary = (
        f"{len(rows) - failed_count} of {len(rows)} rows passed in {seconds:.0f} seconds, with at"
        f" most {host_gb:.1f} GB of host memory per process."
    )
    if failed_count:
        raise TransientError(summary)
    return summary


def list_network_rows(cases: Sequence[Case]) -> list[Row]:
    """Return a row for each frozen network, then for each trained one."""
    feature_rows, training_rows = [], []
    for case in cases:
        label = f"{case.recipe}: {case.job.model}, {case.job.network.size} px"
        if case.is_frozen:
            row = Row(
                label,
                case.job,
                check=correctness.check_features,
                timing=speed.time_features,
                heading="Frozen features",
                columns=_FEATURE_COLUMNS,
            )
            feature_rows.append(row)
        else:
            row = Row(
                label,
                case.job,
                check=correctness.check_training,
                timing=speed.time_training,
                heading="Training",
                columns=_TRAINING_COLUMNS,
            )
            training_rows.append(row)
    return [*feature_rows, *training_rows]


def list_scenario_rows() -> list[Row]:
    """Return the rows that use one network to check a mechanism."""
    small_job = scenarios.create_job(
        "mobilenet_v2", epochs=3, batch_size=8, flips=True, validation=0.25
    )
    # It has no batch norm, which would see one micro-batch at a time.
    transformer_job = scenarios.create_job("dinov2_small", optimizer="sgd")
    return [
        Row("Whole train and embed jobs", small_job, scenarios.check_jobs),
        Row("Training in float16", transformer_job, scenarios.check_float16_training),
        Row("Out of memory in training", transformer_job, scenarios.check_training_out_of_memory),
        Row("Out of memory in features", transformer_job, scenarios.check_features_out_of_memory),
        Row("Loader, 224 px", small_job, scenarios.check_views, speed.time_loader),
        Row("Loader, 512 px", scenarios.create_job("small_cnn", 512), None, speed.time_loader),
    ]


def run_rows(rows: Sequence[Row], device: str, worker_count: int) -> list[Outcome]:
    """Run all checks side by side, then each timing alone. Print a line for each row."""
    with ExitStack() as stack:
        workers = [
            stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
            for _ in range(worker_count)
        ]
        # A row stays on one worker, so that its timing finds the network built and warmed up.
        assigned = [workers[index % worker_count] for index in range(len(rows))]
        futures = [
            worker.submit(_run_check, row.check, row.job, device)
            for row, worker in zip(rows, assigned, strict=True)
        ]
        outcomes = [_get_outcome(future) for future in futures]
        heading = None
        for row, worker, outcome in zip(rows, assigned, outcomes, strict=True):
            if row.heading != heading:
                heading = row.heading
                print("\n" + "  ".join([heading.ljust(_LABEL_WIDTH + 8), *row.columns]))
            if row.timing and not outcome.has_crashed:
                timing = _get_outcome(worker.submit(_run_check, row.timing, row.job, device))
                outcome.cells |= timing.cells
                outcome.failures += timing.failures
            print(_format_row(row, outcome), flush=True)
    return outcomes


def _run_check(check: Check | None, job: Finetuning, device: str) -> Outcome:
    """Run in a worker, under the settings that `acquire_device` gives a job."""
    torch.set_num_threads(_THREADS_PER_WORKER)
    if device != "cpu":
        torch.cuda.set_device(device)
        torch.backends.cudnn.deterministic = True
        torch.cuda.reset_peak_memory_stats(device)
    try:
        outcome = check(job, device) if check else Outcome()
        return replace(outcome, peak_host_mb=get_peak_memory_mb())
    except Exception as error:  # One failed check must not hide the others.
        traceback.print_exc()
        return _describe_crash(error)
    finally:
        gc.collect()
        torch.cuda.empty_cache()


def _get_outcome(future: Future[Outcome]) -> Outcome:
    try:
        return future.result()
    except Exception as error:  # The worker was killed, or its CUDA context is broken.
        return _describe_crash(error)


def _describe_crash(error: Exception) -> Outcome:
    return Outcome(failures=[shorten(f"{type(error).__name__}: {error}", 300)], has_crashed=True)


def _format_row(row: Row, outcome: Outcome) -> str:
    if row.columns:
        cells = "  ".join(outcome.cells.get(name, "-").rjust(len(name)) for name in row.columns)
    else:
        cells = ", ".join(f"{name}: {value}" for name, value in outcome.cells.items())
    status = "FAILED" if outcome.failures else "ok"
    line = f"{status:8}{row.label.ljust(_LABEL_WIDTH)}  {cells}"
    return "\n        ".join([line, *outcome.failures])


def _describe_machine(device: str) -> str:
    properties = torch.cuda.get_device_properties(device)
    drivers = sorted({str(gpu.driver_version) for gpu in hardware.list_gpus()})
    dtype = str(select_training_dtype(device, "mixed")).removeprefix("torch.")
    return (
        f"fundusflow {__version__}, Python {platform.python_version()}, torch {torch.__version__},"
        f" timm {timm.__version__}\n"
        f"{properties.name}, {properties.total_memory / 2**30:.0f} GB, driver"
        f" {', '.join(drivers) or 'unknown'}, {count_available_cores()} CPU cores\n"
        f"Random weights and drawn images; training in {dtype}. This takes a few minutes."
    )
