"""Simulate another camera: its optics, lighting, dirt, sensor and compression."""

import cv2
import numpy as np

from fundusflow.common.arrays import Array, Pixels
from fundusflow.images.codec import decode_jpeg, encode_jpeg
from fundusflow.images.crop import resize_image
from fundusflow.images.outline import Outline

_FIELD_SIDE = 64


def simulate_camera(retina: Pixels, outline: Outline, random: np.random.Generator) -> Pixels:
    """Return `retina` with a randomly changed appearance. Nothing in it moves."""
    side = len(retina)
    light: Array = retina.astype(np.float32) / 255
    if random.random() < 0.4:
        light = cv2.GaussianBlur(light, (0, 0), random.uniform(0.3, 1.1))
    light = _change_lighting(light, random)
    if random.random() < 0.7:
        _add_dirt(light, random)
    if random.random() < 0.3:
        light += _draw_rim_glare(side, random)
    light = cv2.pow(np.maximum(light, 0), np.exp(random.uniform(-0.4, 0.4)))
    grain: Array = random.standard_normal((side, side, 3), np.float32)
    if random.random() < 0.5:
        grain = 2 * cv2.GaussianBlur(grain, (3, 3), random.uniform(0.5, 1))
    light = light + grain * (0.015 * random.random() ** 2 * cv2.mean(light)[1] / 0.3)
    if random.random() < 0.35:
        blurred = cv2.GaussianBlur(light, (0, 0), random.uniform(0.7, 2))
        light += random.uniform(0.3, 1.5) * (light - blurred)
    pixels = (255 * light + 0.5).clip(0, 255).astype(np.uint8)
    if random.random() < 0.15:
        reduced_side = round(side * random.uniform(0.45, 0.9))
        pixels = resize_image(resize_image(pixels, reduced_side, reduced_side), side, side)
    if random.random() < 0.6:
        # Unlike our own encoder, a camera's keeps colour at half the resolution.
        options = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(65, 98))]
        pixels = decode_jpeg(cv2.imencode(".jpg", pixels[..., ::-1], options)[1].tobytes())
    return decode_jpeg(encode_jpeg(pixels * (outline.draw_mask(side, side) > 0)[..., None]))


def _change_lighting(light: Array, random: np.random.Generator) -> Array:
    """Mix and scale the colours, and add uneven shading and haze."""
    mixing = np.eye(3) + random.uniform(-0.04, 0.12, (3, 3))
    mixing[2, 1] += random.uniform(0, 0.7)  # Cameras differ most in how much blue they record.
    gains = np.exp(random.uniform(-0.7, 0.15) + random.uniform(-0.2, 0.2, 3))
    light = cv2.transform(light, gains[:, None] * mixing)
    side = len(light)
    shade = np.exp(random.uniform(0, 0.6) * np.minimum(_draw_smooth_field(random), 0.7))
    haze = 0.2 * random.random() ** 3 * np.exp(0.7 * _draw_smooth_field(random))
    tinted_haze = haze * random.uniform(0.6, 1, 3)
    gain = cv2.resize((shade * np.ones(3)).astype(np.float32), (side, side))
    offset = cv2.resize(tinted_haze.astype(np.float32), (side, side))
    return np.asarray(light * gain + offset)


def _draw_smooth_field(random: np.random.Generator) -> Array:
    coarse = random.normal(size=random.integers(3, 7, 2))
    return cv2.resize(coarse, (_FIELD_SIDE,) * 2, interpolation=cv2.INTER_CUBIC)[..., None]


def _draw_rim_glare(side: int, random: np.random.Generator) -> Array:
    """Return the crescent of light that the iris reflects when the camera is off centre."""
    angle, distance = random.uniform(0, 2 * np.pi), random.uniform(0.1, 0.8)
    rows, columns = np.ogrid[:side, :side]
    x, y = 0.5 + distance * np.array([np.cos(angle), np.sin(angle)])
    distance_past_edge = (
        np.hypot(columns / side - x, rows / side - y) - distance - random.uniform(0.3, 0.5)
    )
    ramp = (1 + np.tanh(distance_past_edge / np.exp(random.uniform(-5, -2.5)))) / 2
    colour = random.uniform((0.6, 0.5, 0.1), 1) * random.uniform(0.2, 1.2)
    return np.asarray(ramp.astype(np.float32)[..., None] * colour.astype(np.float32))


def _add_dirt(light: Array, random: np.random.Generator) -> None:
    """Reflections add white light, and dust dims all colours alike. No lesion does either."""
    side, level = len(light), cv2.mean(light)[1]
    for _ in range(random.integers(1, 9)):
        typical_radius = side * np.exp(random.uniform(np.log(0.005), np.log(0.05)))
        centre, is_dust = random.uniform(0.1, 0.9, 2) * side, random.random() < 0.25
        tint = level * random.uniform((0.6, 0.8, 0.6), (1.5, 1, 1.4)) * random.uniform(0.1, 0.9)
        is_cluster = not is_dust and typical_radius < 0.025 * side and random.random() < 0.4
        for _ in range(random.integers(3, 25) if is_cluster else 1):
            spot = _draw_spot(typical_radius * random.uniform(0.7, 1.3), random)
            position = centre + random.normal(0, 5 * typical_radius, 2)
            top, left = position.clip(0, side - len(spot)).astype(int)
            patch = light[top : top + len(spot), left : left + len(spot)]
            if is_dust:
                patch *= 1 - spot * random.uniform(0.04, 0.25)
            else:
                patch += spot * tint * random.uniform(0.3, 1)


def _draw_spot(radius: float, random: np.random.Generator) -> Array:
    half_side = int(2.5 * radius) + 3
    spot = np.zeros((2 * half_side, 2 * half_side), np.float32)
    axes = (2 * radius, 2 * radius * random.uniform(0.5, 1))
    cv2.ellipse(spot, ((half_side, half_side), axes, random.uniform(0, 180)), 1, cv2.FILLED)
    return cv2.GaussianBlur(spot, (0, 0), max(0.8, radius * random.uniform(0.08, 0.5)))[..., None]
