"""The JPEG encoding of stored images. Prediction applies it too, to get the same pixels."""

import cv2
import numpy as np

from fundusflow.common.arrays import Pixels

# Chroma subsampling is disabled, because a lesion can be one pixel wide.
_NO_SUBSAMPLING = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]

cv2.setNumThreads(1)  # Jobs already process one image per thread.


def encode_jpeg(pixels: Pixels, quality: int = 97) -> bytes:
    """Encode RGB `pixels` as a JPEG file."""
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, *_NO_SUBSAMPLING]
    _, encoded = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), options)
    return encoded.tobytes()


def decode_jpeg(data: bytes) -> Pixels:
    """Decode a JPEG file to RGB pixels."""
    return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB), np.uint8)
