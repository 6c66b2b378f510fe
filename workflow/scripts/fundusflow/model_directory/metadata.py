"""The content of model.json, which describes the ONNX and safetensors files beside it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import Field, field_validator, model_validator

from fundusflow import __version__
from fundusflow.common import plugins
from fundusflow.common.files import compute_sha256, hash_json, write_json
from fundusflow.common.settings import Name, Settings
from fundusflow.fitting.ensembles import Method
from fundusflow.fitting.head import NETWORK_HEAD
from fundusflow.fitting.settings import CLASSIFIERS
from fundusflow.images.settings import Cropping, Preprocess
from fundusflow.networks.settings import Pooling, Precision
from fundusflow.scoring.targets import Target
from fundusflow.scoring.wording import POOR_AUC

FORMAT_VERSION = 3
METADATA_FILE = "model.json"
CARD_FILE = "README.md"
OOD_DETECTOR_FILE = "fingerprint.safetensors"
ADAPTED_HEAD_FILE = "head-adapted.safetensors"
ADAPTED_HEAD_KIND = "ordinal"
CHECKSUM_KEY = "description_sha256"
_MIN_Z_SCORE = 1.96


class ModelInput(Settings):
    """The preprocessing, backbone and pooling that turn a cropped photograph into features."""

    preprocess: Preprocess
    size: int = Field(ge=8, le=2048)
    pooling: tuple[Pooling, ...] = Field(min_length=1)
    trunk: Name | None
    """The backbone's ONNX file, or None if the features are the pixels."""
    precision: Precision
    """The precision in which the backbone ran when the model was tested."""


class Member(Settings):
    """A classifier and its inputs. Only an ensemble has more than one member."""

    name: str
    inputs: tuple[ModelInput, ...] = Field(min_length=1)
    kind: str
    head: Name
    """The classifier's safetensors file."""

    @field_validator("kind")
    @classmethod
    def _check_kind(cls, kind: str) -> str:
        return (
            kind if kind == NETWORK_HEAD else plugins.check_plugin_name(CLASSIFIERS, "head", kind)
        )


class Validation(Settings):
    """How well the model ranked patients that it was not trained on."""

    auc: float = Field(ge=0, le=1)
    """The AUC for referral."""
    positive_count: int = Field(ge=1)
    """The number of tested patients who needed referral."""
    negative_count: int = Field(ge=1)
    """The number of tested patients who did not."""

    def describe_failure(self) -> str | None:
        """Return why this result does not justify clearing an eye, or None if it does."""
        pair_count = self.positive_count * self.negative_count
        patient_count = self.positive_count + self.negative_count
        # The standard error of the Mann-Whitney statistic for a model that guesses.
        standard_error = math.sqrt((patient_count + 1) / (12 * pair_count))
        is_significant = self.auc - _MIN_Z_SCORE * standard_error > 0.5
        if self.auc < POOR_AUC:
            result = "poorly" if is_significant else "no better than chance"
            return f"the model tested {result} (AUC {self.auc:.2f}; clearing requires {POOR_AUC})"
        if not is_significant:
            return (
                f"the model's test was too small to show that it is better than chance (AUC"
                f" {self.auc:.2f}; {self.positive_count} patients with disease,"
                f" {self.negative_count} without)"
            )
        return None


class ModelMetadata(Settings):
    """Everything about a model except its arrays."""

    format: int = FORMAT_VERSION
    """The format version of the directory on disk."""
    written_by: str = f"fundusflow {__version__}"
    name: str
    target: Target
    cropping: Cropping
    members: tuple[Member, ...] = Field(min_length=1)
    ensemble: Method | None = None
    sensitivity: float = 0.9
    """The sensitivity that the thresholds aim for."""
    validation: Validation | None
    """None if the model has no test result. Such a model clears nobody."""
    may_clear_unfamiliar: bool = False
    """Whether the model may clear photographs from a camera that it was not trained on. Set it
    only for a model that was validated on cameras left out of its training."""
    sha256: dict[Name, str]
    """The checksum of each of the model's other files, except the model card."""

    @property
    def inputs(self) -> list[ModelInput]:
        """The distinct inputs of all members, in order."""
        all_inputs = [model_input for member in self.members for model_input in member.inputs]
        return list(dict.fromkeys(all_inputs))

    def describe_validation_failure(self) -> str | None:
        """Return why the model's test result forbids clearing, or None if it allows it."""
        if self.validation is None:
            return "the model has no test result"
        return self.validation.describe_failure()

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if (len(self.members) > 1) != bool(self.ensemble):
            raise ValueError("`ensemble` must be set if, and only if, there are several members")
        required_files = self.sha256.keys() - {OOD_DETECTOR_FILE, ADAPTED_HEAD_FILE}
        if list_member_files(self.members) != required_files:
            raise ValueError("`members` and `sha256` name different files")
        return self


def list_member_files(members: Sequence[Member]) -> set[str]:
    """Return the names of the head and backbone files that `members` use."""
    file_names = set()
    for member in members:
        file_names.add(member.head)
        file_names.update(model_input.trunk for model_input in member.inputs if model_input.trunk)
    return file_names


def write_metadata(
    directory: Path,
    *,
    name: str,
    target: Target,
    cropping: Cropping,
    members: Sequence[Member],
    validation: Validation | None,
    ensemble: Method | None = None,
    sensitivity: float = 0.9,
    may_clear_unfamiliar: bool = False,
) -> ModelMetadata:
    """Write model.json. The backbones, heads and OOD detector must already be in `directory`."""
    file_names = list_member_files(members)
    for optional_file in (OOD_DETECTOR_FILE, ADAPTED_HEAD_FILE):
        if (directory / optional_file).exists():
            file_names.add(optional_file)
    metadata = ModelMetadata(
        name=name,
        target=target,
        cropping=cropping,
        members=members,
        ensemble=ensemble,
        sensitivity=sensitivity,
        validation=validation,
        may_clear_unfamiliar=may_clear_unfamiliar,
        sha256={
            file_name: compute_sha256(directory / file_name) for file_name in sorted(file_names)
        },
    )
    content = metadata.model_dump(mode="json")
    write_json(directory / METADATA_FILE, content | {CHECKSUM_KEY: hash_json(content)})
    return metadata
