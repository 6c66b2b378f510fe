"""The job that writes a config which repeats a study."""

from dataclasses import dataclass
from typing import Any, Self

from fundusflow.config.study_config import resolve_study_config
from fundusflow.planning.study_jobs.base import StudyJob
from fundusflow.planning.study_plan import StudyPlan


@dataclass(frozen=True, kw_only=True)
class StudyConfigJob(StudyJob):
    """Write the study's config.yaml.

    Its paths are absolute, so no other job depends on it: moving a project reruns this job alone.
    """

    rule = "study_config"
    step = "config.study_config:write_study_config"
    unread_inputs = ("first_run",)

    values: dict[str, Any]

    @classmethod
    def create(cls, study: StudyPlan) -> Self:
        """Return the job, with every setting of `study` resolved."""
        return cls(study=study, values=resolve_study_config(study.config, study.name))
