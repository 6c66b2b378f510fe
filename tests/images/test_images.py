import io

import cv2
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fundusflow.common.errors import UserError
from fundusflow.images.codec import encode_jpeg
from fundusflow.images.crop import crop_photograph
from fundusflow.images.decode import UnusableImageError, decode_photograph
from fundusflow.images.filters import preprocess_image
from fundusflow.images.prepare_shard import prepare_shard
from fundusflow.images.settings import Augment
from fundusflow.images.views import create_view
from helpers import draw_test_eye, run_dataset_steps, write_file

LIMIT = 10**8


def encode_image(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def encode_dicom(pixels, interpretation):
    file = pydicom.Dataset()
    file.SOPClassUID = pydicom.uid.OphthalmicPhotography8BitImageStorage
    file.set_pixel_data(pixels, interpretation, 8)
    file.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def encode_rotated(image, kind):
    exif = Image.Exif()
    exif[274] = 6
    return encode_image(image.rotate(90, expand=True), kind, exif=exif, quality=98)


def encode_16_bit(pixels, factor, suffix):
    return cv2.imencode(suffix, pixels[..., ::-1].astype(np.uint16) * factor)[1].tobytes()


ENCODINGS = {
    "png": lambda p: encode_image(Image.fromarray(p), "PNG"),
    "tiff": lambda p: encode_image(Image.fromarray(p), "TIFF"),
    "alpha": lambda p: encode_image(Image.fromarray(p).convert("RGBA"), "PNG"),
    "cmyk": lambda p: encode_image(Image.fromarray(p).convert("CMYK"), "JPEG", quality=98),
    "exif": lambda p: encode_rotated(Image.fromarray(p), "JPEG"),
    "exif png": lambda p: encode_rotated(Image.fromarray(p), "PNG"),
    "16-bit png": lambda p: encode_16_bit(p, 257, ".png"),
    "12 bits in a 16-bit tiff": lambda p: encode_16_bit(p, 16, ".tiff"),
    "dicom": lambda p: encode_dicom(p, "RGB"),
    "dicom ybr": lambda p: encode_dicom(
        np.asarray(Image.fromarray(p).convert("YCbCr")), "YBR_FULL"
    ),
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_every_encoding_decodes_to_the_same_pixels(name):
    pixels = draw_test_eye().pixels
    decoded = decode_photograph(ENCODINGS[name](pixels), 512, LIMIT)
    assert (decoded.height, decoded.width) == pixels.shape[:2]
    assert np.abs(decoded.pixels.astype(int) - pixels).mean() < 2


def test_greyscale_is_decoded_to_three_channels():
    grey = Image.fromarray(draw_test_eye().pixels).convert("L")
    assert (
        decode_photograph(encode_image(grey, "PNG"), 512, LIMIT).pixels
        == np.asarray(grey)[..., None]
    ).all()


def test_large_jpeg_is_decoded_at_reduced_scale():
    photograph = decode_photograph(
        encode_jpeg(cv2.resize(draw_test_eye().pixels, (4288, 2848))), 512, LIMIT
    )
    assert photograph.pixels.shape == (712, 1072, 3)
    assert (photograph.width, photograph.height) == (4288, 2848)


def test_pixel_limit_is_checked_from_the_header():
    with pytest.raises(UnusableImageError, match="over the limit"):
        decode_photograph(encode_image(Image.new("L", (3000, 3000)), "PNG")[:100], 512, 10**6)


def draw_disc(radius_x, radius_y, colour, background, shift):
    image = np.full((400, 600, 3), background, np.uint8)
    cv2.ellipse(image, (300 + shift, 200), (radius_x, radius_y), 0, 0, 360, colour, -1)
    cv2.putText(image, "R 51", (4, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 255, 0), 1)
    return image


@given(
    radius=st.integers(120, 245),
    oval=st.floats(0.85, 1.0),
    light=st.integers(14, 220),
    background=st.sampled_from([0, 3, 255]),
    shift=st.integers(-12, 12),
)
def test_crop_keeps_the_retina_and_aspect_ratio_and_excludes_text(
    radius, oval, light, background, shift
):
    colour = (light, light // 2, light // 4)
    image = draw_disc(radius, round(radius * oval), colour, background, shift)
    crop = crop_photograph(encode_image(Image.fromarray(image), "PNG"), 512, LIMIT)
    scale = crop.whole.shape[1] / 600
    kept = (np.abs(crop.retina.astype(int) - colour).max(axis=2) < 3).sum() / scale**2
    assert kept == pytest.approx((image == colour).all(axis=2).sum(), rel=0.02)
    assert len(crop.retina) == pytest.approx(2 * radius * scale, rel=0.03)
    assert not ((crop.retina[..., 1] > 200) & (crop.retina[..., 0] < 100)).any()


def test_graham_filter_has_no_border_artefact_and_preserves_lesions():
    image = draw_disc(240, 240, (180, 90, 40), 0, 0)
    cv2.circle(image, (300, 200), 4, (90, 40, 20), -1)
    crop = crop_photograph(encode_image(Image.fromarray(image), "PNG"), 512, LIMIT)
    filtered = preprocess_image(crop.retina, crop.outline, "graham", 224).astype(int)
    assert filtered[111:113, 111:113, 0].max() < 40
    filtered[92:132, 92:132] = 128
    assert np.abs(filtered - 128).max() <= 12


def test_filtered_images_are_never_filtered_twice(tmp_path):
    for seed in range(3):
        crop = crop_photograph(encode_jpeg(draw_test_eye(seed).pixels), 512, LIMIT)
        grey = preprocess_image(crop.retina, crop.outline, "graham", 224)
        write_file(tmp_path / "data" / "Mild" / f"{seed}.jpg", encode_jpeg(grey))
    run_dataset_steps(tmp_path / "data", tmp_path, format="folders")
    crops, output = tmp_path / "part-0.zip", tmp_path / "none" / "part-1.zip"
    with pytest.raises(UserError, match="preprocess: none"):
        prepare_shard(crops, "graham", 64, output, 1, True)
    output.parent.mkdir()
    assert prepare_shard(crops, "none", 64, output, 1, True)["images"] == 3


def test_augmented_view_depends_only_on_image_and_view_index():
    pixels = draw_test_eye().pixels[:, 32:224]
    augment = Augment(rotation=(5, 20), flip=True)
    first = create_view(pixels, "ab" * 32, 1, augment)
    assert (first == create_view(pixels, "ab" * 32, 1, augment)).all()
    assert (first != create_view(pixels, "ab" * 32, 2, augment)).any()
    assert (first != create_view(pixels, "cd" * 32, 1, augment)).any()
    assert create_view(pixels, "ab" * 32, 0, augment) is pixels
