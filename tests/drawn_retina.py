"""A drawn retina with lesions at known positions."""

import cv2
import numpy as np

from fundusflow.images.outline import Outline

HAEMORRHAGES = [(150, 150), (370, 160), (160, 360)]


def draw_retina(haemorrhages=(), exudates=()):
    """Draw vessels and the given lesions on a noisy orange disc."""
    generator = np.random.default_rng(0)
    image = np.full((512, 512, 3), (180, 95, 40), np.uint8)
    for row in range(60, 512, 70):
        points = [(x, row + 14 * np.sin(x / 45 + row)) for x in range(0, 513, 8)]
        cv2.polylines(image, [np.int32(points)], False, (160, 68, 32), 3, cv2.LINE_AA)
    for position in haemorrhages:
        cv2.ellipse(image, (position, (15, 11), 30), (150, 58, 28), cv2.FILLED)
    for position in exudates:
        for offset in generator.integers(-9, 10, (7, 2)):
            cv2.circle(image, np.add(position, offset).tolist(), 2, (225, 160, 55), cv2.FILLED)
    grainy = cv2.GaussianBlur(image + generator.normal(0, 4, image.shape), (0, 0), 0.9)
    return np.uint8(grainy) * (Outline().draw_mask(512, 512) > 0)[..., None]
