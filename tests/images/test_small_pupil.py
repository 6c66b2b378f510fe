import numpy as np
import pytest

from fundusflow.images.codec import encode_jpeg
from fundusflow.images.crop import crop_photograph
from helpers import draw_test_eye


@pytest.mark.parametrize(
    ("x", "y", "radius", "exposure"),
    [(-0.22, 0.12, 0.45, 0.59), (-0.29, 0.17, 0.32, 0.2), (-0.25, -0.12, 0.39, 0.27)],
)
def test_shadow_of_a_small_pupil_is_not_a_montage(x, y, radius, exposure):
    pixels = draw_test_eye(0, 3, 256).pixels
    height, width = pixels.shape[:2]
    rows, columns = np.indices((height, width))
    distances = np.hypot((columns - width / 2) / height - x, rows / height - 0.5 - y) / radius
    brightness = exposure * (1 - 0.97 * np.exp(-(distances**4)))
    shaded = (pixels * brightness[..., None]).astype(np.uint8)
    assert crop_photograph(encode_jpeg(shaded, 92), 512, 10**8).width == width
