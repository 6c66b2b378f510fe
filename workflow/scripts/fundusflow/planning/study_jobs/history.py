"""The job that adds each run of a study to its history."""

from dataclasses import dataclass
from typing import Any, Self

from fundusflow.config.summary import dump_without_paths
from fundusflow.planning.job import Input
from fundusflow.planning.study_jobs.base import StudyJob
from fundusflow.planning.study_jobs.held_out import HeldOutTestJob
from fundusflow.planning.study_jobs.predictions import ExternalJob
from fundusflow.planning.study_plan import StudyPlan


@dataclass(frozen=True, kw_only=True)
class HistoryJob(StudyJob):
    """Keep the run's settings and predictions, and count the models scored on its patients."""

    rule = "history"
    step = "provenance.history:record_run"

    external: Input[ExternalJob | None]
    held_out_predictions: Input[HeldOutTestJob | None]
    held_out_cohort: Input[HeldOutTestJob | None]
    settings: dict[str, Any]

    @classmethod
    def create(cls, study: StudyPlan) -> Self:
        """Return the job, with every optional test set that `study` has."""
        held_out_test = HeldOutTestJob.create(study)
        return cls(
            study=study,
            external=ExternalJob.create(study),
            held_out_predictions=held_out_test,
            held_out_cohort=held_out_test,
            settings=resolve_settings(study),
        )


def resolve_settings(study: StudyPlan) -> dict[str, Any]:
    """Return the settings that the study's provenance and history record."""
    environment = study.planner.environment
    return {
        "study": dump_without_paths(study.settings),
        "images": study.config.images,
        "device": environment.device,
        "precision": environment.precision,
    }
