"""The jobs that write what a study delivers: its model directory, report and provenance."""

from dataclasses import dataclass
from typing import Any, Self

from fundusflow.config.models import Model
from fundusflow.config.papers import PaperComparison, build_paper_comparison
from fundusflow.config.summary import describe_dataset, dump_without_paths
from fundusflow.images.settings import Cropping
from fundusflow.planning.dataset_jobs import CropJob, ListingJob, PublishDatasetJob
from fundusflow.planning.job import Input
from fundusflow.planning.model_jobs import (
    BaselinesJob,
    ConvertJob,
    FitJob,
    ModelFitJob,
    OodDetectorJob,
    PrepareJob,
    TrainJob,
)
from fundusflow.planning.model_planner import ModelPlanner
from fundusflow.planning.study_jobs.base import HeadLoadingJob, StudyJob
from fundusflow.planning.study_jobs.evaluation import ExternalClearanceJob, TrainingOverlapJob
from fundusflow.planning.study_jobs.history import resolve_settings
from fundusflow.planning.study_plan import StudyPlan
from fundusflow.scoring.targets import Target
from fundusflow.scoring.thresholds import ThresholdAim


@dataclass(frozen=True, kw_only=True)
class ModelDirectoryJob(HeadLoadingJob):
    """Assemble the winner's model directory."""

    rule = "model"
    step = "model_directory.assembly:assemble_model"

    heads: Input[dict[str, ModelFitJob]]
    trunks: Input[dict[str, list[TrainJob | ConvertJob | None]]]
    fingerprint: Input[OodDetectorJob]
    seen: Input[TrainingOverlapJob | None]
    details: Input[dict[str, FitJob]]
    inputs: dict[str, list[dict[str, Any]]]
    training: dict[str, dict[str, Any]]
    cropping: Cropping
    formats: dict[str, str]
    ensembles: dict[str, tuple[str, list[str]]]
    target: Target
    threshold_aim: ThresholdAim

    @classmethod
    def create(cls, study: StudyPlan) -> Self:
        """Return the job. It depends on every model, because the winner is not yet known."""
        settings, planner, models = study.settings, study.planner, study.models.fitted
        return cls(
            study=study,
            heads=study.heads,
            trunks={
                name: planner.plan_shipped_networks(model, study.splits)
                for name, model in models.items()
            },
            fingerprint=OodDetectorJob(splits=study.splits, crops=study.own_crops),
            seen=TrainingOverlapJob.create(study),
            details={name: job for name, job in study.heads.items() if isinstance(job, FitJob)},
            training={
                name: settings.training.model_dump(mode="json")
                for name, model in models.items()
                if model.trained
            },
            inputs={name: _describe_inputs(model, planner) for name, model in models.items()},
            cropping=study.config.images,
            formats={name: study.config.datasets[name].format for name in settings.dataset},
            ensembles=study.models.ensembles,
            target=settings.target,
            threshold_aim=settings.threshold_aim,
        )


def _describe_inputs(model: Model, planner: ModelPlanner) -> list[dict[str, Any]]:
    descriptions = []
    for index, (backbone, preprocess) in enumerate(model.inputs):
        is_trained = model.trained is not None and index == 0
        precision = "fp32" if is_trained else planner.environment.precision
        descriptions.append(
            {
                "preprocess": preprocess,
                "size": planner.get_network(backbone).size,
                "pooling": backbone.pooling,
                "precision": precision,
            }
        )
    return descriptions


@dataclass(frozen=True, kw_only=True)
class ReportJob(StudyJob):
    """Render the study's report."""

    rule = "report"
    step = "report.study_page:write_report"

    external_clearance: Input[ExternalClearanceJob | None]
    manifests: Input[dict[str, PublishDatasetJob]]
    excluded: Input[dict[str, PublishDatasetJob]]
    duplicates: Input[dict[str, PublishDatasetJob]]
    crops: Input[dict[str, list[CropJob]]]
    scores: Input[dict[str, list[ModelFitJob] | list[BaselinesJob]]]
    histories: Input[list[TrainJob]]
    details: Input[dict[str, FitJob]]
    seen: Input[TrainingOverlapJob | None]
    detector: Input[ConvertJob | None]
    detector_images: Input[list[PrepareJob]]
    detector_name: str | None
    settings: dict[str, Any]
    paper: PaperComparison | None
    about: dict[str, dict[str, Any]]
    hybrids: dict[str, tuple[str, str]]

    @classmethod
    def create(cls, study: StudyPlan) -> Self:
        """Return the job, with the inputs for lesion outlines if the study has a detector."""
        planner = study.planner
        detector, detector_images = None, []
        if study.models.detector:
            detector, preprocess = study.models.detector
            detector_images = planner.plan_images(detector, preprocess, study.own_crops)
        published = {name: dataset.published for name, dataset in study.datasets.items()}
        all_fits = [job for jobs in study.fits.values() for job in jobs]
        training_overlap = TrainingOverlapJob.create(study)
        return cls(
            study=study,
            external_clearance=ExternalClearanceJob.create(study),
            manifests=published,
            excluded=published,
            duplicates=published,
            crops=study.crops_by_dataset,
            scores=study.scores,
            histories=[job for job in all_fits if isinstance(job, TrainJob)],
            details={name: job for name, job in study.heads.items() if isinstance(job, FitJob)},
            seen=training_overlap,
            detector=planner.plan_conversion(detector) if detector else None,
            detector_images=detector_images,
            detector_name=detector.name if detector else None,
            settings=dump_without_paths(study.settings),
            paper=build_paper_comparison(study.settings),
            about={name: describe_dataset(name, study.config.datasets[name]) for name in published},
            hybrids=study.models.hybrids,
        )


@dataclass(frozen=True, kw_only=True)
class ProvenanceJob(StudyJob):
    """Record how the study was made."""

    rule = "provenance"
    step = "provenance.collect:write_provenance"

    sources: Input[dict[str, ListingJob]]
    listings: Input[dict[str, ListingJob]]
    settings: dict[str, Any]
    ensembles: dict[str, tuple[str, list[str]]]

    @classmethod
    def create(cls, study: StudyPlan) -> Self:
        """Return the job, with the listing of every dataset of `study`."""
        listings = {name: dataset.listing for name, dataset in study.datasets.items()}
        return cls(
            study=study,
            sources=listings,
            listings=listings,
            settings=resolve_settings(study),
            ensembles=study.models.ensembles,
        )
