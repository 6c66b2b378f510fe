"""The jobs that pool a study's datasets and split them into folds."""

from dataclasses import dataclass
from pathlib import Path

from fundusflow.common.errors import UserError, prefix_errors
from fundusflow.config.checks import Checks
from fundusflow.config.study import Study
from fundusflow.planning import resources
from fundusflow.planning.dataset_jobs import DatasetPlan, DuplicatesJob, ManifestJob
from fundusflow.planning.job import Input, Internal, Job, Parent
from fundusflow.planning.resources import ResourceRequest
from fundusflow.scoring.targets import Target
from fundusflow.splits.settings import FINAL, Flaw, Split
from fundusflow.splits.split_file import read_split_file


@dataclass(frozen=True, kw_only=True)
class CohortJob(Job):
    """Pool a study's datasets, and give each image its class."""

    rule = "cohort"
    step = "splits.cohort:build_cohort"
    hashed_wildcard = "cohort"

    manifests: Input[dict[str, ManifestJob]]
    pairs: Input[DuplicatesJob | None]
    sites: dict[str, str]
    target: Target
    official: bool
    test_fraction: float | None

    @property
    def image_count(self) -> int:
        """The number of photographs in the pooled datasets."""
        return sum(manifest.image_count for manifest in self.manifests.values())

    def get_label(self) -> str:
        """Return the names of the datasets, truncated to fit in a file name."""
        return "+".join(self.manifests)[:100]

    def estimate_resources(self) -> ResourceRequest:
        """Estimate the resources from the number of images."""
        return resources.estimate_table_job(self.image_count)


@dataclass(frozen=True, kw_only=True)
class SplitFileJob(Job):
    """Keep a copy of the user's split file."""

    rule = "split_file"
    step = "splits.keep_file:keep_split_file"
    hashed_wildcard = "table"

    original: Input[Path]
    expected: str

    def get_label(self) -> str:
        """Return the constant label `folds`."""
        return "folds"


@dataclass(frozen=True, kw_only=True)
class SplitsJob(Job):
    """Split a cohort into folds."""

    rule = "splits"
    step = "splits.build:build_splits"
    hashed_wildcard = "split"

    cohort: Parent[CohortJob]
    test_fold_count: Internal[int]
    split_file: Input[SplitFileJob | None]
    target: Target
    split: Split
    flaw: Flaw | None = None
    """The deliberate flaw, in a leakage audit."""
    view_count: int = 0
    """The number of augmented views of an image that the flaw may put in the rows."""
    class_size: int | None = None
    """The number of rows to which the flaw resamples each class."""
    fraction: float = 1
    """The fraction of the training patients to keep, in a learning curve."""

    @property
    def folds(self) -> list[int]:
        """The folds to fit. The first is the one that would be shipped."""
        test_folds = list(range(self.test_fold_count))
        has_final_fold = self.test_fold_count > 1 and not self.flaw and self.fraction == 1
        return [FINAL, *test_folds] if has_final_fold else test_folds

    @property
    def has_views(self) -> bool:
        """Whether the rows include augmented views, because augmentation precedes the split."""
        return self.view_count > 0

    def get_label(self) -> str:
        """Return the kind of split, followed by any flaw or training fraction."""
        if self.flaw:
            return f"{self.split.kind}-{self.flaw}"
        if self.fraction != 1:
            return f"{self.split.kind}-{self.fraction}"
        return self.split.kind

    def estimate_resources(self) -> ResourceRequest:
        """Estimate the resources from the numbers of images and folds."""
        return resources.estimate_table_job(self.cohort.image_count, self.test_fold_count)


def plan_cohort(study: Study, datasets: dict[str, DatasetPlan], sites: dict[str, str]) -> CohortJob:
    """Return the job that pools `datasets`, which are the study's own."""
    has_official_split = any(dataset.inventory.has_official_split for dataset in datasets.values())
    if study.split.official and not has_official_split and not study.split.folds:
        raise UserError(
            f"split: {' and '.join(datasets)} has no official training and test split. Use"
            " `split: {folds: 5}`."
        )
    crops = [crop for dataset in datasets.values() for crop in dataset.crops]
    return CohortJob(
        manifests={name: dataset.manifest for name, dataset in datasets.items()},
        pairs=DuplicatesJob.create(crops) if len(datasets) > 1 else None,
        sites={name: sites[name] for name in datasets},
        target=study.target,
        official=study.split.official and has_official_split,
        test_fraction=study.split.test_fraction,
    )


def plan_splits(
    study: Study, cohort: CohortJob, datasets: dict[str, DatasetPlan], checks: Checks
) -> SplitsJob:
    """Return the job that makes the study's main folds."""
    split, split_file = study.split, None
    if split.file:
        split_file = SplitFileJob(original=split.file, expected=checks.compute_checksum(split.file))
        # The file counts by its checksum, so its directory must stay out of the hash.
        split = split.model_copy(update={"file": Path(split.file.name)})
    return SplitsJob(
        cohort=cohort,
        test_fold_count=_count_test_folds(study, datasets),
        split_file=split_file,
        target=study.target,
        split=split,
    )


def _count_test_folds(study: Study, datasets: dict[str, DatasetPlan]) -> int:
    split = study.split
    if split.file:
        return len(read_split_file(split.file))
    if split.by == "dataset":
        return len(datasets)
    if split.by:
        values: set[str] = set()
        with prefix_errors("split.by: "):
            for dataset in datasets.values():
                values |= dataset.inventory.list_values(split.by, study.target.column)
        return len(values)
    return (split.folds or 1) * split.repeats
