"""Grade photographs with a model directory, offline, through the code that the study used."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import IO, Any

import numpy as np

from fundusflow.builtin import resolve_model_directory
from fundusflow.common.arrays import Array
from fundusflow.common.errors import UserError
from fundusflow.common.files import compute_sha256
from fundusflow.common.parallel import count_available_cores, map_in_threads
from fundusflow.datasets.name_pattern import NamePattern
from fundusflow.datasets.tree import may_be_image
from fundusflow.fitting.ensembles import combine_predictions
from fundusflow.fitting.head import Head, PredictionColumns
from fundusflow.images.codec import decode_jpeg, encode_jpeg
from fundusflow.images.locations import LocationReader
from fundusflow.images.outline import Outline
from fundusflow.model_directory.metadata import (
    ADAPTED_HEAD_FILE,
    ADAPTED_HEAD_KIND,
    METADATA_FILE,
    OOD_DETECTOR_FILE,
    ModelInput,
)
from fundusflow.model_directory.ood_detection import OodDetector
from fundusflow.model_directory.reading import DamagedModelError, read_metadata
from fundusflow.models.clearance import BatchEntry, ClearanceRules
from fundusflow.models.extraction import Extraction, Extractor, Features
from fundusflow.models.grade import Grade
from fundusflow.models.heatmap import compute_evidence_map, compute_regional_features
from fundusflow.models.image_sources import ImageInput, ImageSource, list_sources

_BATCH_SIZE = 32
_MAX_PICTURE_BYTES_IN_MEMORY = 2**25


@dataclass(frozen=True)
class _ProcessedImage:
    extraction: Extraction
    picture_jpeg: bytes = b""
    heat_map: Array | None = None


class Model:
    """A loaded model directory. Load it once; several threads may then call it."""

    def __init__(self, directory: str | os.PathLike[str], threads: int | None = None) -> None:
        """Open a model directory, or the pretrained grader if `directory` is "builtin".

        Raises `UserError` if the directory is damaged or of a newer format.
        """
        self.directory = resolve_model_directory(directory)
        self.threads = threads or count_available_cores()
        self.description = read_metadata(self.directory)
        self.classes = self.description.target.classes
        self.sha256 = compute_sha256(self.directory / METADATA_FILE)
        self.extractor = Extractor(self.directory, self.description, self.threads)
        precisions = {self.extractor.get_precision(item) for item in self.description.inputs}
        self.precision = "+".join(sorted(precisions))
        self._heads = [
            Head.load(member.kind, self.directory / member.head)
            for member in self.description.members
        ]
        self._adapted_head = None
        if ADAPTED_HEAD_FILE in self.description.sha256:
            self._adapted_head = Head.load(ADAPTED_HEAD_KIND, self.directory / ADAPTED_HEAD_FILE)
        detector = None
        if OOD_DETECTOR_FILE in self.description.sha256:
            detector = OodDetector.load(self.directory / OOD_DETECTOR_FILE)
        self.rules = ClearanceRules(self.description, detector, self._describe_precision_mismatch())
        if self.description.format == 1:
            self._check_parts_fit()

    def predict(
        self,
        images: "ImageInput | Iterable[ImageInput]",
        *,
        pictures: bool = False,
        heat_maps: bool = False,
        name_pattern: str | None = None,
    ) -> Iterator[Grade]:
        """Yield a grade for every image, in order. A directory stands for the files under it.

        An image is a path, the bytes of a file, an RGB array, a PIL image or a pydicom dataset.
        The first grade comes after all images are scored, because a batch can be unfamiliar.
        """
        sources = list_sources(images)
        name_fields = _read_name_fields(sources, name_pattern)
        grades, batch_entries, picture_lengths = list[Grade](), [], []
        with tempfile.SpooledTemporaryFile(_MAX_PICTURE_BYTES_IN_MEMORY) as picture_store:
            processed_images = self._process_images(sources, pictures or heat_maps, heat_maps)
            for processed, row in self._score_in_batches(processed_images):
                extraction = processed.extraction
                grade = self._build_grade(processed, row, name_fields.get(extraction.name, {}))
                if extraction.status.is_ok and extraction.appearance:
                    grade = self.rules.check_photograph(grade, extraction.appearance)
                    if self.rules.detector:
                        distance = self.rules.detector.compute_distance(extraction.appearance)
                        entry = BatchEntry(len(grades), extraction.pixel_size, distance)
                        batch_entries.append(entry)
                else:
                    grade = grade.withhold_clearance(extraction.status)
                grades.append(grade)
                picture_lengths.append(_store_picture(picture_store, processed.picture_jpeg))
            picture_store.seek(0)
            grades = self.rules.check_batches(grades, batch_entries)
            for grade, length in zip(grades, picture_lengths, strict=True):
                image = decode_jpeg(picture_store.read(length)) if length else None
                yield replace(grade, image=image)

    def predict_image(
        self, image: ImageInput, *, pictures: bool = False, heat_maps: bool = False
    ) -> Grade:
        """Return the grade of exactly one image, as a service needs it."""
        grades = list(self.predict([image], pictures=pictures, heat_maps=heat_maps))
        if len(grades) != 1:
            raise UserError(f"predict_image takes one image; got {len(grades)}. Use predict.")
        return grades[0]

    def score_features(self, features: Sequence[Features]) -> PredictionColumns:
        """Return the prediction columns for the features of several photographs."""
        columns = self._score_with_members(features)
        if self._adapted_head:
            return columns | self._adapted_head.predict_batch(
                self.build_adaptation_features(features)
            )
        return columns

    def build_adaptation_features(self, features: Sequence[Features]) -> Array:
        """Return an adapted head's input: the logit of the members' score, then their features."""
        scores = self._score_with_members(features)["score"]
        unit_scores = (scores / (len(self.classes) - 1)).clip(1e-4, 1 - 1e-4)
        logits = np.log(unit_scores / (1 - unit_scores))
        return np.column_stack([logits, _join_features(features, self.description.inputs)])

    def _score_with_members(self, features: Sequence[Features]) -> PredictionColumns:
        member_columns = [
            head.predict_batch(_join_features(features, member.inputs))
            for head, member in zip(self._heads, self.description.members, strict=True)
        ]
        if self.description.ensemble:
            return combine_predictions(member_columns, self.description.ensemble, len(self.classes))
        return member_columns[0]

    def _describe_precision_mismatch(self) -> str | None:
        for model_input in self.description.inputs:
            actual = self.extractor.get_precision(model_input)
            if actual != model_input.precision:
                return (
                    f"the model was tested in {model_input.precision} precision, which this"
                    f" processor cannot run, so it ran in {actual}"
                )
        return None

    def _check_parts_fit(self) -> None:
        """Try the heads on a blank image, since model.json has no checksum in format 1."""
        features = [self.extractor.extract_blank_features()]
        cause = "its sizes, poolings or classes do not fit its files"
        for head, member in zip(self._heads, self.description.members, strict=True):
            try:
                logits = head.apply_classifier(_join_features(features, member.inputs)).logits
            except (KeyError, IndexError, TypeError, ValueError):
                raise DamagedModelError(self.directory, cause) from None
            if logits.shape[1] != len(self.classes):
                raise DamagedModelError(self.directory, cause)

    def _process_images(
        self, sources: list[ImageSource], with_pictures: bool, with_heat_maps: bool
    ) -> Iterator[_ProcessedImage]:
        reader = LocationReader()

        def process_image(source: ImageSource) -> _ProcessedImage:
            extraction = self.extractor.extract(source, reader)
            if not with_pictures or extraction.crop is None:
                return _ProcessedImage(extraction.drop_images())
            picture, outline = self.extractor.select_picture(extraction.crop)
            heat_map = None
            if with_heat_maps and not extraction.lesions:
                heat_map = self._compute_heat_map(extraction, outline)
            return _ProcessedImage(extraction.drop_images(), encode_jpeg(picture), heat_map)

        if len(sources) == 1:  # A new thread would have to set up each backbone again.
            return map(process_image, sources)
        return iter(map_in_threads(process_image, sources, self.threads, "Grading"))

    def _score_in_batches(
        self, images: Iterator[_ProcessedImage]
    ) -> Iterator[tuple[_ProcessedImage, dict[str, Any]]]:
        """Pair each image with its row of predictions, which is empty if it has no features."""
        while batch := list(islice(images, _BATCH_SIZE)):
            features = [image.extraction.features for image in batch if image.extraction.features]
            columns = self.score_features(features) if features else {}
            rows = zip(*(column.tolist() for column in columns.values()), strict=True)
            for image in batch:
                row = zip(columns, next(rows), strict=True) if image.extraction.features else ()
                yield image, dict(row)

    def _build_grade(
        self, image: _ProcessedImage, row: dict[str, Any], name_fields: dict[str, str]
    ) -> Grade:
        identity = image.extraction.identity.merge_name_fields(name_fields)
        grade = Grade(
            path=image.extraction.name,
            patient=identity.patient,
            eye=identity.eye,
            visit=identity.visit,
            sop_instance_uid=identity.sop_instance_uid,
            model_sha256=self.sha256,
            precision=self.precision,
        )
        if not row:
            return grade
        predicted, score = int(row.pop("predicted")), row.pop("score")
        refer, margin = row.pop("refer"), row.pop("margin")
        probabilities = tuple(row.pop(f"p{index}") for index in range(len(self.classes)))
        lesions = image.extraction.lesions
        return replace(
            grade,
            predicted=predicted,
            label=self.classes[predicted],
            score=score,
            refer=None if np.isnan(refer) else bool(refer),
            margin=None if np.isnan(margin) else margin,
            probabilities=probabilities,
            details=row | ({"lesions": lesions.sentence} if lesions else {}),
            heat_map=image.heat_map,
            lesions=lesions if image.picture_jpeg else None,
        )

    def _compute_heat_map(self, extraction: Extraction, outline: Outline) -> Array:
        regional_features = {
            model_input: compute_regional_features(maps, model_input.pooling)
            for model_input, maps in extraction.feature_maps.items()
        }
        heat_maps = []
        for head, member in zip(self._heads, self.description.members, strict=True):
            features = np.hstack([regional_features[item] for item in member.inputs])
            heat_maps.append(compute_evidence_map(head, features, outline))
        return np.asarray(np.mean(heat_maps, axis=0))


def _read_name_fields(
    sources: Sequence[ImageSource], name_pattern: str | None
) -> dict[str, dict[str, str]]:
    if not name_pattern:
        return {}
    pattern = NamePattern(name_pattern)
    return {
        source.name: pattern.parse(source.name)
        for source in sources
        if source.content is None and may_be_image(source.name)
    }


def _store_picture(store: IO[bytes], jpeg: bytes) -> int:
    try:
        length = store.write(jpeg)
        store.flush()
    except OSError as error:
        raise UserError(
            f"cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}. Free"
            " some space there, or set TMPDIR to another directory."
        ) from None
    return length


def _join_features(features: Sequence[Features], inputs: Sequence[ModelInput]) -> Array:
    return np.stack([np.concatenate([image[item] for item in inputs]) for image in features])
