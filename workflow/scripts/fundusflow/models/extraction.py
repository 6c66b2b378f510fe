"""Read, crop and check one photograph, and extract its features. `predict` and `adapt` share it."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from fundusflow.common.arrays import Array, Pixels
from fundusflow.common.errors import UserError
from fundusflow.images.codec import decode_jpeg, encode_jpeg
from fundusflow.images.crop import Crop, crop_photograph
from fundusflow.images.decode import UnusableImageError
from fundusflow.images.filters import prepare_jpeg
from fundusflow.images.locations import LocationReader
from fundusflow.images.outline import Outline
from fundusflow.images.quality import find_quality_fault, measure_quality
from fundusflow.lesions.outlines import Lesions, find_lesions
from fundusflow.model_directory.metadata import ModelInput, ModelMetadata
from fundusflow.model_directory.ood_detection import Appearance, measure_appearance
from fundusflow.models.identity import Identity, read_identity
from fundusflow.models.image_sources import ImageSource
from fundusflow.models.plausibility import describe_implausibility
from fundusflow.models.status import Status, StatusKind
from fundusflow.networks.bundled import find_by_pooling
from fundusflow.networks.pooling import pool_features
from fundusflow.networks.runtime import CpuBackbone, build_pixel_maps
from fundusflow.networks.settings import Precision

Features = dict[ModelInput, Array]


@dataclass(frozen=True, kw_only=True)
class Extraction:
    """What was extracted from one input. `features` is empty if it cannot be scored."""

    name: str
    status: Status
    identity: Identity = field(default_factory=Identity)
    sha256: str = ""
    features: Features = field(default_factory=dict)
    appearance: Appearance | None = None
    pixel_size: tuple[int, int] | None = None
    lesions: Lesions | None = None
    crop: Crop | None = None
    feature_maps: dict[ModelInput, list[Array]] = field(default_factory=dict)

    def drop_images(self) -> "Extraction":
        """Return a copy without the crop and the feature maps, which take megabytes."""
        return replace(self, crop=None, feature_maps={})


class Extractor:
    """Runs a model's backbones. Up to `threads` threads may call it at once."""

    def __init__(self, directory: Path, metadata: ModelMetadata, threads: int) -> None:
        self._directory = directory
        self._cropping = metadata.cropping
        self._inputs = metadata.inputs
        self._backbones: dict[ModelInput, CpuBackbone] = {}
        self._lesion_input: ModelInput | None = None
        for model_input in self._inputs:
            bundled = find_by_pooling(model_input.pooling)
            if bundled and bundled.get_lesion_logits:
                self._lesion_input = model_input
                self._get_lesion_logits = bundled.get_lesion_logits
                break

        @cache
        def load_backbone(file_name: str, is_fp32: bool) -> CpuBackbone:
            try:
                return CpuBackbone(directory / file_name, threads, is_fp32)
            except RuntimeError as error:
                raise _build_runtime_error(directory / file_name, error) from None

        for model_input in self._inputs:
            if model_input.trunk:
                is_fp32 = model_input.precision != "bf16"
                self._backbones[model_input] = load_backbone(model_input.trunk, is_fp32)

    def get_precision(self, model_input: ModelInput) -> Precision:
        """Return the precision in which this processor runs the backbone of `model_input`."""
        if model_input.precision == "int8":
            return "int8"  # The ONNX file itself is quantised.
        backbone = self._backbones.get(model_input)
        return "bf16" if backbone and backbone.precision == "bf16" else "fp32"

    def extract(
        self, source: ImageSource, reader: LocationReader, for_training: bool = False
    ) -> Extraction:
        """Process one input. A bad input gives a status and raises nothing.

        `for_training` adds what is needed to fit an OOD detector.
        """
        identity = Identity()
        try:
            data = source.read_bytes(reader)
            identity = read_identity(data)
            crop = crop_photograph(data, self._cropping.size, self._cropping.max_pixels)
        except UnusableImageError as error:
            return Extraction(name=source.name, status=Status.parse(str(error)), identity=identity)
        quality_fault = find_quality_fault(measure_quality(crop))
        if rejection := self._find_rejection(crop, quality_fault):
            return Extraction(name=source.name, status=rejection, identity=identity)
        maps = self._compute_feature_maps(crop)
        return Extraction(
            name=source.name,
            status=Status(StatusKind.UNGRADABLE, quality_fault) if quality_fault else Status(),
            identity=identity,
            sha256=hashlib.sha256(data).hexdigest() if for_training else "",
            features={item: pool_features(maps[item], item.pooling)[0] for item in self._inputs},
            appearance=measure_appearance(crop.retina, crop.outline, for_training),
            pixel_size=(crop.width, crop.height),
            lesions=self._find_lesions(maps),
            crop=crop,
            feature_maps=maps,
        )

    def extract_blank_features(self) -> Features:
        """Return the features of a grey image, with which a model's parts can be tried."""
        features = {}
        for model_input in self._inputs:
            image = np.full((model_input.size, model_input.size, 3), 128, np.uint8)
            maps = self._run_backbone(model_input, image)
            features[model_input] = pool_features(maps, model_input.pooling)[0]
        return features

    def select_picture(self, crop: Crop) -> tuple[Pixels, Outline]:
        """Return the image that heat maps and outlines refer to, and the retina's outline in it."""
        if crop.is_filtered or (self._lesion_input or self._inputs[0]).preprocess == "none":
            return crop.whole, Outline()
        return crop.retina, crop.outline

    def _find_lesions(self, maps: dict[ModelInput, list[Array]]) -> Lesions | None:
        if self._lesion_input is None:
            return None
        return find_lesions(self._get_lesion_logits(maps[self._lesion_input]))

    def _find_rejection(self, crop: Crop, quality_fault: str | None) -> Status | None:
        """Return the status of a photograph that gets no score, or None if it gets one."""
        if implausibility := describe_implausibility(crop):
            if quality_fault and crop.outline.is_round and not crop.is_filtered:
                return Status(StatusKind.UNGRADABLE, quality_fault)
            return Status(StatusKind.NOT_FUNDUS, implausibility)
        is_filtered = crop.is_filtered or (crop.looks_filtered and not quality_fault)
        if is_filtered and any(item.preprocess == "graham" for item in self._inputs):
            return Status(StatusKind.ALREADY_FILTERED, "this model needs the original")
        return None

    def _compute_feature_maps(self, crop: Crop) -> dict[ModelInput, list[Array]]:
        # A study stores its images as JPEG, so the same round trips give the same pixels here.
        @cache
        def get_stored_image(kind: str) -> Pixels:
            return decode_jpeg(encode_jpeg(getattr(crop, kind)))

        maps = {}
        for item in self._inputs:
            jpeg = prepare_jpeg(
                get_stored_image, crop.outline, crop.is_filtered, item.preprocess, item.size
            )
            maps[item] = self._run_backbone(item, decode_jpeg(jpeg))
        return maps

    def _run_backbone(self, model_input: ModelInput, image: Pixels) -> list[Array]:
        if model_input.trunk is None:
            return build_pixel_maps(image)
        try:
            return self._backbones[model_input](image)
        except RuntimeError as error:
            raise _build_runtime_error(self._directory / model_input.trunk, error) from None


def _build_runtime_error(backbone_file: Path, error: RuntimeError) -> UserError:
    return UserError(
        f"OpenVINO could not run {backbone_file}, although the file matches its checksum:"
        f" {' '.join(str(error).split())}"
    )
