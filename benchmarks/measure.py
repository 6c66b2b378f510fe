"""Time and memory, and the rows of the table."""

import time
from dataclasses import dataclass
from pathlib import Path

from fundusflow.common.memory import get_peak_memory_mb

HEADER = (
    "| Stage | Unit | Ours | Baseline | Ratio | Floor | Peak MB | Note |\n"
    "|---|---|---|---|---|---|---|---|"
)


@dataclass
class Row:
    stage: str
    unit: str
    ours: float
    peak_mb: float | None
    baseline_name: str = ""
    baseline: float | None = None
    floor: float | None = None
    note: str = ""

    def __str__(self):
        """Format a Markdown row. A ratio above 1 means that fundusflow is faster."""
        baseline_cells = ["", ""]
        if self.baseline:
            ratio = self.baseline / self.ours
            baseline_cells = [
                f"{self.baseline_name}: {_format_number(self.baseline)}",
                f"{ratio:.1f}x",
            ]
        limits = map(_format_number, (self.floor, self.peak_mb))
        cells = [
            self.stage,
            self.unit,
            _format_number(self.ours),
            *baseline_cells,
            *limits,
            self.note,
        ]
        return f"| {' | '.join(cells)} |"


def _format_number(value):
    if value is None:
        return ""
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"


def time_call(function):
    started = time.perf_counter()
    result = function()
    return time.perf_counter() - started, result


def measure_best_time(function, repeats=3):
    return min(time_call(function)[0] for _ in range(repeats))


def measure_time_and_memory(function, repeats=3):
    """Return the best time, and this process's peak MB meanwhile, as Linux counts it."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    return measure_best_time(function, repeats), get_peak_memory_mb()
