"""Small model directories, written without a study."""

import copy
import io
import json

import numpy as np
import pydicom
from safetensors.numpy import save_file

from fundusflow.common.files import compute_sha256
from fundusflow.images.codec import encode_jpeg
from fundusflow.model_directory.metadata import Validation, write_metadata
from fundusflow.model_directory.reading import read_metadata
from helpers import draw_test_eye, write_file

GOOD_VALIDATION = Validation(auc=0.9, positive_count=50, negative_count=50)
FORMAT_1 = json.loads("""{
 "format": 1, "written_by": "fundusflow 0.1.0", "name": "pixels+ordinal", "target": "referable",
 "cropping": {"size": 512, "max_pixels": 100000000}, "ensemble": null,
 "members": [{"name": "pixels+ordinal", "kind": "ordinal", "head": "head-0.safetensors",
  "inputs": [{"preprocess": "graham", "size": 32, "pooling": ["mean"],
   "trunk": null, "fp32": false}]}]
}""")


def build_old_member(**changes):
    """Return a member as formats 1 and 2 store it. `changes` may also name keys of its input."""
    member = copy.deepcopy(FORMAT_1["members"][0])
    model_input = member["inputs"][0]
    for key, value in changes.items():
        (model_input if key in model_input else member)[key] = value
    return member


def write_format_1(directory, head_arrays=None, **changes):
    """After Graham's filter every mean colour is near 0.5, so this head's value is near 2.5."""
    directory.mkdir(exist_ok=True)
    arrays = {"centre": [0] * 3, "spread": [1] * 3, "weights": [1] * 3, "level": 1}
    arrays |= {"cutoffs": [1.5], "sharpness": 2, "offsets": [0, -4], "threshold": 0.9}
    arrays |= head_arrays or {}
    head_path = directory / "head-0.safetensors"
    save_file({name: np.array(values, float) for name, values in arrays.items()}, head_path)
    content = FORMAT_1 | {"sha256": {head_path.name: compute_sha256(head_path)}} | changes
    write_file(directory / "model.json", json.dumps(content))
    return directory


def rewrite_metadata(directory, **changes):
    """Write model.json again in the current format, with `changes`."""
    metadata = read_metadata(directory)
    keys = ("name", "target", "cropping", "members", "ensemble", "validation")
    write_metadata(directory, **{key: getattr(metadata, key) for key in keys} | changes)
    return directory


def write_camera_images(directory, patients, tint=(1, 1, 1)):
    """Write two eyes for each patient, and return the label table. Odd patients have grade 4."""
    lines = ["image,grade,patient"]
    for patient in patients:
        for index, side in enumerate("LR"):
            name, grade = f"P{patient}_{side}_1.jpg", 4 * (patient % 2)
            pixels = (draw_test_eye(2 * patient + index, grade).pixels * tint).clip(0, 255)
            write_file(directory / name, encode_jpeg(pixels.astype(np.uint8)))
            lines.append(f"{name},{grade},P{patient}")
    return write_file(directory.with_suffix(".csv"), "\n".join(lines) + "\n")


def build_dicom_dataset(pixels, **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.OphthalmicPhotography8BitImageStorage
    dataset.set_pixel_data(pixels, "RGB", 8)
    dataset.update(tags)
    return dataset


def encode_dicom(pixels, **tags):
    buffer = io.BytesIO()
    build_dicom_dataset(pixels, **tags).save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
