"""Thumbnails for reports, and a dataset's contact sheet."""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from fundusflow.common.arrays import Pixels
from fundusflow.images.codec import encode_jpeg
from fundusflow.images.crop import resize_image
from fundusflow.images.filters import preprocess_image
from fundusflow.images.outline import Outline
from fundusflow.images.shard_archives import ShardReader, read_crop_records
from fundusflow.tables.csv_files import read_table

THUMBNAIL_SIZE = 224
_SHEET_COLUMNS = 3
_SHEET_ROWS = 12


def encode_thumbnail(reader: ShardReader, *checksums: str) -> bytes:
    """Return a JPEG of the crops of one or more photographs, side by side."""
    tiles = [
        resize_image(reader.read_image(checksum, "retina"), THUMBNAIL_SIZE, THUMBNAIL_SIZE)
        for checksum in checksums
    ]
    return encode_jpeg(np.hstack(tiles), quality=80)


def sample_by_brightness(manifest: pd.DataFrame, count: int) -> pd.DataFrame:
    """Pick evenly from the darkest photograph to the brightest; crops fail at the extremes."""
    ordered = manifest.sort_values("brightness", kind="stable")
    return ordered.iloc[np.unique(np.linspace(0, len(ordered) - 1, count).astype(int))]


def draw_preprocessing_stages(
    crops: list[Path], reader: ShardReader, checksums: list[str]
) -> list[Pixels]:
    """Return a strip for each photograph: the original, the crop, and the Graham-filtered crop."""
    records = read_crop_records(crops)
    strips = []
    for checksum in checksums:
        record = records[np.searchsorted(records["sha256"], checksum.encode())]
        retina = reader.read_image(checksum, "retina")
        outline = Outline(*record["outline"].tolist())
        last_filter = "crop" if record["is_filtered"] else "graham"
        tiles = [
            _pad_to_square(reader.read_image(checksum, "whole")),
            preprocess_image(retina, outline, "crop", THUMBNAIL_SIZE),
            preprocess_image(retina, outline, last_filter, THUMBNAIL_SIZE),
        ]
        strips.append(np.hstack(tiles))
    return strips


def _pad_to_square(image: Pixels) -> Pixels:
    height, width = (
        max(1, side * THUMBNAIL_SIZE // max(image.shape[:2])) for side in image.shape[:2]
    )
    tile = np.full((THUMBNAIL_SIZE, THUMBNAIL_SIZE, 3), 40, np.uint8)
    top, left = (THUMBNAIL_SIZE - height) // 2, (THUMBNAIL_SIZE - width) // 2
    tile[top : top + height, left : left + width] = resize_image(image, width, height)
    return tile


def write_contact_sheet(manifest: Path, crops: list[Path], sheet: Path) -> None:
    """Write a JPEG of a sample of photographs, before and after preprocessing.

    The file stays with the results, so it also shows the photographs of private datasets.
    """
    sample = sample_by_brightness(read_table(manifest), _SHEET_COLUMNS * _SHEET_ROWS)
    strips = draw_preprocessing_stages(crops, ShardReader(crops), sample["sha256"].tolist())
    for strip, image_id in zip(strips, sample["image_id"], strict=True):
        cv2.putText(
            strip,
            image_id[-26:],
            (3, THUMBNAIL_SIZE - 5),
            cv2.FONT_HERSHEY_SIMPLEX,
            0.4,
            (255,) * 3,
        )
    while len(strips) % _SHEET_COLUMNS:
        strips.append(np.zeros_like(strips[0]))
    rows = [
        np.hstack(strips[start : start + _SHEET_COLUMNS])
        for start in range(0, len(strips), _SHEET_COLUMNS)
    ]
    sheet.write_bytes(encode_jpeg(np.vstack(rows), quality=88))
