"""A job does not outlive the Snakemake process that started it."""

import os
import subprocess
import sys

import psutil

from fundusflow.jobs.driver import DRIVER_PID_VARIABLE
from helpers import ROOT

JOB = """
import subprocess, time
from fundusflow.jobs.driver import exit_with_driver
exit_with_driver()
print(subprocess.Popen(["sleep", "60"]).pid, flush=True)
time.sleep(60)
"""


def test_job_and_its_children_end_when_the_driver_is_killed():
    with subprocess.Popen(["sleep", "60"]) as driver:
        environment = {
            DRIVER_PID_VARIABLE: str(driver.pid),
            "PYTHONPATH": f"{ROOT}/workflow/scripts",
        }
        with subprocess.Popen(
            [sys.executable, "-c", JOB], env=os.environ | environment, stdout=subprocess.PIPE
        ) as job:
            child = psutil.Process(int(job.stdout.readline()))
            assert job.poll() is None
            assert child.is_running()
            driver.kill()
            # The pipe closes only once the child, which inherited it, has ended too.
            job.communicate(timeout=20)
    assert job.returncode == 1
