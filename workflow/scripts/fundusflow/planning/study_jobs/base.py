"""The base classes of the jobs that run once for each study."""

from dataclasses import dataclass
from typing import Self

from fundusflow.fitting.settings import CLASSIFIERS
from fundusflow.planning.job import Internal, Job
from fundusflow.planning.model_jobs import NETWORK_HEAD_MODULE
from fundusflow.planning.resources import ResourceRequest
from fundusflow.planning.study_plan import StudyPlan


@dataclass(frozen=True, kw_only=True)
class StudyJob(Job):
    """A job whose only wildcard is `study`."""

    study: Internal[StudyPlan]

    @classmethod
    def create(cls, study: StudyPlan) -> Self | None:
        """Return the job for `study`, or None if the study's settings do not ask for it.

        If this returns None, a run deletes the rule's outputs from earlier runs.
        """
        return cls(study=study)

    def get_fixed_wildcards(self) -> dict[str, str]:
        """Return the wildcard `study`."""
        return {"study": self.study.name}

    def estimate_resources(self) -> ResourceRequest:
        """Estimate the resources from the size of the study."""
        return self.study.estimate_resources()


@dataclass(frozen=True, kw_only=True)
class HeadLoadingJob(StudyJob):
    """A study job that loads the fitted heads, and so runs the code of every classifier."""

    def get_dynamic_modules(self) -> list[str]:
        """Return the module of each model's classifier."""
        return [
            f"{CLASSIFIERS}.{model.classifier.module}" if model.classifier else NETWORK_HEAD_MODULE
            for model in self.study.models.fitted.values()
        ]

    def estimate_resources(self) -> ResourceRequest:
        """Estimate the resources from the size of the study and of its features."""
        return self.study.estimate_resources(reads_features=True)
