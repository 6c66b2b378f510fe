"""A service that calls a model with one image at a time."""

import hashlib
import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image

from fundusflow.common.errors import UserError
from fundusflow.model_directory.reading import read_metadata
from fundusflow.models import Model, StatusKind, extraction
from helpers import ROOT, write_file
from model_fixtures import build_dicom_dataset, encode_dicom, rewrite_metadata


def test_every_input_type_gives_the_same_result(site, cleared_path):
    model = Model(site / "model")
    pixels = np.asarray(Image.open(cleared_path))
    dicom_bytes = encode_dicom(pixels, SOPInstanceUID="1.2.3")
    images = [
        Path(cleared_path).read_bytes(),
        pixels,
        pixels.astype(np.uint16) * 257,
        Image.open(cleared_path),
        dicom_bytes,
        pydicom.dcmread(io.BytesIO(dicom_bytes)),
        build_dicom_dataset(pixels, SOPInstanceUID="1.2.3"),
    ]
    expected = model.predict_image(cleared_path)
    assert (
        expected.model_sha256
        == hashlib.sha256((site / "model/model.json").read_bytes()).hexdigest()
    )
    with ThreadPoolExecutor(2) as pool:
        grades = list(pool.map(lambda image: next(model.predict(image)), images))
    assert [grade.score for grade in grades] == pytest.approx([expected.score] * len(images))
    assert {(grade.refer, grade.precision) for grade in grades} == {(False, "fp32")}
    assert [grade.sop_instance_uid for grade in grades] == [""] * 4 + ["1.2.3"] * 3
    assert [grade.path for grade in model.predict(images[:2])] == ["<image 0>", "<image 1>"]


@pytest.mark.parametrize(
    "image",
    [b"", b"text", np.zeros((64, 64, 3)), np.zeros((3, 64, 64), np.uint8), pydicom.Dataset()],
    ids=["empty", "text", "float", "channels first", "no pixels"],
)
def test_bad_image_gives_a_status(site, image):
    grade = Model(site / "model").predict_image(image)
    assert (grade.outcome.kind, grade.refer) == (StatusKind.UNREADABLE, None)


def test_unsupported_type_raises(site):
    with pytest.raises(TypeError, match="got int at index 0"):
        Model(site / "model").predict_image(3)


def add_backbone(directory, precision):
    write_file(directory / "trunk.onnx", "not ONNX")
    (member,) = read_metadata(directory).members
    inputs = (member.inputs[0].model_copy(update={"trunk": "trunk.onnx", "precision": precision}),)
    return rewrite_metadata(directory, members=[member.model_copy(update={"inputs": inputs})])


@pytest.mark.parametrize(
    ("tested", "has_bf16", "expected", "is_mismatch"),
    [("fp32", True, "fp32", False), ("bf16", True, "bf16", False), ("bf16", False, "fp32", True)],
)
def test_model_uses_its_tested_precision_or_reports_the_difference(
    model_copy, monkeypatch, tested, has_bf16, expected, is_mismatch
):
    class FakeBackbone:
        def __init__(self, path, threads, fp32):
            self.precision = "bf16" if has_bf16 and not fp32 else "f32"

    monkeypatch.setattr(extraction, "CpuBackbone", FakeBackbone)
    model = Model(add_backbone(model_copy, tested))
    assert (model.precision, bool(model.rules.precision_mismatch)) == (expected, is_mismatch)


def test_runtime_error_is_not_reported_as_damaged_metadata(model_copy):
    with pytest.raises(UserError, match=r"OpenVINO could not run .*trunk\.onnx") as error:
        Model(add_backbone(model_copy, "fp32"))
    assert "damaged" not in str(error.value)


def test_prediction_does_not_import_the_study_packages(site, cleared_path):
    script = f"""
import sys
sys.path.insert(0, {str(ROOT / "workflow/scripts")!r})
for name in "torch timm snakemake pandas scipy sklearn matplotlib jinja2 onnx yaml".split():
    sys.modules[name] = None
from fundusflow.models import Model
print(Model({str(site / "model")!r}).predict_image({cleared_path!r}).status)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "ok\n", result.stderr
