"""The command of every rule. Run `python run_step.py --help` for its arguments."""

import os
import sys

if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(__file__))  # Under PYTHONSAFEPATH, Python does not.
    from fundusflow.jobs.launch import launch_job

    sys.exit(launch_job(sys.argv[1:]))
