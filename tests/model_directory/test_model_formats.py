"""A directory in each released format must open in every later release, with the same scores."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from fundusflow.common.errors import UserError
from fundusflow.common.files import compute_sha256, hash_json
from fundusflow.model_directory.reading import read_metadata
from fundusflow.models import Model, StatusKind
from helpers import write_file, write_photograph
from model_fixtures import (
    GOOD_VALIDATION,
    build_old_member,
    read_all_files,
    rewrite_metadata,
    write_format_1,
)

EXPECTED_SCORE = pytest.approx(1 / (1 + np.exp(4 - 2 * 2.5)), abs=0.02)
FORMAT_2_TARGET = json.loads("""{
 "title": "referable DR", "classes": ["Not referable", "Referable"], "first_referred": 1,
 "disease": "referable DR", "class_of_grade": [0, 0, 1, 1, 1], "column": null, "values": []
}""")


def write_format_2(directory, usual_distance=1e3, card=None, held_out_scores=range(40), **changes):
    held_out = {"held_out_scores": list(held_out_scores), "held_out_truth": [0] * 20 + [1] * 20}
    content = json.loads((write_format_1(directory, held_out) / "model.json").read_text())
    detector = {"whitening": np.eye(29), "references": np.zeros((3, 29), np.float32)}
    detector |= {"usual": np.array(usual_distance), "limit": np.array(1e3)}
    save_file(detector, directory / "fingerprint.safetensors")
    content["sha256"]["fingerprint.safetensors"] = compute_sha256(
        directory / "fingerprint.safetensors"
    )
    content |= {"format": 2, "target": FORMAT_2_TARGET, "sensitivity": 0.9} | changes
    write_file(
        directory / "model.json", json.dumps(content | {"description_sha256": hash_json(content)})
    )
    if card:
        write_file(directory / "README.md", card)
    return directory


def test_format_1_scores_but_does_not_clear_without_a_detector(tmp_path):
    grade = Model(write_format_1(tmp_path)).predict_image(write_photograph(tmp_path / "a.jpg"))
    assert (grade.score, grade.predicted, grade.label) == (EXPECTED_SCORE, 1, "Referable")
    assert grade.margin < 0
    assert (grade.outcome.kind, grade.refer) == (StatusKind.UNFAMILIAR, None)


@pytest.mark.parametrize(
    ("settings", "expected_kind", "expected_refer"),
    [
        ({}, StatusKind.OK, False),
        ({"card": "| AUC | 0.910 | 0.500 |\n"}, StatusKind.OK, False),
        ({"card": "| AUC | 0.490 |\n"}, StatusKind.UNVALIDATED, None),
        ({"held_out_scores": [0, 1] * 20}, StatusKind.UNVALIDATED, None),
        ({"usual_distance": 0.0}, StatusKind.UNFAMILIAR, None),
    ],
)
def test_format_2_clears_by_the_current_rules(tmp_path, settings, expected_kind, expected_refer):
    directory = write_format_2(tmp_path / "model", **settings)
    before = read_all_files(directory)
    grade = Model(directory).predict_image(write_photograph(tmp_path / "a.jpg"))
    assert grade.score == EXPECTED_SCORE
    assert (grade.outcome.kind, grade.refer) == (expected_kind, expected_refer)
    assert read_all_files(directory) == before


@pytest.mark.parametrize(
    ("fp32", "operator", "expected"),
    [(True, "Conv", "fp32"), (False, "Conv", "bf16"), (True, "QuantizeLinear", "int8")],
)
def test_fp32_flag_becomes_a_precision(tmp_path, fp32, operator, expected):
    checksums = json.loads((write_format_2(tmp_path) / "model.json").read_text())["sha256"]
    checksums["trunk.onnx"] = compute_sha256(write_file(tmp_path / "trunk.onnx", operator))
    member = build_old_member(trunk="trunk.onnx", fp32=fp32)
    metadata = read_metadata(write_format_2(tmp_path, members=[member], sha256=checksums))
    assert (metadata.inputs[0].precision, metadata.may_clear_unfamiliar) == (expected, False)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 4}, "Upgrade fundusflow"),
        ({"format": 0}, "is damaged"),
        ({"format": 2}, "does not match its checksum"),
        ({"sha256": {"../other": "0"}}, "is damaged"),
        ({"sha256": {}}, "name different files"),
        ({"members": []}, "members: "),
        ({"members": [build_old_member()] * 2}, "several members"),
        ({"members": [build_old_member()] * 2, "ensemble": "vote"}, "out of order"),
        ({"members": [build_old_member(size=0)]}, "size: "),
        ({"members": [build_old_member(inputs=[])]}, "inputs: "),
        ({"members": [build_old_member(pooling=["mean", "max"])]}, "do not fit"),
        ({"members": [build_old_member(kind="svm")]}, "do not fit"),
        ({"target": "grade"}, "do not fit"),
    ],
)
def test_newer_or_damaged_directory_is_rejected(tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        Model(write_format_1(tmp_path, **changes))


@pytest.mark.parametrize(
    "text", ["", "[]", "null", '{"format": "1"}', "[" * 100_000, "\0"], ids=len
)
def test_file_that_is_not_metadata_is_rejected(tmp_path, text):
    write_file(tmp_path / "model.json", text)
    with pytest.raises(UserError, match="is damaged"):
        Model(tmp_path)


@pytest.mark.parametrize(
    "changes",
    [
        {"target": "any_dr"},
        {"members": [build_old_member(preprocess="crop")]},
        {"members": [build_old_member(size=64)]},
    ],
)
def test_format_1_is_checked_against_its_card(tmp_path, changes):
    write_file(
        tmp_path / "README.md",
        "Predicts referable DR from one colour fundus photograph.\n"
        "- `pixels+ordinal` sees `graham` images at 32 px, and refers from a score of 0.900.\n",
    )
    Model(write_format_1(tmp_path))
    with pytest.raises(UserError, match="contradicts the model card"):
        Model(write_format_1(tmp_path, **changes))


def test_format_3_rejects_every_edit(tmp_path):
    rewrite_metadata(write_format_2(tmp_path), validation=GOOD_VALIDATION)
    assert Model(tmp_path).predict_image(write_photograph(tmp_path / "a.jpg")).refer is False
    text = (tmp_path / "model.json").read_text()
    edits = {'"mean"': '"max"', "fp32": "bf16", "false": "true", '"format": 3': '"format": 1'}
    for old, new in edits.items():
        write_file(tmp_path / "model.json", text.replace(old, new))
        with pytest.raises(UserError, match="is damaged"):
            Model(tmp_path)
