"""Decode each photograph of a shard once, and store what the later steps need from it."""

import hashlib
import io
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from fundusflow.common.errors import UserError
from fundusflow.common.parallel import map_in_processes
from fundusflow.images import shard_archives
from fundusflow.images.codec import encode_jpeg
from fundusflow.images.crop import crop_photograph
from fundusflow.images.decode import UnusableImageError
from fundusflow.images.dicom import read_patient_and_eye
from fundusflow.images.locations import LocationReader
from fundusflow.images.quality import Quality, measure_quality
from fundusflow.images.settings import Cropping
from fundusflow.images.shards import find_earlier_shards
from fundusflow.images.signatures import compute_signature

_RECORD_DTYPE = np.dtype(
    [
        ("sha256", "S64"),
        ("problem", "S160"),
        ("width", "i4"),
        ("height", "i4"),
        ("brightness", "f4"),
        ("is_filtered", "?"),
        ("patient", "S128"),
        ("eye", "S5"),
        ("outline", "f8", 8),
        ("quality", "f8", len(Quality._fields)),
    ]
)
_MEMBER_KINDS = ("retina", "whole", "signature")


class _CropResult(NamedTuple):
    record: Any
    """A scalar of `_RECORD_DTYPE`."""
    members: dict[str, bytes]
    """The content of each kind of archive member. Empty for an unusable photograph."""


def crop_shard(
    sources: dict[str, str],
    cropping: Cropping,
    archive_path: Path,
    threads: int,
    reuse: bool = True,
) -> dict[str, int]:
    """Crop the photographs in `sources`, a mapping from SHA-256 to location, into `archive_path`.

    With `reuse`, crops that an earlier version of the shard contains are copied from it.
    Returns the number of images, and the number that were cropped and not copied.
    """
    earlier_paths = find_earlier_shards(archive_path, reuse)
    earlier_shards = shard_archives.ShardReader(earlier_paths)
    earlier_records = {}
    if earlier_paths:
        for record in shard_archives.read_crop_records(earlier_paths):
            earlier_records[record["sha256"].decode()] = record
    reader = LocationReader()

    def crop_or_copy(sha256: str) -> _CropResult:
        if sha256 not in earlier_records:
            return _crop_image(_read_unchanged(reader, sources[sha256], sha256), sha256, cropping)
        record = earlier_records[sha256]
        if record["problem"]:
            return _CropResult(record, members={})
        members = {
            kind: earlier_shards.read(shard_archives.format_member_name(sha256, kind))
            for kind in _MEMBER_KINDS
        }
        return _CropResult(record, members)

    checksums = sorted(sources)
    records = np.zeros(len(checksums), _RECORD_DTYPE)
    with zipfile.ZipFile(archive_path, "w") as archive:
        for index, result in enumerate(
            map_in_processes(crop_or_copy, checksums, threads, "Cropping")
        ):
            records[index] = result.record
            for kind, data in result.members.items():
                shard_archives.write_member(
                    archive, shard_archives.format_member_name(checksums[index], kind), data
                )
        buffer = io.BytesIO()
        np.save(buffer, records)
        shard_archives.write_member(archive, shard_archives.RECORDS_MEMBER, buffer.getvalue())
    return {"images": len(sources), "computed": len(sources.keys() - earlier_records.keys())}


def _read_unchanged(reader: LocationReader, location: str, sha256: str) -> bytes:
    """Read the file at `location`, and raise `UserError` unless its checksum is `sha256`."""
    try:
        data = reader.read(location)
    except OSError as error:
        raise UserError(f"{location} can no longer be read ({error}). Run again.") from None
    if hashlib.sha256(data).hexdigest() != sha256:
        raise UserError(f"{location} changed after this run began. Run again.")
    return data


def _crop_image(data: bytes, sha256: str, cropping: Cropping) -> _CropResult:
    record = np.zeros((), _RECORD_DTYPE)
    record["sha256"] = sha256
    try:
        crop = crop_photograph(data, cropping.size, cropping.max_pixels)
    except UnusableImageError as error:
        record["problem"] = str(error).encode("ascii", "replace")
        return _CropResult(record, members={})
    patient, eye = read_patient_and_eye(data)
    record["width"] = crop.width
    record["height"] = crop.height
    record["brightness"] = np.mean(cv2.mean(crop.whole)[:3])
    record["is_filtered"] = crop.is_filtered
    record["patient"] = patient.encode(errors="replace")
    record["eye"] = eye.encode(errors="replace")
    record["outline"] = crop.outline
    record["quality"] = measure_quality(crop)
    members = {
        "retina": encode_jpeg(crop.retina),
        "whole": encode_jpeg(crop.whole),
        "signature": compute_signature(crop.retina, crop.outline).tobytes(),
    }
    return _CropResult(record, members)
