"""The jobs that take a dataset from its photographs and labels to its manifest."""

from dataclasses import dataclass
from pathlib import Path

from fundusflow.common.files import hash_json
from fundusflow.datasets.inventory import Inventory
from fundusflow.datasets.source import Request
from fundusflow.images.settings import Cropping
from fundusflow.planning import resources
from fundusflow.planning.job import Input, Internal, Job
from fundusflow.planning.resources import ResourceRequest


@dataclass(frozen=True, kw_only=True)
class DatasetJob(Job):
    """A job with the wildcard `dataset`."""

    dataset: Internal[str]
    image_count: Internal[int]

    def get_fixed_wildcards(self) -> dict[str, str]:
        """Return the wildcard `dataset`."""
        return {"dataset": self.dataset}

    def estimate_resources(self) -> ResourceRequest:
        """Estimate the resources from the number of images."""
        return resources.estimate_table_job(self.image_count)


@dataclass(frozen=True, kw_only=True)
class DrawJob(DatasetJob):
    """Draw a synthetic dataset."""

    rule = "draw"
    step = "datasets.formats.synthetic:draw_dataset"
    hashed_wildcard = "drawing"

    patients: int
    seed: int

    def get_label(self) -> str:
        """Return the constant label `drawn`."""
        return "drawn"

    def estimate_resources(self) -> ResourceRequest:
        """Request the default resources."""
        return ResourceRequest()


@dataclass(frozen=True, kw_only=True)
class ListingJob(DatasetJob):
    """List the photographs, with their labels and checksums."""

    rule = "listing"
    step = "datasets.source:write_listing"
    unread_inputs = ("labels", "first_run")

    photographs: Input[Path | DrawJob]
    request: Request
    expected: str | None


@dataclass(frozen=True, kw_only=True)
class CropJob(DatasetJob):
    """Crop one shard of photographs to the retina."""

    rule = "crop"
    step = "images.crop_listed:crop_listed_images"
    hashed_wildcard = "crops"
    unread_inputs = ("originals",)

    shard: Internal[str]
    originals: Input[Path | None]
    """The dataset's directory or zip archive. The step finds each file through the listing."""
    photographs: Input[DrawJob | None]
    cropping: Cropping

    def get_label(self) -> str:
        """Return a label with the size of the crops."""
        return f"crops-{self.cropping.size}"

    def get_fixed_wildcards(self) -> dict[str, str]:
        """Return the wildcards `dataset` and `shard`."""
        return {"dataset": self.dataset, "shard": self.shard}

    def estimate_resources(self) -> ResourceRequest:
        """Estimate the resources from the number of images in the shard."""
        return resources.estimate_image_job(self.image_count)


def count_images(crops: list[CropJob]) -> int:
    """Return the number of images in these shards."""
    return sum(crop.image_count for crop in crops)


@dataclass(frozen=True, kw_only=True)
class DuplicatesJob(Job):
    """Find the copies of a photograph within and between datasets."""

    rule = "duplicates"
    step = "datasets.duplicates:find_duplicates"
    hashed_wildcard = "pool"

    crops: Input[list[CropJob]]

    @classmethod
    def create(cls, crops: list[CropJob]) -> "DuplicatesJob":
        """Return the job for `crops`, which is the same in whatever order they are given."""
        return cls(crops=sorted(crops, key=lambda crop: (crop.dataset, crop.shard)))

    def get_label(self) -> str:
        """Return the names of the datasets, truncated to fit in a file name."""
        return "+".join(dict.fromkeys(crop.dataset for crop in self.crops))[:100]

    def estimate_resources(self) -> ResourceRequest:
        """Estimate the resources from the number of images in all shards."""
        return resources.estimate_duplicates_job(count_images(self.crops))


@dataclass(frozen=True, kw_only=True)
class ManifestJob(DatasetJob):
    """List the usable images, with their groups."""

    rule = "manifest"
    step = "datasets.manifest:build_manifest"
    hashed_wildcard = "labels"

    crops: Input[list[CropJob]]
    pairs: Input[DuplicatesJob]
    name: str
    max_unreadable: float
    label_columns: tuple[str, ...]
    expected: str | None

    def get_label(self) -> str:
        """Return the constant label `labels`."""
        return "labels"


@dataclass(frozen=True, kw_only=True)
class PublishDatasetJob(DatasetJob):
    """Copy the current manifest to its fixed name."""

    rule = "publish_dataset"
    step = "datasets.publish:publish_dataset"

    current_manifest: Input[ManifestJob]
    current_excluded: Input[ManifestJob]
    current_duplicates: Input[ManifestJob]


@dataclass(frozen=True, kw_only=True)
class DatasetPlan:
    """The jobs of one dataset that later jobs depend on."""

    name: str
    inventory: Inventory
    listing: ListingJob
    crops: list[CropJob]
    manifest: ManifestJob
    published: PublishDatasetJob

    @property
    def image_count(self) -> int:
        """The number of distinct photographs."""
        return count_images(self.crops)


def plan_dataset(name: str, inventory: Inventory, cropping: Cropping) -> DatasetPlan:
    """Return the jobs of the dataset `name`."""
    settings = inventory.request.dataset
    image_count = sum(inventory.shards.values())
    drawing = DrawJob(
        dataset=name, image_count=image_count, patients=settings.patients, seed=settings.seed
    )
    is_synthetic = settings.path is None
    # A real shard is named by its photographs' checksums, which a synthetic one does not have yet.
    shard_suffix = f"-{hash_json([settings.patients, settings.seed])[:8]}" if is_synthetic else ""
    crops = [
        CropJob(
            dataset=name,
            shard=shard + shard_suffix,
            image_count=shard_size,
            originals=settings.path,
            photographs=drawing if is_synthetic else None,
            cropping=cropping,
        )
        for shard, shard_size in inventory.shards.items()
    ]
    listing = ListingJob(
        dataset=name,
        image_count=image_count,
        photographs=settings.path or drawing,
        request=inventory.request,
        expected=inventory.table_hash,
    )
    manifest = ManifestJob(
        dataset=name,
        image_count=image_count,
        crops=crops,
        pairs=DuplicatesJob.create(crops),
        name=name,
        max_unreadable=settings.max_unreadable,
        label_columns=inventory.request.label_columns,
        expected=inventory.rows_hash,
    )
    published = PublishDatasetJob(
        dataset=name,
        image_count=image_count,
        current_manifest=manifest,
        current_excluded=manifest,
        current_duplicates=manifest,
    )
    return DatasetPlan(
        name=name,
        inventory=inventory,
        listing=listing,
        crops=crops,
        manifest=manifest,
        published=published,
    )
