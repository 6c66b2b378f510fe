"""Altered copies of a photograph, of the kinds that pre-augmented downloads hold."""

import cv2
import numpy as np

from fundusflow.images.codec import encode_jpeg

_FILLS = (cv2.BORDER_CONSTANT, cv2.BORDER_CONSTANT, cv2.BORDER_REFLECT, cv2.BORDER_REPLICATE)


def alter_image(pixels, generator):
    """Apply a random mix of alterations. Return the JPEG bytes and the alterations applied."""
    completed_process = []

    def draw_bernoulli(name, share):
        if occurs := generator.random() < share:
            completed_process.append(name)
        return occurs

    if draw_bernoulli("squashed first", 0.1):
        pixels = _resize_image(pixels, 384, 384)
    if is_grey := draw_bernoulli("Graham", 0.15):
        blurred = cv2.GaussianBlur(pixels, (0, 0), pixels.shape[1] / generator.uniform(30, 60))
        pixels = cv2.addWeighted(pixels, 4, blurred, -4, 128)
    if draw_bernoulli("mirrored", 0.5):
        pixels = cv2.flip(pixels, int(generator.integers(2)))
    height, width = pixels.shape[:2]
    angle = generator.uniform(-180, 180) if draw_bernoulli("turned", 0.7) else 0
    zoom = 1.25 ** generator.uniform(-1, 1) if draw_bernoulli("zoomed", 0.6) else 1
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), angle, zoom)
    if draw_bernoulli("shifted", 0.4):
        matrix[:, 2] += generator.uniform(-0.1, 0.1, 2) * (width, height)
    fill = _FILLS[generator.integers(len(_FILLS))]
    completed_process += ["reflected"] * (fill == cv2.BORDER_REFLECT)
    colour = [128 * (is_grey and generator.random() < 0.5)] * 3
    pixels = cv2.warpAffine(pixels, matrix, (width, height), borderMode=fill, borderValue=colour)
    if draw_bernoulli("cropped", 0.3):
        kept = (generator.uniform(0.75, 0.95, 2) * (height, width)).astype(int)
        top, left = generator.integers(0, (height, width) - kept)
        pixels = pixels[top : top + kept[0], left : left + kept[1]]
    if draw_bernoulli("brightened", 0.6):
        tones = (np.arange(256) / 255) ** generator.uniform(0.8, 1.25) * generator.uniform(0.7, 1.3)
        pixels = cv2.LUT(pixels, (255 * tones).clip(0, 255).astype(np.uint8))
    if draw_bernoulli("squashed last", 0.1):
        pixels = _resize_image(pixels, 224, 224)
    elif draw_bernoulli("224 px", 0.3):
        pixels = _resize_image(pixels, 224, round(224 * pixels.shape[0] / pixels.shape[1]))
    return encode_jpeg(pixels, int(generator.integers(60, 96))), completed_process


def _resize_image(pixels, width, height):
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
