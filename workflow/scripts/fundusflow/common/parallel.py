"""Order-preserving parallel maps, with bounded memory and a progress bar for long jobs."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from itertools import chain
from multiprocessing import get_context
from typing import Any, TypeVar

from tqdm import tqdm

from fundusflow.common.process import set_parent_death_signal

Item = TypeVar("Item")
Result = TypeVar("Result")
_CHUNK_SIZE = 16

# Set in each forked worker by `_initialize_worker`.
_worker_function: Callable[[Any], Any]
_worker_items: Sequence[Any]


def count_available_cores() -> int:
    """Count the CPU cores that this process may use."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def show_progress(items: Iterable[Item], label: str, total: int) -> Iterable[Item]:
    """Yield `items`, and show a progress bar once they have taken a few seconds.

    The bar is updated rarely when standard error is not a terminal.
    """
    interval_seconds = 0.5 if sys.stderr.isatty() else 30
    yield from tqdm(
        items,
        desc=label,
        total=total,
        delay=max(3, interval_seconds),
        mininterval=interval_seconds,
        leave=False,
    )


def map_in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int, label: str = ""
) -> Iterable[Result]:
    """Apply `function` to `items` in a thread pool, and yield the results in order.

    Only a few results are computed ahead of the consumer. A `label` enables the progress bar.
    """
    results = _map_in_order(ThreadPoolExecutor(threads), function, items, max_pending=4 * threads)
    return show_progress(results, label, len(items)) if label else results


def map_in_processes(
    function: Callable[[Item], Result], items: Sequence[Item], processes: int, label: str
) -> Iterable[Result]:
    """Apply `function` to `items` in forked processes, and yield the results in order.

    Use it for work that holds the GIL. The workers inherit `function` and `items`, so only the
    results are pickled. Small inputs, and platforms other than Linux, use threads.
    """
    if processes == 1 or len(items) <= _CHUNK_SIZE or sys.platform != "linux":
        return map_in_threads(function, items, processes, label)
    chunk_starts = range(0, len(items), _CHUNK_SIZE)
    worker_count = min(processes, len(chunk_starts))
    pool = ProcessPoolExecutor(
        worker_count,
        mp_context=get_context("fork"),
        initializer=_initialize_worker,
        initargs=(function, items),
    )
    chunks = _map_in_order(pool, _process_chunk, chunk_starts, max_pending=2 * worker_count)
    return show_progress(chain.from_iterable(chunks), label, len(items))


def _map_in_order(
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], max_pending: int
) -> Iterator[Result]:
    with pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > max_pending:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _initialize_worker(function: Callable[[Any], Any], items: Sequence[Any]) -> None:
    global _worker_function, _worker_items
    set_parent_death_signal()
    _worker_function = function
    _worker_items = items


def _process_chunk(start: int) -> list[Any]:
    return [_worker_function(item) for item in _worker_items[start : start + _CHUNK_SIZE]]
