import cv2
import numpy as np
import pytest

from fundusflow.images.codec import encode_jpeg
from fundusflow.images.crop import crop_photograph, resize_image
from fundusflow.images.decode import UnusableImageError
from fundusflow.images.filters import apply_graham_filter
from fundusflow.images.quality import find_quality_fault, measure_quality
from fundusflow.models.plausibility import describe_implausibility
from helpers import draw_test_eye, run_dataset_steps, write_file

WHITE = (255, 255, 255)


def crop_pixels(pixels):
    return crop_photograph(encode_jpeg(pixels.clip(0, 255).astype(np.uint8), 92), 512, 10**8)


def detect_fault(pixels):
    return find_quality_fault(measure_quality(crop_pixels(pixels)))


def filter_retina(pixels):
    return apply_graham_filter(crop_pixels(pixels).retina, crop_pixels(pixels).outline)


def occlude_retina(pixels, colour):
    hidden = pixels.copy()
    hidden[:140][pixels[:140].any(axis=2)] = colour
    return hidden


def add_border(pixels, widths, colour=WHITE):
    return cv2.copyMakeBorder(
        pixels, *np.broadcast_to(widths, 4), cv2.BORDER_CONSTANT, value=colour
    )


def draw_screenshot(pixels):
    window = add_border(
        add_border(pixels, (30, 60, 200, 40), (240,) * 3), (40, 0, 0, 0), (40, 90, 200)
    )
    for row in range(28, 300, 40):
        cv2.putText(window, "Study 12 OD", (10, row), 0, 0.6, (0, 0, 0))
    return window


@pytest.mark.parametrize("height", [128, 192, 336, 700])
def test_gradable_photographs_pass_at_any_size_and_after_filtering(height):
    pixels = [
        draw_test_eye(seed, seed % 5, height).pixels for seed in range(3 if height > 336 else 10)
    ]
    assert not any(
        map(detect_fault, pixels + [filter_retina(image) for image in pixels if height > 128])
    )


def test_small_copy_filtered_with_a_wide_blur_passes():
    for seed in range(5):
        small = resize_image(draw_test_eye(seed, seed, 336).pixels, 224, 224)
        cropped = crop_pixels(
            cv2.addWeighted(small, 4, cv2.GaussianBlur(small, (0, 0), 10), -4, 128)
        )
        assert describe_implausibility(cropped) is None
        assert find_quality_fault(measure_quality(cropped)) is None


@pytest.mark.parametrize(
    ("degrade", "reason"),
    [
        (lambda pixels: pixels / 6, "too dark"),
        (lambda pixels: pixels * 4.0, "too bright"),
        (lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 3), "blurred"),
        (lambda pixels: cv2.blur(pixels, (17, 1)), "blurred"),
        (lambda pixels: resize_image(pixels, 80, 60), "too small"),
        (lambda pixels: cv2.GaussianBlur(filter_retina(pixels), (0, 0), 3), "blurred"),
        (lambda pixels: 0.15 * pixels + 145 * pixels.any(axis=2, keepdims=True), "hazy"),
        (lambda pixels: occlude_retina(pixels, 0), "much of the retina is hidden"),
        (lambda pixels: occlude_retina(pixels, (170, 120, 100)), "much of the retina is hidden"),
        (lambda pixels: pixels + np.random.default_rng(0).normal(0, 35, pixels.shape), "noisy"),
    ],
)
def test_quality_fault_is_reported_with_its_reason(degrade, reason):
    assert {detect_fault(degrade(draw_test_eye(seed, 4, 336).pixels)) for seed in range(3)} == {
        reason
    }


@pytest.mark.parametrize(
    "frame",
    [
        lambda pixels: add_border(add_border(pixels, 60, 0), 25),
        lambda pixels: add_border(add_border(pixels, 15), 40, 0),
        lambda pixels: add_border(pixels, 200),
        lambda pixels: add_border(pixels, 30, (200, 90, 40)),
        lambda pixels: add_border(pixels, (50, 0, 0, 0)),
        draw_screenshot,
    ],
)
def test_border_is_removed_by_cropping(frame):
    for seed in range(3):
        pixels = draw_test_eye(seed, 3, 336).pixels
        reference_crop = crop_pixels(pixels)
        cropped = crop_pixels(frame(pixels))
        first, second = (
            resize_image(image.retina, 64, 64).astype(int) for image in (reference_crop, cropped)
        )
        assert np.abs(first - second).mean() < 3
        assert cropped.whole.min(axis=2).max() < 220  # No white is left for `preprocess: none`.


@pytest.mark.parametrize(
    "join",
    [
        np.hstack,
        np.vstack,
        lambda pair: np.hstack([add_border(image, 10) for image in pair]),
        lambda pair: np.hstack([crop_pixels(image).retina[:300, :300] for image in pair]),
        lambda pair: np.hstack([resize_image(filter_retina(image), 300, 300) for image in pair]),
        lambda pair: draw_screenshot(np.hstack(pair)),
    ],
)
def test_montage_is_rejected(join):
    with pytest.raises(UnusableImageError, match="ungradable: several photographs"):
        crop_pixels(join([draw_test_eye(seed, 0, 336).pixels for seed in (2, 3)]))


def test_manifest_contains_the_quality_measures(tmp_path):
    for name, divisor in (("sound", 1), ("dark", 6)):
        write_file(
            tmp_path / f"data/{name}.jpg", encode_jpeg(draw_test_eye(divisor).pixels // divisor)
        )
    write_file(tmp_path / "data/labels.csv", "image,grade\nsound,0\ndark,3\n")
    manifest = run_dataset_steps(tmp_path / "data", tmp_path, format="table")[0].set_index(
        "image_id"
    )
    assert dict(manifest["quality_fault"]) == {"dark": "too dark", "sound": ""}
    grey = cv2.cvtColor(draw_test_eye(1).pixels, cv2.COLOR_RGB2GRAY)
    light = float(manifest["quality_light"]["sound"])
    assert light == pytest.approx(np.median(grey[grey > 0]), abs=6)
