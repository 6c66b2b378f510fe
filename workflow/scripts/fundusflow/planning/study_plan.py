"""The shared jobs of one study, from which the jobs in `study_jobs` take their inputs."""

from dataclasses import dataclass, replace

from fundusflow.config.checks import Checks
from fundusflow.config.models import Model, Models, list_models
from fundusflow.config.schema import Config
from fundusflow.config.study import Study
from fundusflow.planning import resources
from fundusflow.planning.dataset_jobs import CropJob, DatasetPlan
from fundusflow.planning.model_jobs import BaselinesJob, ModelFitJob
from fundusflow.planning.model_planner import ModelPlanner
from fundusflow.planning.resources import ExecutionEnvironment, ResourceRequest
from fundusflow.planning.split_jobs import SplitsJob, plan_cohort, plan_splits
from fundusflow.splits.settings import Flaw

_NETWORK_VIEW_COUNT = 1000
"""A network augments images as it loads them, so every copy can be a different view."""


@dataclass(frozen=True, kw_only=True)
class StudyPlan:
    """A study's settings, datasets, folds and fits."""

    name: str
    settings: Study
    config: Config
    models: Models
    planner: ModelPlanner
    datasets: dict[str, DatasetPlan]
    """The study's own datasets, then its external ones."""
    sites: dict[str, str]
    """The site of each of `datasets`."""
    splits: SplitsJob
    baselines: BaselinesJob
    fits: dict[str, list[ModelFitJob]]
    """By model. The first job of each writes the head that would be shipped."""

    @property
    def own_crops(self) -> list[CropJob]:
        """The shards of the datasets that the study trains on."""
        return self.planner.crops

    @property
    def external_crops(self) -> list[CropJob]:
        """The shards of the external datasets."""
        names = sorted(self.settings.external)
        return [crop for name in names for crop in self.datasets[name].crops]

    @property
    def crops_by_dataset(self) -> dict[str, list[CropJob]]:
        """The shards of each of `datasets`."""
        return {name: dataset.crops for name, dataset in self.datasets.items()}

    @property
    def heads(self) -> dict[str, ModelFitJob]:
        """For each model, the job that writes the head that would be shipped."""
        return {name: jobs[0] for name, jobs in self.fits.items()}

    @property
    def scores(self) -> dict[str, list[ModelFitJob] | list[BaselinesJob]]:
        """The jobs that write scores on the main folds, by model; the baselines' key is ''."""
        return {"": [self.baselines], **self.fits}

    def estimate_resources(self, reads_features: bool = False) -> ResourceRequest:
        """Return the resources of a job that reads all the study's predictions or features."""
        image_count = sum(dataset.image_count for dataset in self.datasets.values())
        model_count = len(self.fits) * self.settings.split.repeats
        if reads_features:
            counts = map(self.planner.estimate_feature_count, self.models.fitted.values())
            return resources.estimate_table_job(image_count, model_count, max(counts, default=0))
        protocol_count = 1 + len(self.settings.learning_curve)
        return resources.estimate_table_job(image_count, model_count * protocol_count)

    def plan_unranked_fits(self) -> dict[str, list[ModelFitJob]]:
        """Return the fits of the leakage audit and the learning curve, by protocol name."""
        models = self.models.fitted
        fits_by_protocol: dict[str, list[ModelFitJob]] = {}
        if audited := self.settings.leakage_audit:
            name = next(iter(models)) if audited is True else audited
            for flaw in self.settings.leakage_protocols:
                splits = self._plan_flawed_splits(flaw, models[name])
                fits_by_protocol[flaw] = self.planner.plan_fits(name, models[name], splits)
        for fraction in sorted(set(self.settings.learning_curve) - {1}):
            splits = replace(self.splits, fraction=fraction)
            fits_by_protocol[f"fraction_{fraction:g}"] = [
                job
                for name, model in models.items()
                for job in self.planner.plan_fits(name, model, splits)
            ]
        return fits_by_protocol

    def _plan_flawed_splits(self, flaw: Flaw, model: Model) -> SplitsJob:
        splits, settings = replace(self.splits, flaw=flaw), self.settings
        if flaw == "augment_first":
            return replace(splits, view_count=1)
        if flaw == "augmented_oversample_first":
            # A classifier reads stored features, which the audit makes for one view.
            return replace(splits, view_count=1 if model.classifier else _NETWORK_VIEW_COUNT)
        if flaw == "resample_first":
            test_fraction = settings.split.holdout or 1 / (settings.split.folds or 1)
            training_class_size = int(settings.training.balance)  # `Study` requires a number.
            return replace(splits, class_size=round(training_class_size / (1 - test_fraction)))
        return splits


def plan_study(
    name: str, datasets: dict[str, DatasetPlan], environment: ExecutionEnvironment, checks: Checks
) -> StudyPlan:
    """Return the shared jobs of the study `name`. `datasets` holds all those of the config."""
    config = environment.config
    study = config.studies[name]
    models = list_models(study)
    own_datasets = {key: datasets[key] for key in sorted(study.dataset)}
    used_datasets = own_datasets | {key: datasets[key] for key in sorted(study.external)}
    sites = {key: config.datasets[key].site or key for key in used_datasets}
    splits = plan_splits(study, plan_cohort(study, own_datasets, sites), own_datasets, checks)
    planner = ModelPlanner(
        study=study,
        crops=[crop for dataset in own_datasets.values() for crop in dataset.crops],
        environment=environment,
        checks=checks,
    )
    return StudyPlan(
        name=name,
        settings=study,
        config=config,
        models=models,
        planner=planner,
        datasets=used_datasets,
        sites=sites,
        splits=splits,
        baselines=BaselinesJob(splits=splits, target=study.target),
        fits={key: planner.plan_fits(key, model, splits) for key, model in models.fitted.items()},
    )
