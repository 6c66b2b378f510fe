"""The jobs that summarise a dataset or all studies, and the export of features."""

from dataclasses import dataclass
from typing import Any

from fundusflow.config.summary import describe_dataset
from fundusflow.planning.dataset_jobs import CropJob, DatasetJob, DatasetPlan
from fundusflow.planning.job import Input, Internal, Job
from fundusflow.planning.model_jobs import BaselinesJob, FeaturesJob
from fundusflow.planning.resources import ResourceRequest
from fundusflow.planning.split_jobs import CohortJob, SplitsJob
from fundusflow.planning.study_plan import StudyPlan
from fundusflow.scoring.targets import Target


@dataclass(frozen=True, kw_only=True)
class ContactSheetJob(DatasetJob):
    """Show a dataset's photographs before and after preprocessing."""

    rule = "contact_sheet"
    step = "report.photographs:write_contact_sheet"

    crops: Input[list[CropJob]]


@dataclass(frozen=True, kw_only=True)
class AuditDatasetJob(DatasetJob):
    """Render a dataset's audit page. The dictionaries are keyed by study."""

    rule = "audit_dataset"
    step = "report.audit_page:write_audit"

    crops: Input[list[CropJob]]
    pooled: Input[dict[str, CohortJob]]
    pooled_left_out: Input[dict[str, CohortJob]]
    folds: Input[dict[str, SplitsJob]]
    baselines: Input[dict[str, BaselinesJob]]
    about: dict[str, Any]
    targets: dict[str, Target]


@dataclass(frozen=True, kw_only=True)
class ExportFeaturesJob(Job):
    """Write one backbone's features by image."""

    rule = "export_features"
    step = "fitting.export_features:export_features"

    study: Internal[StudyPlan]
    backbone: Internal[str]
    shards: Input[list[FeaturesJob]]

    def get_fixed_wildcards(self) -> dict[str, str]:
        """Return the wildcards `study` and `backbone`."""
        return {"study": self.study.name, "backbone": self.backbone}

    def estimate_resources(self) -> ResourceRequest:
        """Estimate the resources from the size of the study and of its features."""
        return self.study.estimate_resources(reads_features=True)


@dataclass(frozen=True, kw_only=True)
class IndexJob(Job):
    """List every study on one page."""

    rule = "index"
    step = "report.index_page:write_index"


def plan_dataset_summaries(dataset: DatasetPlan, studies: list[StudyPlan]) -> list[Job]:
    """Return the jobs of a dataset's contact sheet and audit page."""
    using_studies = [study for study in studies if dataset.name in study.datasets]
    training_studies = [study for study in studies if dataset.name in study.settings.dataset]
    cohorts = {study.name: study.splits.cohort for study in training_studies}
    contact_sheet = ContactSheetJob(
        dataset=dataset.name, image_count=dataset.image_count, crops=dataset.crops
    )
    audit = AuditDatasetJob(
        dataset=dataset.name,
        image_count=dataset.image_count,
        crops=dataset.crops,
        pooled=cohorts,
        pooled_left_out=cohorts,
        folds={study.name: study.splits for study in training_studies},
        baselines={study.name: study.baselines for study in training_studies},
        about=describe_dataset(dataset.name, dataset.inventory.request.dataset),
        targets={study.name: study.settings.target for study in using_studies},
    )
    return [contact_sheet, audit]


def plan_feature_exports(study: StudyPlan) -> list[Job]:
    """Return an export job for each of the study's frozen backbones."""
    return [
        ExportFeaturesJob(
            study=study,
            backbone=title,
            shards=study.planner.plan_features(backbone, preprocess, study.own_crops),
        )
        for title, (backbone, preprocess) in study.models.backbones.items()
    ]
