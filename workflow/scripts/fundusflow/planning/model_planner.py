"""Build the jobs of a study's models."""

from dataclasses import dataclass

from fundusflow.config.checks import Checks
from fundusflow.config.models import Model
from fundusflow.config.study import Study
from fundusflow.fitting.settings import FitSettings
from fundusflow.images.settings import Augment, Preprocess
from fundusflow.networks.settings import Backbone, Network
from fundusflow.planning import resources
from fundusflow.planning.dataset_jobs import CropJob
from fundusflow.planning.model_jobs import (
    ConvertJob,
    EmbedJob,
    FeaturesJob,
    FitJob,
    ModelFitJob,
    PrepareJob,
    TrainJob,
    WeightsJob,
)
from fundusflow.planning.resources import ExecutionEnvironment
from fundusflow.planning.split_jobs import SplitsJob
from fundusflow.training.settings import Finetuning

_LEAKAGE_AUDIT_AUGMENT = Augment(rotation=(0, 20), shift=0.05, flip=True)
"""For the leakage audit of a study that has no augmentation of its own."""


@dataclass(frozen=True, kw_only=True)
class ModelPlanner:
    """Builds the jobs of the models of `study`, whose training images are in `crops`."""

    study: Study
    crops: list[CropJob]
    environment: ExecutionEnvironment
    checks: Checks

    def get_network(self, backbone: Backbone) -> Network:
        """Return the resolved architecture and input size of `backbone`."""
        return self.checks.networks[backbone]

    def estimate_feature_count(self, model: Model) -> int:
        """Return an upper bound on the number of features that `model` reads."""
        return sum(
            resources.estimate_feature_count(self.get_network(backbone), backbone.pooling)
            for backbone, _ in model.inputs
        )

    def plan_weights(self, backbone: Backbone) -> WeightsJob | None:
        """Return the job that fetches the weights, or None if `backbone` has none."""
        if not backbone.has_weights:
            return None
        network = self.get_network(backbone)
        weights_file = backbone.local_weights_path
        return WeightsJob(
            local=backbone.weights,
            code=backbone.code,
            # All input sizes share one file.
            network=Network(architecture=network.architecture, size=0, source=network.source),
            expected=self.checks.compute_checksum(weights_file) if weights_file else None,
        )

    def plan_conversion(self, backbone: Backbone) -> ConvertJob | None:
        """Return the job that converts `backbone` to ONNX, or None if it has no weights."""
        weights = self.plan_weights(backbone)
        if weights is None:
            return None
        return ConvertJob(weights=weights, network=self.get_network(backbone))

    def plan_images(
        self, backbone: Backbone, preprocess: Preprocess, crops: list[CropJob]
    ) -> list[PrepareJob]:
        """Return the jobs that prepare `crops` for `backbone`, one for each shard."""
        size = self.get_network(backbone).size
        return [PrepareJob(crop=crop, name=preprocess, size=size) for crop in crops]

    def plan_features(
        self, backbone: Backbone, preprocess: Preprocess, crops: list[CropJob], view: int = 0
    ) -> list[FeaturesJob]:
        """Return the jobs that extract the features of one view of `crops`, one for each shard.

        Every image gets every view, so that a corrected label needs no new features.
        """
        conversion = self.plan_conversion(backbone)
        device = self.environment.device if conversion else "cpu"
        precision = self.environment.precision if conversion else "fp32"
        return [
            FeaturesJob(
                images=images,
                onnx=conversion if device == "cpu" else None,
                weights=conversion.weights if conversion and device != "cpu" else None,
                network=self.get_network(backbone),
                pooling=backbone.pooling,
                view=view,
                augment=self._get_augment(needs_views=True) if view else Augment(),
                device=device,
                precision=precision,
            )
            for images in self.plan_images(backbone, preprocess, crops)
        ]

    def plan_trainings(self, model: Model, splits: SplitsJob) -> list[TrainJob]:
        """Return a job for each of `splits.folds`, or none if `model` trains no network."""
        if model.trained is None:
            return []
        backbone, preprocess = model.trained
        finetuning = Finetuning(
            model=model.network,
            network=self.get_network(backbone),
            pooling=backbone.pooling,
            training=self.study.training,
            augment=self._get_augment(needs_views=splits.has_views),
            target=self.study.target,
            seed=self.study.seed,
            precision=self.environment.precision,
        )
        images = self.plan_images(backbone, preprocess, self.crops)
        weights = self.plan_weights(backbone)
        return [
            TrainJob(
                splits=splits,
                fold=fold,
                images=images,
                weights=weights,
                job=finetuning,
                device=self.environment.device,
            )
            for fold in splits.folds
        ]

    def plan_fits(self, name: str, model: Model, splits: SplitsJob) -> list[ModelFitJob]:
        """Return one job for a classifier, or one for each fold of a network.

        The first job writes the head that would be shipped.
        """
        study = self.study
        trainings = self.plan_trainings(model, splits)
        if model.classifier is None:
            return list(trainings)
        is_balanced = model.is_balanced and study.augment.alters and not splits.has_views
        fitting = FitSettings(
            model=name,
            classifier=model.classifier,
            target=study.target,
            views=study.augment.views if is_balanced else 0,
            seed=study.seed,
            validation=study.training.validation if trainings else 0,
        )
        view_count = 1 if splits.has_views else fitting.views
        features = [
            [
                self.plan_features(backbone, preprocess, self.crops, view)
                for backbone, preprocess in model.frozen
            ]
            for view in range(view_count + 1)
        ]
        fit = FitJob(
            splits=splits,
            feature_count=self.estimate_feature_count(model),
            features=features,
            embeddings={str(training.fold): training for training in trainings},
            fitting=fitting,
        )
        return [fit]

    def plan_shipped_networks(
        self, model: Model, splits: SplitsJob
    ) -> list[TrainJob | ConvertJob | None]:
        """Return the job that writes the ONNX network of each of `model.inputs`, if it has one."""
        networks: list[TrainJob | ConvertJob | None] = list(self.plan_trainings(model, splits)[:1])
        for backbone, _ in model.frozen:
            networks.append(self.plan_conversion(backbone))
        return networks

    def plan_shipped_features(
        self, model: Model, splits: SplitsJob, crops: list[CropJob]
    ) -> list[list[EmbedJob] | list[FeaturesJob]]:
        """Return the jobs that compute the features of `crops` for each of `model.inputs`."""
        features: list[list[EmbedJob] | list[FeaturesJob]] = []
        if model.trained:
            backbone, preprocess = model.trained
            training = self.plan_trainings(model, splits)[0]
            features.append(
                [
                    EmbedJob(
                        training=training,
                        images=images,
                        pooling=backbone.pooling,
                        architecture=training.job.network,
                        flips=training.job.training.flips,
                        device=training.device,
                    )
                    for images in self.plan_images(backbone, preprocess, crops)
                ]
            )
        for backbone, preprocess in model.frozen:
            features.append(self.plan_features(backbone, preprocess, crops))
        return features

    def _get_augment(self, needs_views: bool) -> Augment:
        augment = self.study.augment
        if needs_views and not augment.alters:
            augment = _LEAKAGE_AUDIT_AUGMENT
        # Neither a network nor any single view depends on the number of views.
        return augment.model_copy(update={"views": 1})
