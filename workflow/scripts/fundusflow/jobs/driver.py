"""End a job when the Snakemake process that started it ends, even by `kill -9`.

Otherwise the job would run on, and the next run would start a second job on the same files.
"""

import os
import threading
import time
from contextlib import suppress

import psutil

DRIVER_PID_VARIABLE = "FUNDUSFLOW_DRIVER_PID"
_POLL_INTERVAL_SECONDS = 0.2


def exit_with_driver() -> None:
    """Start a thread that watches the driver. A job that is run by hand has none."""
    if driver_pid := os.environ.get(DRIVER_PID_VARIABLE):
        threading.Thread(target=_watch_driver, args=[int(driver_pid)], daemon=True).start()


def _watch_driver(driver_pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        driver = psutil.Process(driver_pid)
        while driver.is_running() and driver.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_POLL_INTERVAL_SECONDS)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    os._exit(1)
