"""The kinds of input that `Model.predict` accepts, and their conversion to the bytes of a file."""

import io
import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import imagecodecs
import numpy as np
from PIL import Image, ImageOps

from fundusflow.common.arrays import Array
from fundusflow.images.decode import UnusableImageError
from fundusflow.images.locations import LocationReader, expand_directories

if TYPE_CHECKING:
    from pydicom import Dataset

PathInput: TypeAlias = str | os.PathLike[str]
ImageInput: TypeAlias = "PathInput | bytes | bytearray | memoryview | Array | Image.Image | Dataset"
_BYTES_TYPES = (bytes, bytearray, memoryview)
_DICOM_PREFIX = bytes(128) + b"DICM"


@dataclass(frozen=True)
class ImageSource:
    """One input: a file's location, or an image in memory."""

    name: str
    content: Any = None
    """The image in memory, or None if `name` is the location of a file."""

    def read_bytes(self, reader: LocationReader) -> bytes:
        """Return the input as the bytes of an image file. Raises `UnusableImageError`."""
        if self.content is None:
            try:
                return reader.read(self.name)
            except OSError as error:
                raise UnusableImageError(f"unreadable: {error.strerror or error}") from None
        if isinstance(self.content, _BYTES_TYPES):
            return bytes(self.content)
        if isinstance(self.content, np.ndarray):
            return _encode_array(self.content)
        try:
            if isinstance(self.content, Image.Image):
                return _encode_pil_image(self.content)
            return _encode_dicom(self.content)
        except (AttributeError, OSError, ValueError) as error:
            raise UnusableImageError(f"unreadable: {' '.join(str(error).split())}") from None


def list_sources(images: "ImageInput | Iterable[ImageInput]") -> list[ImageSource]:
    """Return a source for every image, with each directory replaced by the files under it."""
    is_single = isinstance(images, str | os.PathLike) or _is_in_memory(images)
    items: Any = [images] if is_single else images
    sources = []
    for index, item in enumerate(items):
        if isinstance(item, str | os.PathLike):
            sources += [ImageSource(path) for path in expand_directories([os.fspath(item)])]
        elif _is_in_memory(item):
            sources.append(ImageSource(f"<image {index}>", item))
        else:
            raise TypeError(
                "expected a path, bytes, a NumPy array, a PIL image or a pydicom dataset; got"
                f" {type(item).__name__} at index {index}."
            )
    return sources


def _is_in_memory(item: object) -> bool:
    # A caller that holds a dataset has imported pydicom, so no other caller needs to import it.
    pydicom = sys.modules.get("pydicom")
    is_dicom = pydicom is not None and isinstance(item, pydicom.Dataset)
    return is_dicom or isinstance(item, (*_BYTES_TYPES, np.ndarray, Image.Image))


def _encode_array(pixels: Array) -> bytes:
    is_image_shape = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4))
    if not is_image_shape or not pixels.size or pixels.dtype not in (np.uint8, np.uint16):
        raise UnusableImageError(
            "unreadable: expected an RGB array of uint8 or uint16 with shape (height, width, 3);"
            f" got {pixels.dtype} with shape {pixels.shape}"
        )
    return bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels), level=0))


def _encode_pil_image(image: Image.Image) -> bytes:
    upright = ImageOps.exif_transpose(image)
    if upright.mode not in ("RGB", "L", "I;16", "I", "F"):
        upright = upright.convert("RGBA")
    return _encode_array(np.asarray(upright))


def _encode_dicom(dataset: "Dataset") -> bytes:
    if "TransferSyntaxUID" not in getattr(dataset, "file_meta", ()):
        raise ValueError("the dataset has no file_meta.TransferSyntaxUID")
    buffer = io.BytesIO()
    if not getattr(dataset, "preamble", None):  # A dataset received over the network has none.
        buffer.write(_DICOM_PREFIX)
    dataset.save_as(buffer)
    return buffer.getvalue()
