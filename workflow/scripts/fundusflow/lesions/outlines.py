"""Show what the detector found, as outlines on the photograph and as one sentence."""

from dataclasses import dataclass

import cv2
import numpy as np

from fundusflow.common.arrays import Array, Pixels
from fundusflow.lesions import KINDS, SIZE

COLOURS = {
    "microaneurysm": (0, 255, 0),
    "haemorrhage": (0, 230, 255),
    "hard exudate": (40, 60, 255),
    "soft exudate": (255, 255, 255),
}
"""RGB. No retina has these colours."""
LEGEND = "microaneurysms in green, haemorrhages in cyan, hard exudates in blue, soft ones in white"
_MIN_LESION_LOGIT = 1.0
"""A connected region of positive logits is a lesion if its maximum exceeds this."""
_MIN_KIND_LOGITS = (3.0, 3.5, 4.0, 4.0)
"""A kind is shown only if its maximum reaches this, since most healthy eyes have a weak spot."""
_MARGIN_KERNEL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
_QUADRANT_PHRASES = ("one quadrant", "two quadrants", "three quadrants", "four quadrants")


@dataclass(frozen=True)
class Lesions:
    """The outlines of the lesions in one image."""

    contours: dict[str, list[Array]]
    """For each kind, the x and y of each lesion's edge, as fractions of the image's sides."""

    @property
    def sentence(self) -> str:
        """A summary of the lesions. Exudates merge, so they are named but not counted."""
        phrases = []
        if microaneurysms := self.contours["microaneurysm"]:
            phrases.append(_format_count(len(microaneurysms), "microaneurysm"))
        if haemorrhages := self.contours["haemorrhage"]:
            phrase = _format_count(len(haemorrhages), "haemorrhage")
            if len(haemorrhages) > 1:
                quadrants = {tuple(contour.mean(axis=0) < 0.5) for contour in haemorrhages}
                phrase += f" in {_QUADRANT_PHRASES[len(quadrants) - 1]}"
            phrases.append(phrase)
        for kind in ("hard exudate", "soft exudate"):
            if self.contours[kind]:
                phrases.append(f"{kind}s")
        return f"{', '.join(phrases).capitalize()}." if phrases else "No lesions found."

    def draw_outlines(self, image: Pixels) -> Pixels:
        """Return a copy of `image`, which is the detector's crop at any size, with the outlines."""
        canvas = np.array(image, order="C")
        height, width = image.shape[:2]
        thickness = max(1, round(max(height, width) / SIZE))
        for kind, contours in self.contours.items():
            polygons = [np.rint(xy * (width, height) - 0.5).astype(np.int32) for xy in contours]
            cv2.polylines(canvas, polygons, True, COLOURS[kind], thickness, cv2.LINE_AA)
        return canvas


def find_lesions(logits: Array) -> Lesions:
    """Outline the lesions in one image's logits of `KINDS` x rows x columns."""
    contours = {}
    for kind, kind_logits, min_logit in zip(KINDS, logits, _MIN_KIND_LOGITS, strict=True):
        contours[kind] = _find_contours(kind_logits) if kind_logits.max() >= min_logit else []
    return Lesions(contours)


def _find_contours(logits: Array) -> list[Array]:
    resized = cv2.resize(logits.astype(np.float32), (SIZE, SIZE), interpolation=cv2.INTER_CUBIC)
    _, region_labels = cv2.connectedComponents((resized > 0).astype(np.uint8))
    mask = np.isin(region_labels, region_labels[resized > _MIN_LESION_LOGIT]).astype(np.uint8)
    # Without a margin, the line would hide a microaneurysm.
    dilated_mask = cv2.dilate(mask, _MARGIN_KERNEL)
    contours, _ = cv2.findContours(dilated_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return [(contour[:, 0] + 0.5) / SIZE for contour in contours]


def _format_count(count: int, kind: str) -> str:
    return f"1 {kind}" if count == 1 else f"{count} {kind}s"
