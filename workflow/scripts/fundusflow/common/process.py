"""Configure the memory allocator, the thread pools and the lifetime of this process."""

import ctypes
import gc
import os
import signal
import sys

# Parameters of glibc's mallopt(3), and of Linux's prctl(2).
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_MMAP_MAX = -4
_PR_SET_PDEATHSIG = 1


def tune_process() -> None:
    """Configure this process to work through many images. Call it before NumPy is imported."""
    # Steps are parallel by image or by fold. Single-threaded sums make the results independent of
    # the number of cores.
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    gc.set_threshold(50_000)  # At the default, garbage collection is a quarter of import time.
    keep_freed_memory()


def keep_freed_memory(of_any_size: bool = False) -> None:
    """Make glibc reuse freed memory, which avoids page faults on the arrays of every image.

    By default this applies to blocks of up to 32 MB, and with `of_any_size` to all blocks.
    """
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_TRIM_THRESHOLD, -1 if of_any_size else 2**27)
        if of_any_size:
            libc.mallopt(_M_MMAP_MAX, 0)


def set_parent_death_signal() -> None:
    """Ask the kernel to kill this process when its parent exits. Requires Linux."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
