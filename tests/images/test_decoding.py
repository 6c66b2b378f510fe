"""Decoding of DICOM files and of uncommon image formats."""

import io

import cv2
import imagecodecs
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from fundusflow.common.errors import UserError
from fundusflow.images.decode import decode_photograph
from fundusflow.images.dicom import read_patient_and_eye
from helpers import draw_test_eye, run_dataset_steps, write_file

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")

ADOBE_YBR = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x01"
JFIF = b"\xff\xe0\x00\x10JFIF\x00\x01\x01\x00\x00\x01\x00\x01\x00\x00"


def encode_dicom(samples, bits=8, syntax=None, frame=None, colours="RGB", **fields):
    file = pydicom.Dataset()
    file.SOPClassUID = uid.OphthalmicPhotography8BitImageStorage
    file.set_pixel_data(samples, colours, bits)
    file.update(fields)
    if syntax:
        file.file_meta.TransferSyntaxUID, file.PixelData = syntax, encapsulate([bytes(frame)])
    file.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def convert_to_12_bits(pixels):
    return np.round(pixels * (4095 / 255)).astype(np.uint16)


def convert_to_ybr(pixels):
    return np.asarray(Image.fromarray(pixels).convert("YCbCr"))


def encode_lossless_jpeg(samples, bits=8):
    options = {"colorspace": "RGB", "outcolorspace": "RGB", "bitspersample": bits}
    return bytes(imagecodecs.jpeg8_encode(samples, lossless=True, **options))


def encode_image(pixels, kind, **options):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def encode_baseline_dicom(frame, pixels, colours="RGB"):
    return encode_dicom(pixels, 8, uid.JPEGBaseline8Bit, frame, colours)


def remove_jfif(pixels, new_marker=b"", subsampling=2):
    frame = encode_image(pixels, "JPEG", quality=98, subsampling=subsampling)
    return frame[:2] + new_marker + frame[2 + len(JFIF) :]


ENCODINGS = {
    "12 bits": lambda p: encode_dicom(convert_to_12_bits(p), 12),
    "12 bits declared as 16": lambda p: encode_dicom(convert_to_12_bits(p), 16),
    "12 bits, YBR": lambda p: encode_dicom(
        convert_to_12_bits(convert_to_ybr(p)), 12, colours="YBR_FULL"
    ),
    "lossless": lambda p: encode_dicom(p, 8, uid.JPEGLosslessSV1, encode_lossless_jpeg(p)),
    "lossless, JFIF": lambda p: encode_dicom(
        p, 8, uid.JPEGLossless, b"\xff\xd8" + JFIF + encode_lossless_jpeg(p)[2:]
    ),
    "lossless, YBR": lambda p: encode_dicom(
        p, 8, uid.JPEGLosslessSV1, encode_lossless_jpeg(convert_to_ybr(p)), "YBR_FULL"
    ),
    "lossless, 12": lambda p: encode_dicom(
        convert_to_12_bits(p),
        12,
        uid.JPEGLosslessSV1,
        encode_lossless_jpeg(convert_to_12_bits(p), 12),
    ),
    "baseline": lambda p: encode_dicom(
        p, 8, uid.JPEGBaseline8Bit, encode_image(p, "JPEG", quality=98), "YBR_FULL"
    ),
    "baseline, YBR with JFIF, tagged RGB": lambda p: encode_baseline_dicom(
        encode_image(p, "JPEG", quality=98), p
    ),
    "baseline, subsampled YBR, tagged RGB": lambda p: encode_baseline_dicom(remove_jfif(p), p),
    "baseline, Adobe YBR, tagged RGB": lambda p: encode_baseline_dicom(
        remove_jfif(p, ADOBE_YBR, 0), p
    ),
    "baseline, Adobe YBR": lambda p: encode_baseline_dicom(
        remove_jfif(p, ADOBE_YBR, 0), p, "YBR_FULL"
    ),
    "baseline, no marker": lambda p: encode_baseline_dicom(
        remove_jfif(p, subsampling=0), p, "YBR_FULL"
    ),
    "baseline, RGB": lambda p: encode_baseline_dicom(
        encode_image(p, "JPEG", quality=98, keep_rgb=True), p
    ),
    "extended": lambda p: encode_dicom(
        convert_to_12_bits(p),
        12,
        uid.JPEGExtended12Bit,
        imagecodecs.jpeg8_encode(convert_to_12_bits(p), 98),
        "YBR_FULL",
    ),
    "JPEG-LS": lambda p: encode_dicom(p, 8, uid.JPEGLSLossless, imagecodecs.jpegls_encode(p)),
    "JPEG 2000, 12": lambda p: encode_dicom(
        convert_to_12_bits(p),
        12,
        uid.JPEG2000Lossless,
        imagecodecs.jpeg2k_encode(convert_to_12_bits(p), codecformat="j2k", bitspersample=12),
        PhotometricInterpretation="YBR_RCT",
    ),
    "webp": lambda p: encode_image(p, "WEBP", lossless=True),
    "jp2": lambda p: encode_image(p, "JPEG2000"),
    "ppm": lambda p: encode_image(p, "PPM"),
    "ppm, 12": lambda p: cv2.imencode(".ppm", convert_to_12_bits(p)[..., ::-1])[1].tobytes(),
    "jp2, 12": lambda p: bytes(imagecodecs.jpeg2k_encode(convert_to_12_bits(p), codecformat="jp2")),
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_every_encoding_decodes_to_the_same_pixels(name):
    pixels = draw_test_eye().pixels
    decoded = decode_photograph(ENCODINGS[name](pixels), 512, 10**8)
    assert np.abs(decoded.pixels.astype(int) - pixels).mean() < 1.5


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"PatientID": "007", "ImageLaterality": "L"}, ("007", "left")),
        ({"PatientID": "ANON12", "Laterality": "R"}, ("ANON12", "right")),
        ({"PatientID": "Anonymized", "ImageLaterality": "B"}, ("", "")),
        ({}, ("", "")),
    ],
)
def test_dicom_provides_patient_and_eye(fields, expected):
    assert read_patient_and_eye(encode_dicom(draw_test_eye().pixels, **fields)) == expected
    assert read_patient_and_eye(encode_image(draw_test_eye().pixels, "PPM")) == ("", "")


def build_dicom_manifest(directory, ids, **settings):
    rows = ["image,grade"]
    for index, patient in enumerate(ids):
        fields = {"PatientID": patient, "ImageLaterality": "LR"[index % 2]}
        write_file(
            directory / f"data/{index // 2 + 10}/{index:02}.dcm",
            encode_dicom(draw_test_eye(index % 14).pixels, **fields),
        )
        rows.append(f"{index:02},0")
    write_file(directory / "data/labels.csv", "\n".join(rows))
    return run_dataset_steps(directory / "data", directory, format="table", **settings)[0]


def test_dicom_patient_ids_determine_manifest_patients_and_groups(tmp_path):
    ids = [f"MRN{index // 2}" for index in range(14)]
    manifest = build_dicom_manifest(tmp_path, ids)
    assert (list(manifest["patient"]), list(manifest["eye"])) == (ids, ["left", "right"] * 7)
    assert list(manifest["group"]) == [f"{index // 2 * 2:02}" for index in range(14)]


@pytest.mark.parametrize(("ids", "no_patients"), [("aaaa", False), ("aabb", True)])
def test_dicom_id_shared_by_all_images_is_not_a_patient(tmp_path, ids, no_patients):
    manifest = build_dicom_manifest(tmp_path, ids, no_patients=no_patients)
    assert (set(manifest["patient"]), manifest["group"].nunique()) == ({""}, 4)


@pytest.mark.parametrize("ids", ["a" * 14, "abcdefghijklmn"])
def test_dicom_ids_that_contradict_directories_do_not_resolve_patients(tmp_path, ids):
    with pytest.raises(UserError, match=r"the directory names look like patients"):
        build_dicom_manifest(tmp_path, ids)


def test_dicom_id_shared_by_most_images_requires_confirmation(tmp_path):
    with pytest.raises(UserError, match="31 DICOM files have the PatientID 'a'"):
        build_dicom_manifest(tmp_path, "bbcc" + "a" * 31)
