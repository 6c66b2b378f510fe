"""The jobs that models are made of: images, weights, features, fits and trainings."""

from dataclasses import dataclass
from pathlib import Path

from fundusflow.config.checks import list_classifier_code
from fundusflow.fitting.settings import CLASSIFIERS, FitSettings
from fundusflow.images.settings import Augment, Preprocess
from fundusflow.jobs.code_hash import list_imported_packages
from fundusflow.networks.settings import Device, Network, Pooling, Precision
from fundusflow.planning import resources
from fundusflow.planning.dataset_jobs import CropJob
from fundusflow.planning.job import Input, Internal, Job, Parent
from fundusflow.planning.resources import ResourceRequest
from fundusflow.planning.split_jobs import SplitsJob
from fundusflow.scoring.targets import Target
from fundusflow.splits.settings import format_fold_name
from fundusflow.training.settings import Finetuning

NETWORK_HEAD_MODULE = f"{CLASSIFIERS}._network"
"""The classifier module that applies the head of a trained network."""


def _list_user_imports(network: Network) -> list[str]:
    """Return the packages that the user's Python file imports, if one builds the network."""
    return list_imported_packages(network.source) if network.source else []


@dataclass(frozen=True, kw_only=True)
class PrepareJob(Job):
    """Resize and filter one shard of crops."""

    rule = "prepare"
    step = "images.prepare_shard:prepare_shard"
    hashed_wildcard = "images"

    crop: Parent[CropJob]
    name: Preprocess
    size: int

    def get_label(self) -> str:
        """Return the name of the filter and the image size."""
        return f"{self.name}-{self.size}"

    def estimate_resources(self) -> ResourceRequest:
        """Estimate the resources as for cropping a quarter of the images."""
        return resources.estimate_image_job(self.crop.image_count // 4)


@dataclass(frozen=True, kw_only=True)
class WeightsJob(Job):
    """Download or copy pretrained weights."""

    rule = "weights"
    step = "networks.weights:fetch_weights"
    hashed_wildcard = "weights"
    unread_inputs = ("code",)

    local: Input[Path | None]
    code: Input[Path | None]
    network: Network
    expected: str | None

    def get_label(self) -> str:
        """Return the name of the architecture."""
        return self.network.architecture


@dataclass(frozen=True, kw_only=True)
class ConvertJob(Job):
    """Convert a backbone to ONNX."""

    rule = "convert"
    step = "networks.conversions:convert_once"
    hashed_wildcard = "network"

    weights: Parent[WeightsJob]
    network: Network

    def get_label(self) -> str:
        """Return the network's input size."""
        return str(self.network.size)

    def get_dynamic_modules(self) -> list[str]:
        """Return the packages that a user's network imports."""
        return _list_user_imports(self.network)

    def estimate_resources(self) -> ResourceRequest:
        """Request the same resources for every network."""
        return ResourceRequest(memory_mb=4000, minutes=10)


@dataclass(frozen=True, kw_only=True)
class FeaturesJob(Job):
    """Pass one shard of images through a frozen backbone."""

    rule = "features"
    step = "networks.features:extract_features"
    hashed_wildcard = "backbone"

    images: Parent[PrepareJob]
    onnx: Input[ConvertJob | None]
    """For a CPU."""
    weights: Input[WeightsJob | None]
    """For a GPU."""
    network: Network
    pooling: tuple[Pooling, ...]
    view: int
    augment: Augment
    device: Device
    precision: Precision

    def get_label(self) -> str:
        """Return the architecture, the precision and, if it is augmented, the view."""
        label = f"{self.network.architecture}-{self.precision}"
        if self.view:
            label += f"-view{self.view}"
        return label

    def get_dynamic_modules(self) -> list[str]:
        """Return the packages that a user's network imports."""
        return _list_user_imports(self.network)

    def estimate_resources(self) -> ResourceRequest:
        """Estimate the resources from the network and the number of images."""
        return resources.estimate_features_job(
            self.network, self.images.crop.image_count, can_use_gpu=bool(self.onnx or self.weights)
        )


@dataclass(frozen=True, kw_only=True)
class TrainJob(Job):
    """Train a network on one fold."""

    rule = "train"
    step = "training.fold:train_fold"
    hashed_wildcard = "model"

    splits: Parent[SplitsJob]
    fold: Internal[int]
    images: Input[list[PrepareJob]]
    weights: Input[WeightsJob | None]
    job: Finetuning
    device: Device

    def get_label(self) -> str:
        """Return the name of the model."""
        return self.job.model

    def get_fixed_wildcards(self) -> dict[str, str]:
        """Return the wildcard `fold`."""
        return {"fold": format_fold_name(self.fold)}

    def get_dynamic_modules(self) -> list[str]:
        """Return the head's module, and the packages that a user's network imports."""
        return [NETWORK_HEAD_MODULE, *_list_user_imports(self.job.network)]

    def estimate_resources(self) -> ResourceRequest:
        """Estimate the resources from the training settings and the size of the cohort."""
        image_count = self.splits.cohort.image_count
        return resources.estimate_training_job(self.job, image_count)


@dataclass(frozen=True, kw_only=True)
class EmbedJob(Job):
    """Pass one shard of external images through a trained network."""

    rule = "embed"
    step = "networks.features:embed_shard"
    hashed_wildcard = "pooling"

    training: Parent[TrainJob]
    images: Parent[PrepareJob]
    pooling: tuple[Pooling, ...]
    architecture: Network
    flips: bool
    device: Device

    def get_label(self) -> str:
        """Return the precision, which is always `fp32`."""
        return "fp32"

    def estimate_resources(self) -> ResourceRequest:
        """Estimate the resources from the network and the number of images."""
        image_count = self.images.crop.image_count
        return resources.estimate_embed_job(self.architecture, image_count, flips=self.flips)


@dataclass(frozen=True, kw_only=True)
class FitJob(Job):
    """Fit and calibrate a classifier on each fold's training rows, and score its test rows."""

    rule = "fit"
    step = "fitting.folds:fit_folds"
    hashed_wildcard = "model"

    splits: Parent[SplitsJob]
    feature_count: Internal[int]
    features: Input[list[list[list[FeaturesJob]]]]
    """By view, then by backbone, then by shard."""
    embeddings: Input[dict[str, TrainJob]]
    """By fold."""
    fitting: FitSettings

    def get_label(self) -> str:
        """Return the name of the model."""
        return self.fitting.model

    def get_dynamic_modules(self) -> list[str]:
        """Return the modules of the classifier."""
        return list_classifier_code(self.fitting.classifier)

    def estimate_resources(self) -> ResourceRequest:
        """Estimate the resources from the size of the feature matrix and the number of fits."""
        return resources.estimate_fit_job(
            self.fitting,
            image_count=self.splits.cohort.image_count,
            feature_count=self.feature_count,
            view_count=len(self.features) - 1,
            fit_count=len(self.splits.folds) * len(self.fitting.classifier.list_parameter_sets()),
        )


@dataclass(frozen=True, kw_only=True)
class BaselinesJob(Job):
    """Score the majority class and the shortcut model."""

    rule = "baselines"
    step = "fitting.baselines:fit_baselines"
    hashed_wildcard = "baselines"

    splits: Parent[SplitsJob]
    target: Target

    def get_dynamic_modules(self) -> list[str]:
        """Return the module of the shortcut model's classifier."""
        return [f"{CLASSIFIERS}.random_forest"]

    def estimate_resources(self) -> ResourceRequest:
        """Estimate the resources from the numbers of images and folds."""
        splits = self.splits
        return resources.estimate_table_job(splits.cohort.image_count, splits.test_fold_count)


@dataclass(frozen=True, kw_only=True)
class OodDetectorJob(Job):
    """Fit the out-of-distribution detector on the training photographs."""

    rule = "fingerprint"
    step = "model_directory.ood_detection:write_ood_detector"
    hashed_wildcard = "fingerprint"

    splits: Parent[SplitsJob]
    crops: Input[list[CropJob]]

    def estimate_resources(self) -> ResourceRequest:
        """Estimate the resources from the numbers of images and folds."""
        splits = self.splits
        return resources.estimate_table_job(splits.cohort.image_count, splits.test_fold_count)


ModelFitJob = FitJob | TrainJob
"""A job that writes a model's scores and head."""
