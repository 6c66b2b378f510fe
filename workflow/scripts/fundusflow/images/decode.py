"""Decode a photograph to upright 8-bit RGB, at a reduced scale where that is sufficient."""

import io
import re
import warnings
from dataclasses import dataclass

import cv2
import imagecodecs
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from fundusflow.common.arrays import Array, Pixels
from fundusflow.images import dicom

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "AVIF", "JPEG2000", "PPM")
_TIFF_BITS_PER_SAMPLE = 258
_PNG_BIT_DEPTH_OFFSET = 24
_PPM_HEADER = re.compile(rb"P[2356](?:(?:\s|#[^\n]*\n)+(\d+)){3}")
_JPEG2000_START_MARKER = b"\xff\x4f\xff\x51"
_JPEG2000_BIT_DEPTH_OFFSET = 42
_WHITE_LEVELS = (1, 255, 1023, 4095, 16383)
"""The maximum sample value at 1, 8, 10, 12 and 14 bits."""

Image.MAX_IMAGE_PIXELS = None  # The configured limit is checked instead.
warnings.filterwarnings("ignore", module="PIL|pydicom")


class UnusableImageError(Exception):
    """An image cannot be used. The message is the reason that appears in excluded.csv."""


@dataclass(frozen=True)
class Photograph:
    """Decoded pixels, with the width and height that the file has before any downscaling."""

    pixels: Pixels
    width: int
    height: int


def decode_photograph(data: bytes, short_side: int, max_pixels: int) -> Photograph:
    """Decode `data`, downscaling it at most until its short side is `short_side` pixels.

    Raises `UnusableImageError` if the file is damaged or has more than `max_pixels` pixels.
    """
    if not data:
        raise UnusableImageError("unreadable: empty file")
    try:
        if dicom.is_dicom(data):
            return _decode_dicom(data, max_pixels)
        return _decode_image_file(data, short_side, max_pixels)
    except UnusableImageError:
        raise
    except UnidentifiedImageError:
        raise UnusableImageError("unreadable: no kind of image that can be read") from None
    except Exception as error:  # Decoders raise many types on damaged files.
        raise UnusableImageError(f"unreadable: {' '.join(str(error).split())}") from None


def _check_size(width: int, height: int, max_pixels: int) -> None:
    if width * height > max_pixels:
        raise UnusableImageError(
            f"unreadable: {width}x{height} is over the limit of {max_pixels:,} pixels"
            " (images.max_pixels)"
        )


def _decode_image_file(data: bytes, short_side: int, max_pixels: int) -> Photograph:
    image = Image.open(io.BytesIO(data), formats=_FORMATS)
    _check_size(*image.size, max_pixels)
    longer_side = max(image.size)
    shorter_side = min(image.size)
    if _has_high_bit_depth(image, data):
        # Pillow keeps only the high byte, which leaves 12-bit sensor data almost black.
        flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR
        bgr_samples = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
        if bgr_samples is None:
            raise UnusableImageError("unreadable: truncated or damaged 16-bit image")
        pixels = _convert_to_8_bits(bgr_samples[..., ::-1])
    elif _is_plain_png(image, data):
        pixels = imagecodecs.png_decode(data)  # Up to twice as fast as Pillow.
    else:
        image.draft("RGB", (short_side, short_side))
        ImageOps.exif_transpose(image, in_place=True)
        pixels = np.asarray(_convert_to_rgb(image))
    # The EXIF orientation may have swapped the width and the height in the header.
    if pixels.shape[1] >= pixels.shape[0]:
        return Photograph(pixels, width=longer_side, height=shorter_side)
    return Photograph(pixels, width=shorter_side, height=longer_side)


def _has_high_bit_depth(image: Image.Image, data: bytes) -> bool:
    if image.format == "TIFF":
        return bool(np.max(image.getexif().get(_TIFF_BITS_PER_SAMPLE, 8)) > 8)
    if image.format == "PPM":
        header = _PPM_HEADER.match(data)
        return header is not None and int(header[1]) > 255
    if image.format == "JPEG2000":
        offset = data.index(_JPEG2000_START_MARKER) + _JPEG2000_BIT_DEPTH_OFFSET
        bit_depth = (data[offset] & 0x7F) + 1
        return bit_depth > 8
    return image.format == "PNG" and data[_PNG_BIT_DEPTH_OFFSET] > 8


def _is_plain_png(image: Image.Image, data: bytes) -> bool:
    """Return whether the image is an opaque RGB PNG without EXIF or XMP metadata.

    Such metadata can set an orientation and can follow the pixels, so all of `data` is searched.
    """
    is_opaque = (image.format, image.mode) == ("PNG", "RGB") and not image.has_transparency_data
    metadata_markers = (b"eXIf", b"type exif", b"adobe.xmp")
    return is_opaque and not any(marker in data for marker in metadata_markers)


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _convert_to_8_bits(samples: Array) -> Pixels:
    """Scale `samples` to 8 bits, inferring their bit depth from the maximum value.

    Cameras store 10 to 14 bits in 16, and often declare 16.
    """
    max_value = samples.max()
    white_level = min((level for level in _WHITE_LEVELS if max_value <= level), default=65535)
    return np.asarray(cv2.convertScaleAbs(samples, alpha=255 / white_level), np.uint8)


def _decode_dicom(data: bytes, max_pixels: int) -> Photograph:
    from pydicom.pixels.processing import apply_color_lut

    file = dicom.read(data)
    if "PixelData" not in file:
        raise UnusableImageError("unreadable: a DICOM file without an image")
    _check_size(file.Columns, file.Rows, max_pixels)
    if int(file.get("NumberOfFrames") or 1) > 1:
        raise UnusableImageError("unreadable: a DICOM file with several frames")
    samples, colour_space = dicom.decode_samples(file)
    if colour_space == "PALETTE COLOR":
        samples = apply_color_lut(samples, file)
    if samples.dtype == np.uint8:
        pixels = samples
    elif file.BitsStored != 16 and colour_space != "PALETTE COLOR":
        pixels = np.asarray(cv2.convertScaleAbs(samples, alpha=255 / (2**file.BitsStored - 1)))
    else:
        pixels = _convert_to_8_bits(samples)
    if colour_space.startswith("YBR_FULL"):
        pixels = cv2.cvtColor(np.ascontiguousarray(pixels[..., [0, 2, 1]]), cv2.COLOR_YCrCb2RGB)
    elif colour_space == "MONOCHROME1":
        pixels = 255 - pixels
    if pixels.ndim == 2:
        pixels = np.dstack([pixels] * 3)
    return Photograph(np.ascontiguousarray(pixels, np.uint8), file.Columns, file.Rows)
