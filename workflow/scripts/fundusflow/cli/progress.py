"""Turn Snakemake's log into a line for each finished job."""

import re
from collections import deque

_ERROR_PREFIX = "fundusflow: "
_SUBJECT_WILDCARDS = (
    "study",
    "model",
    "backbone",
    "weights",
    "images",
    "pool",
    "dataset",
    "cohort",
)
_IGNORED_PREFIXES = ("Using workflow specific profile", "Command 'set -e")
_MAX_RECENT_LINES = 25


class Progress:
    """A parser of Snakemake's log that keeps the progress and the error messages."""

    def __init__(self) -> None:
        self.has_run = False
        """Whether this was a run, and no graph, summary or dry run."""
        self._subject_by_job_id: dict[str, str] = {}
        self._job_id = ""
        self._log_path = ""
        self._finished_jobs: dict[str, None] = {}
        """An ordered set, which holds several jobs after a job group on a cluster."""
        self._error_lines: dict[str, None] = {}
        self._is_in_error = False
        self._is_interrupted = False
        self._recent_lines: deque[str] = deque(maxlen=_MAX_RECENT_LINES)

    def read(self, line: str) -> str | None:
        """Parse one line of the log, and return the text to display, or None."""
        if not line.startswith(_IGNORED_PREFIXES):
            self._recent_lines.append(line)
        # An error message may span several lines, and ends at an empty line.
        if line.startswith(_ERROR_PREFIX):
            self._is_in_error = True
        elif not line:
            self._is_in_error = False
        if self._is_in_error:
            self._error_lines[line] = None
        elif line.startswith("Nothing to be done"):
            self.has_run = True
            return "Nothing to do: every result is up to date."
        elif match := re.fullmatch(r"\s+jobid: (\d+)", line):
            self._job_id = match[1]
        elif match := re.fullmatch(r"\s+wildcards: (.*)", line):
            self._subject_by_job_id[self._job_id] = _format_subject(match[1])
        elif match := re.fullmatch(r"Finished jobid: (\d+) \(Rule: (.*)\)", line):
            job_id, rule = match.groups()
            subject = self._subject_by_job_id.get(job_id, "")
            self._finished_jobs[f"{rule} {subject}".strip()] = None
        elif match := re.search(r"with SLURM jobid (\d+)", line):
            return f"Submitted SLURM job {match[1]}"
        elif match := re.search(r"(\d+) of (\d+) steps .* done", line):
            self.has_run = True
            finished_count, total_count = match.groups()
            job_names = "; ".join(self._finished_jobs)
            self._finished_jobs.clear()
            return f"[{finished_count.rjust(len(total_count))}/{total_count}] {job_names}"
        elif match := re.match(r"Complete log.*?: (.*)", line):
            self._log_path = match[1]
        elif "%|" in line or line.startswith(
            ("Note: ", "Dataset ", "Training on a CPU", "Trying to restart", "SLURM job")
        ):
            return line
        return None

    def interrupt(self) -> None:
        """Record that the user interrupted the run."""
        self._is_interrupted = True

    def get_final_lines(self) -> list[str]:
        """Return the failed jobs' messages or, without any, the end of Snakemake's log."""
        if self._is_interrupted:
            return ["Stopped. Run again to go on from here."]
        if not self._error_lines:
            return list(self._recent_lines)
        lines = list(self._error_lines)
        if self._log_path:
            lines.append(f"Snakemake's log: {self._log_path}")
        return lines


def _format_subject(wildcards: str) -> str:
    values = dict(re.findall(r"(\w+)=([^,]+)", wildcards))
    name = next((values[key] for key in _SUBJECT_WILDCARDS if key in values), "")
    fold = f", fold {values['fold']}" if "fold" in values else ""
    return re.sub(r"-[0-9a-f]{8}$", "", name) + fold
