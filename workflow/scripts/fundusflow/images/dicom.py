"""DICOM files: whose eye they show, and their samples in any of the usual compressions.

This is also a decoding plugin for pydicom, whose own for lossless JPEG is under the GPL.
"""

import io
import re
import threading
from contextlib import suppress
from typing import Any, NamedTuple

_ANONYMOUS = re.compile(
    r"(anon(ymous|ymi[sz]ed)?|unknown|none|null|n/?a|removed|de-?identified|patient|0|\W|_|x)*",
    re.IGNORECASE,
)
_JPEG = "1.2.840.10008.1.2.4."
_LOSSLESS_JPEG = (f"{_JPEG}57", f"{_JPEG}70")
_LOSSY_JPEG = (f"{_JPEG}50", f"{_JPEG}51")
_DECODERS = {
    **dict.fromkeys((*_LOSSY_JPEG, *_LOSSLESS_JPEG), "jpeg8_decode"),
    **dict.fromkeys((f"{_JPEG}80", f"{_JPEG}81"), "jpegls_decode"),
    **{f"{_JPEG}{number}": "jpeg2k_decode" for number in (90, 91, 201, 202, 203)},
}
_PLUGIN = "imagecodecs"
_LOCK = threading.Lock()
_EYES = {"L": "left", "OS": "left", "R": "right", "OD": "right"}
_APP0, _APP14, _START_OF_SCAN = 0xE0, 0xEE, 0xDA
_START_OF_FRAME = (0xC0, 0xC1, 0xC2)


class Samples(NamedTuple):
    """A decoded frame, before any conversion of its colours."""

    array: Any
    colour_space: str
    """The photometric interpretation of `array`."""


def is_dicom(data: bytes) -> bool:
    """Return whether `data` has DICOM's signature."""
    return data[128:132] == b"DICM"


def read(data: bytes, header_only: bool = False) -> Any:
    """Parse a DICOM file into a pydicom dataset."""
    import pydicom

    return pydicom.dcmread(io.BytesIO(data), stop_before_pixels=header_only)


def read_patient_and_eye(data: bytes) -> tuple[str, str]:
    """Return the PatientID, and `left` or `right`. Each is empty if the file does not say."""
    with suppress(Exception):  # A damaged file is reported when it is decoded.
        if is_dicom(data):
            file = read(data, header_only=True)
            patient = str(file.get("PatientID") or "").strip()
            side = str(file.get("ImageLaterality") or file.get("Laterality") or "").upper()
            return "" if _ANONYMOUS.fullmatch(patient) else patient, _EYES.get(side, "")
    return "", ""


def decode_samples(file: Any) -> Samples:
    """Decode the first frame of a pydicom dataset, with the samples as they are stored."""
    from pydicom.encaps import get_frame
    from pydicom.pixels.decoders.base import get_decoder

    syntax = file.file_meta.TransferSyntaxUID
    decoder = get_decoder(syntax)
    plugin = _PLUGIN if is_available(syntax) else ""
    with _LOCK:
        if plugin and plugin not in decoder.available_plugins:
            decoder.add_plugin(plugin, (__name__, "_decode_frame"))
    array, properties = decoder.as_array(file, index=0, raw=True, decoding_plugin=plugin)
    declared = str(file.PhotometricInterpretation)
    if syntax in _LOSSLESS_JPEG:  # pydicom takes a JFIF marker for YBR, which is lossy.
        return Samples(array, declared)
    if syntax in _LOSSY_JPEG and file.SamplesPerPixel == 3:
        frame = get_frame(file.PixelData, 0, number_of_frames=1)
        return Samples(array, _find_jpeg_colour_space(frame) or declared)
    return Samples(array, str(properties["photometric_interpretation"]))


def is_available(syntax: str) -> bool:
    """Return whether this plugin decodes the transfer syntax. pydicom requires the name."""
    return syntax in _DECODERS


def _find_jpeg_colour_space(frame: bytes) -> str | None:
    """Return the colour space that a lossy JPEG stream declares, or None if it declares none.

    The tag Photometric Interpretation must describe the compressed stream (DICOM PS3.5, 8.2.1),
    but some writers give that of the image before compression. As in pydicom, the stream's own
    markers therefore take priority.
    """
    segments: dict[int, bytes] = {}
    offset = 2
    while offset + 4 <= len(frame) and frame[offset + 1] != _START_OF_SCAN:
        if frame[offset + 1] == 0xFF:  # A marker may be preceded by fill bytes.
            offset += 1
            continue
        end = offset + 2 + int.from_bytes(frame[offset + 2 : offset + 4])
        segments.setdefault(frame[offset + 1], frame[offset + 4 : end])
        offset = end
    frame_header = next((segments[code] for code in _START_OF_FRAME if code in segments), b"")
    component_ids, sampling_factors = frame_header[6::3], frame_header[7::3]
    adobe_segment = segments.get(_APP14, b"")
    if component_ids.upper() == b"RGB":
        return "RGB"
    if adobe_segment.startswith(b"Adobe") and len(adobe_segment) >= 12:
        return "YBR_FULL" if adobe_segment[11] else "RGB"
    # Only chroma is ever subsampled.
    if segments.get(_APP0, b"").startswith(b"JFIF") or len(set(sampling_factors)) > 1:
        return "YBR_FULL"
    return None


def _decode_frame(frame: bytes, runner: Any) -> bytes:
    import imagecodecs

    decoder = _DECODERS[runner.transfer_syntax]
    options = {}
    if decoder == "jpeg8_decode" and runner.samples_per_pixel == 3:
        # The same colour space in and out leaves the samples as they are stored.
        options = {"colorspace": "RGB", "outcolorspace": "RGB"}
    samples = getattr(imagecodecs, decoder)(frame, **options)
    if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
        runner.set_option("photometric_interpretation", "RGB")  # JPEG 2000 undoes these itself.
    runner.set_option("planar_configuration", 0)
    return bytes(samples.astype(runner.pixel_dtype).tobytes())
