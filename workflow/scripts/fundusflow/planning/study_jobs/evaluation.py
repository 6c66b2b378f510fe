"""The jobs that compute a study's statistics."""

from dataclasses import dataclass
from typing import Self

from fundusflow.config.analysis import build_analysis_settings
from fundusflow.evaluation.settings import AnalysisSettings, AnalysisUnit
from fundusflow.planning.dataset_jobs import CropJob
from fundusflow.planning.job import Input
from fundusflow.planning.study_jobs.base import StudyJob
from fundusflow.planning.study_jobs.held_out import HeldOutTestJob
from fundusflow.planning.study_jobs.predictions import ExternalJob
from fundusflow.planning.study_plan import StudyPlan
from fundusflow.scoring.targets import Target


@dataclass(frozen=True, kw_only=True)
class TrainingOverlapJob(StudyJob):
    """Find the images that a bundled backbone was trained on, which the statistics exclude."""

    rule = "seen"
    step = "evaluation.training_overlap_search:score_without_seen"

    crops: Input[dict[str, list[CropJob]]]
    external: Input[ExternalJob | None]
    held_out_cohort: Input[HeldOutTestJob | None]
    target: Target
    analysis_unit: AnalysisUnit
    backbones: list[str]

    @classmethod
    def create(cls, study: StudyPlan) -> Self | None:
        """Return the job, or None unless a model has records of its training photographs."""
        if not study.models.bundled_with_records:
            return None
        return cls(
            study=study,
            crops=study.crops_by_dataset,
            external=ExternalJob.create(study),
            held_out_cohort=HeldOutTestJob.create(study),
            target=study.settings.target,
            analysis_unit=study.settings.analysis_unit,
            backbones=study.models.bundled_with_records,
        )


@dataclass(frozen=True, kw_only=True)
class StatisticsJob(StudyJob):
    """Compute every table of statistics from the study's predictions."""

    rule = "statistics"
    step = "evaluation.study_tables:write_statistics"

    external: Input[ExternalJob | None]
    held_out_predictions: Input[HeldOutTestJob | None]
    held_out_cohort: Input[HeldOutTestJob | None]
    seen: Input[TrainingOverlapJob | None]
    settings: AnalysisSettings

    @classmethod
    def create(cls, study: StudyPlan) -> Self:
        """Return the job, with every optional test set that `study` has."""
        held_out_test = HeldOutTestJob.create(study)
        return cls(
            study=study,
            external=ExternalJob.create(study),
            held_out_predictions=held_out_test,
            held_out_cohort=held_out_test,
            seen=TrainingOverlapJob.create(study),
            settings=build_analysis_settings(study.settings, study.models),
        )


@dataclass(frozen=True, kw_only=True)
class ExternalClearanceJob(StudyJob):
    """Count the external photographs that the shipped model would clear."""

    rule = "external_clearance"
    step = "model_directory.external_clearance:count_external_clearance"

    crops: Input[list[CropJob]]

    @classmethod
    def create(cls, study: StudyPlan) -> Self | None:
        """Return the job, or None unless `external` is set."""
        return cls(study=study, crops=study.external_crops) if study.settings.external else None
