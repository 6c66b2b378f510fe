"""The top level of a config."""

from typing import Literal, Self

from pydantic import Field, model_validator

from fundusflow.cluster.settings import Slurm
from fundusflow.common.errors import format_unknown_name
from fundusflow.common.settings import Name, Settings
from fundusflow.config.study import Study
from fundusflow.datasets.settings import Dataset
from fundusflow.datasets.source import Request
from fundusflow.images.settings import Cropping
from fundusflow.networks.settings import Device


class Config(Settings):
    """The validated settings of a whole run."""

    datasets: dict[Name, Dataset] = Field(min_length=1)
    """Datasets by name."""
    studies: dict[Name, Study] = {}  # noqa: RUF012 (pydantic copies it)
    """Studies by name. With none, the datasets are only audited."""
    images: Cropping = Cropping()
    """How photographs are read and stored."""
    device: Device = "auto"
    """`auto` uses a GPU where a job is allotted one, and stops if it cannot; `cpu` never uses one;
    `cuda` insists."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """The floating-point type of all networks. `auto` uses 16 bits on a GPU, and bfloat16 on this
    machine's processor if it supports that. A cluster's CPU jobs use `fp32`, because nodes differ.
    The precision is part of the results' names, so set it to reuse them on another machine."""
    slurm: Slurm = Slurm()
    """Where jobs go under `--profile slurm`."""

    def build_request(self, name: str) -> Request:
        """Return the settings of the dataset `name`, with the labels that its studies need."""
        columns = {
            study.target.column
            for study in self.studies.values()
            if name in study.dataset + study.external
        }
        return Request(
            dataset=self.datasets[name],
            label_columns=tuple(sorted(column for column in columns if column)),
            needs_grades=None in columns,
        )

    @model_validator(mode="after")
    def _check_dataset_names(self) -> Self:
        for name, study in self.studies.items():
            for key in ("dataset", "external"):
                for dataset in getattr(study, key):
                    if dataset not in self.datasets:
                        message = format_unknown_name("dataset", dataset, self.datasets)
                        raise ValueError(f"studies.{name}.{key}: {message}")
        return self
