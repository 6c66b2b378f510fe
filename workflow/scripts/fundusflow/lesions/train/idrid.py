"""Read IDRiD's photographs as crops, with their lesion outlines as masks."""

import csv
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from fundusflow.common.arrays import Array
from fundusflow.common.errors import UserError
from fundusflow.images.crop import Crop, crop_photograph
from fundusflow.images.outline import create_thumbnail, find_outline
from fundusflow.images.settings import Cropping

TRAINING = "a. Training Set"
TESTING = "b. Testing Set"
_MASK_SUFFIXES = ("MA", "HE", "EX", "SE", "OD")
_SIDE = 1024
"""Twice the detector's input, so that zooming leaves a microaneurysm sharp."""


@dataclass(frozen=True)
class Photograph:
    """A cropped photograph with its lesion masks."""

    path: Path
    crop: Crop
    masks: Array | None
    """Rows x columns x (the four lesions and the disc), 255 where outlined. None if healthy."""


def read_outlined_photographs(segmentation: Path, part: str) -> list[Photograph]:
    """Read one part of the directory `A. Segmentation`."""
    mask_directory = segmentation / "2. All Segmentation Groundtruths" / part
    photographs = []
    for path in list_photographs(segmentation, part):
        crop = _read_crop(path)
        side = len(crop.retina)
        masks = np.zeros((side, side, len(_MASK_SUFFIXES)), np.uint8)
        for channel, suffix in enumerate(_MASK_SUFFIXES):
            for file in mask_directory.glob(
                f"*/{path.stem}_{suffix}.tif"
            ):  # None if the lesion is absent.
                mask = np.asarray(Image.open(file).convert("RGB")).max(axis=2) > 0
                masks[..., channel] = _align_mask_to_crop(255 * mask.astype(np.uint8), crop)
        photographs.append(Photograph(path, crop, masks))
    return photographs


def read_healthy_photographs(grading: Path, count: int) -> list[Photograph]:
    """Take evenly spaced grade 0 photographs from the training split of `B. Disease Grading`."""
    table = grading / "2. Groundtruths" / "a. IDRiD_Disease Grading_Training Labels.csv"
    names = {row[0] for row in csv.reader(table.read_text().splitlines()) if row[1:2] == ["0"]}
    paths = [path for path in list_photographs(grading, TRAINING) if path.stem in names]
    selected_paths = [paths[index] for index in np.linspace(0, len(paths) - 1, count).astype(int)]
    return [Photograph(path, _read_crop(path), None) for path in selected_paths]


def list_photographs(directory: Path, part: str) -> list[Path]:
    """Return the sorted paths of the photographs in the `TRAINING` or `TESTING` part."""
    images = directory / "1. Original Images" / part
    if paths := sorted(images.glob("*.jpg")):
        return paths
    raise UserError(f"{images} holds no photographs. Give the directory as IDRiD names it.")


def _read_crop(path: Path) -> Crop:
    return crop_photograph(path.read_bytes(), _SIDE, Cropping().max_pixels)


def _align_mask_to_crop(mask: Array, crop: Crop) -> Array:
    """The crop is cut from `whole`, so the retina's centre in both gives the offset."""
    shape, side = crop.whole.shape[1::-1], len(crop.retina)
    estimate = np.array(find_outline(create_thumbnail(crop.whole))[:2]) * shape
    estimate = np.rint(estimate - np.array(crop.outline[:2]) * side)
    # That outline can be a few pixels off, so template matching refines the estimate.
    start, margin = side // 2, 16
    left, top = (estimate + start - margin).astype(int)
    search_area = crop.whole[top : top + 6 * margin, left : left + 6 * margin]
    template = crop.retina[start : start + 4 * margin, start : start + 4 * margin]
    _, _, offset, _ = cv2.minMaxLoc(cv2.matchTemplate(search_area, template, cv2.TM_SQDIFF))
    scaled = cv2.resize(mask, shape, interpolation=cv2.INTER_AREA)
    translation = np.column_stack([np.eye(2), margin - estimate - offset])
    return cv2.warpAffine(scaled, translation, (side, side))
