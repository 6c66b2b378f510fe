"""Parse a job's command line, configure the process, and run the job."""

import argparse
import gc

from fundusflow.common.process import tune_process


def launch_job(arguments: list[str]) -> int:
    """Run the job that the command line describes, and return its exit status."""
    parser = argparse.ArgumentParser(description="Run one job, from the project's directory.")
    parser.add_argument("job_file", help="the JSON file with the job's settings and files")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--memory-mb", type=int, default=0, help="recorded, but not enforced")
    parser.add_argument("--gpus", dest="gpu_count", type=int, default=0)
    parser.add_argument("--log", dest="log_file", help="by default, standard error")
    options = parser.parse_args(arguments)

    tune_process()  # It must precede the import of NumPy.
    from fundusflow.jobs.runner import run_job_file

    status = run_job_file(**vars(options))
    gc.freeze()  # Avoids a full collection at exit.
    return status
