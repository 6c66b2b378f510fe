"""The jobs that write a study's folds and predictions under fixed names."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fundusflow.planning.dataset_jobs import DuplicatesJob, ListingJob, ManifestJob
from fundusflow.planning.job import Input
from fundusflow.planning.model_jobs import BaselinesJob, EmbedJob, FeaturesJob, ModelFitJob
from fundusflow.planning.split_jobs import CohortJob, SplitsJob
from fundusflow.planning.study_jobs.base import HeadLoadingJob, StudyJob
from fundusflow.planning.study_plan import StudyPlan
from fundusflow.scoring.targets import Target
from fundusflow.scoring.thresholds import ThresholdAim


@dataclass(frozen=True, kw_only=True)
class PublishSplitsJob(StudyJob):
    """Copy the folds and the cohort to fixed names, and add the external images."""

    rule = "publish_splits"
    step = "splits.publish:publish_splits"
    unread_inputs = ("sources",)

    folds: Input[SplitsJob]
    pooled: Input[CohortJob]
    pooled_left_out: Input[CohortJob]
    pooled_held_out: Input[CohortJob | None]
    external_manifests: Input[dict[str, ManifestJob]]
    external_pairs: Input[DuplicatesJob | None]
    sources: Input[list[ListingJob]]
    sites: dict[str, str]
    target: Target

    @classmethod
    def create(cls, study: StudyPlan) -> Self:
        """Return the job, with the external and held-out images if `study` has any."""
        external = study.settings.external
        all_crops = study.own_crops + study.external_crops
        return cls(
            study=study,
            folds=study.splits,
            pooled=study.splits.cohort,
            pooled_left_out=study.splits.cohort,
            pooled_held_out=study.splits.cohort if study.settings.split.test_fraction else None,
            external_manifests={name: study.datasets[name].manifest for name in external},
            external_pairs=DuplicatesJob.create(all_crops) if external else None,
            sources=[dataset.listing for dataset in study.datasets.values()],
            sites=study.sites,
            target=study.settings.target,
        )


@dataclass(frozen=True, kw_only=True)
class PredictionsJob(StudyJob):
    """Collect all models' scores, set their referral thresholds, and add the ensembles."""

    rule = "predictions"
    step = "fitting.collect:collect_predictions"

    scores: Input[dict[str, list[ModelFitJob] | list[BaselinesJob]]]
    other_scores: Input[dict[str, list[ModelFitJob]]]
    imported: Input[dict[str, Path]]
    checksums: dict[str, str]
    source_models: dict[str, str | None]
    ensembles: dict[str, tuple[str, list[str]]]
    target: Target
    threshold_aim: ThresholdAim

    @classmethod
    def create(cls, study: StudyPlan) -> Self:
        """Return the job, with the checksums of the imported prediction files."""
        settings, checks = study.settings, study.planner.checks
        files = {name: entry.file for name, entry in settings.imported.items()}
        return cls(
            study=study,
            scores=study.scores,
            other_scores=study.plan_unranked_fits(),
            imported=files,
            checksums={name: checks.compute_checksum(path) for name, path in files.items()},
            source_models={name: entry.model for name, entry in settings.imported.items()},
            ensembles=study.models.ensembles,
            target=settings.target,
            threshold_aim=settings.threshold_aim,
        )


@dataclass(frozen=True, kw_only=True)
class ExternalJob(HeadLoadingJob):
    """Score every model, as it would be shipped, on the external datasets."""

    rule = "external"
    step = "fitting.external:score_external"

    heads: Input[dict[str, ModelFitJob]]
    external_features: Input[dict[str, list[list[EmbedJob] | list[FeaturesJob]]]]
    ensembles: dict[str, tuple[str, list[str]]]
    target: Target
    threshold_aim: ThresholdAim

    @classmethod
    def create(cls, study: StudyPlan) -> Self | None:
        """Return the job, or None unless `external` is set."""
        settings = study.settings
        if not settings.external:
            return None
        return cls(
            study=study,
            heads=study.heads,
            external_features={
                name: study.planner.plan_shipped_features(model, study.splits, study.external_crops)
                for name, model in study.models.fitted.items()
            },
            ensembles=study.models.ensembles,
            target=settings.target,
            threshold_aim=settings.threshold_aim,
        )
