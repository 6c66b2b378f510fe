"""`fundusflow run`: Snakemake on this workflow, from any directory, with a short log."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from fundusflow.cli.progress import Progress
from fundusflow.common.layout import RESULTS, ROOT, STATE, USER_CACHE
from fundusflow.common.process import set_parent_death_signal
from fundusflow.config.files import read_config
from fundusflow.jobs.session import format_summary

_SCHEDULING_FLAGS = (
    "-c",
    "-j",
    "-e",
    "--cores",
    "--jobs",
    "--executor",
    "--profile",
    "--workflow-prof",
)
_HELP = """\
usage: fundusflow run [TARGET] [--configfile FILE] [Snakemake's options]

Run the workflow, redoing only what an edit touches. Without --configfile, it takes the
config.yaml in this folder, or else runs the demo.

targets:
  all                  reports, models and audits (the default)
  audit                the datasets' manifests and audits, without any network
  leaderboards         the leaderboards alone
  download             the weights, for a machine that will be offline

the usual options:
  --configfile FILE    your datasets and studies
  --cores N            how many cores to use (default: all)
  --profile slurm      run on a SLURM cluster
  --dry-run            list what would run, and why
  --forceall           compute everything again
  --directory FOLDER   work there, instead of here
  --dag, --filegraph, --detailed-summary    show the graph, for an auditor

Every option goes to Snakemake: see `snakemake --help`. Its log is in .snakemake/log/.
"""


def run(arguments: list[str]) -> int:
    """Run Snakemake with `arguments`, summarise the results, and return the exit code."""
    parser = argparse.ArgumentParser(prog="fundusflow run", add_help=False, allow_abbrev=False)
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("--configfile", "--configfiles", nargs="+", type=Path, default=[])
    parser.add_argument("-d", "--directory", type=Path, default=Path())
    options, _ = parser.parse_known_args(arguments)
    if options.help:
        print(_HELP, end="")
        return 0
    if not options.configfile and Path("config.yaml").is_file():
        return run([*arguments, "--configfile", "config.yaml"])
    # Snakemake's own message for broken YAML names neither the line nor the cause.
    configs = list(map(read_config, options.configfile or [ROOT / "config" / "config.yaml"]))
    if not any(argument.startswith(_SCHEDULING_FLAGS) for argument in arguments):
        arguments = [*arguments, "--cores", "all"]
    progress = Progress()
    exit_code = _run_snakemake(arguments, progress)
    if exit_code or not progress.has_run:
        print(*progress.get_final_lines(), sep="\n", file=sys.stderr)
        return exit_code
    datasets = _list_names(configs, "datasets")
    studies = _list_names(configs, "studies")
    print(*format_summary(options.directory / RESULTS, datasets, studies), sep="\n")
    return 0


def _list_names(configs: list[dict[str, Any]], key: str) -> list[str]:
    """Return the distinct names under `key` in all `configs`, in order."""
    names = [name for config in configs for name in config.get(key) or ()]
    return list(dict.fromkeys(names))


def _run_snakemake(arguments: list[str], progress: Progress) -> int:
    """Run Snakemake, and filter its log. Standard output, such as a graph, passes unchanged."""
    # Cluster jobs and conda look for programs beside this Python, even if it is not activated.
    os.environ["PATH"] += os.pathsep + os.path.dirname(sys.executable)
    _redirect_unwritable_cache()
    command = [
        sys.executable,
        "-P",  # Otherwise a file such as statistics.py in the working directory would be imported.
        "-m",
        "snakemake",
        "--snakefile",
        str(ROOT / "Snakefile"),
        *arguments,
    ]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        # Or Snakemake would outlive a `kill -9` of this command, and keep the results locked.
        preexec_fn=set_parent_death_signal if sys.platform == "linux" else None,
    ) as process:
        # Snakemake gets the terminal's interrupt too, and needs time to cancel its jobs.
        signal.signal(signal.SIGINT, lambda *_: progress.interrupt())
        signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        for line in process.stderr or ():
            if message := progress.read(line.rstrip()):
                print(message, file=sys.stderr, flush=True)
    return process.returncode


def _redirect_unwritable_cache() -> None:
    """Use a cache in the working directory if the user's is unwritable, as on some clusters."""
    try:
        USER_CACHE.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=USER_CACHE).close()
    except OSError:
        downloaded_weights = USER_CACHE.parent / "huggingface"
        if os.path.isdir(downloaded_weights):
            os.environ.setdefault("HF_HOME", str(downloaded_weights))
        os.environ["XDG_CACHE_HOME"] = str((STATE / "cache").resolve())
