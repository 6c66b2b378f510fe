"""How each stage of a study grows from 3,500 images to the size of EyePACS.

It fails if any job uses more memory than it requested.
"""

import sys

from benchmarks.inputs import write_dataset
from benchmarks.measure import Row
from benchmarks.project import create_project

STUDY = {"backbones": ["mobilenet_v2"], "augment": "none"}
_SMALL = 3_500


def generate_rows(options):
    count = options.images or 35_126
    (small_stages, small_jobs), (large_stages, large_jobs) = (
        _measure_stages(images, options) for images in (_SMALL, count)
    )
    for stage, (seconds, peak) in large_stages.items():
        small_seconds = small_stages[stage][0]
        note = f"{seconds / max(small_seconds, 0.01):.1f}x the {small_seconds:.3g} s at {_SMALL:,}"
        if shares := [
            _compute_memory_fraction(job) for job in large_jobs if f"`{job['stage']}`" == stage
        ]:
            note += f"; at most {max(shares):.0%} of a job's request"
        yield Row(f"{stage}, {count:,} images", "s", seconds, peak, note=note)
    if exceeding_stages := sorted(
        {job["stage"] for job in small_jobs + large_jobs if _compute_memory_fraction(job) >= 1}
    ):
        sys.exit(
            f"These stages used more memory than they requested: {', '.join(exceeding_stages)}"
        )


def _compute_memory_fraction(job):
    return job["peak_mb"] / job["requested_mb"]


def _measure_stages(count, options):
    with create_project(options) as project:
        write_dataset(project.directory / "data", count, (256, 256), options.dataset)
        study_costs = {
            "The whole study": project.run(STUDY),
            "Nothing to do": project.run(STUDY, repeats=2),
        }
        stages = {f"`{rule}`": cost for rule, cost in project.summarize_stages().items()}
        return study_costs | stages, list(project.read_jobs())
