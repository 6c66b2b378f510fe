import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.sparse.csgraph import connected_components

from fundusflow.common.errors import UserError
from fundusflow.datasets.columns import FROM_DICOM
from fundusflow.datasets.groups import merge_groups
from fundusflow.images.codec import encode_jpeg
from fundusflow.scoring.targets import TARGETS
from fundusflow.splits.cohort import build_cohort
from fundusflow.splits.publish import publish_splits
from fundusflow.tables.csv_files import read_table, write_table
from helpers import draw_test_eye, run_dataset_steps, write_file, write_photograph


def test_every_image_is_in_manifest_or_excluded(tmp_path):
    data = tmp_path / "data"
    jpeg = encode_jpeg(draw_test_eye().pixels)
    files = {
        "fine": jpeg,
        "dark": encode_jpeg(draw_test_eye(1).pixels // 12),
        "black": encode_jpeg(np.zeros((200, 200, 3), np.uint8)),
        "empty": b"",
        "cut": jpeg[: len(jpeg) // 2],
        "text": b"not an image",
        "blurred": encode_jpeg(draw_test_eye(2).pixels),
        "stray": encode_jpeg(draw_test_eye(3).pixels),
    }
    for name, content in files.items():
        write_file(data / f"{name}.jpg", content)
    graded = "".join(
        f"{name},0\n" for name in ("fine", "dark", "black", "empty", "cut", "text", "gone")
    )
    write_file(data / "labels.csv", f"image,grade\n{graded}blurred,ungradable\n")
    with pytest.raises(UserError, match="5 of 7 labelled images cannot be used"):
        run_dataset_steps(data, tmp_path / "a", format="table")
    manifest, excluded, _ = run_dataset_steps(
        data, tmp_path / "b", format="table", max_unreadable=1
    )
    assert list(manifest["image_id"]) == ["dark", "fine"]
    assert dict(
        zip(excluded["image_id"], excluded["reason"].str.split(":").str[0], strict=True)
    ) == {
        "black": "no retina",
        "blurred": "ungradable",
        "gone": "missing",
        "stray": "no label",
        **dict.fromkeys(("empty", "cut", "text"), "unreadable"),
    }


def resave_eye(seed, size, quality):
    Image.fromarray(draw_test_eye(seed).pixels).resize(size).save(
        buffer := io.BytesIO(), "JPEG", quality=quality
    )
    return buffer.getvalue()


@pytest.fixture(scope="module")
def dataset_with_copies(tmp_path_factory):
    directory = tmp_path_factory.mktemp("duplicates")
    rows = [f"{seed},0,p{seed},train" for seed in range(30)]
    for seed in range(30):
        write_photograph(directory / "data" / f"{seed}.jpg", seed)
    copies = {
        "same": encode_jpeg(draw_test_eye(0).pixels),
        "small": resave_eye(1, (160, 120), 50),
        "squashed": resave_eye(2, (224, 224), 70),
    }
    for name, content in copies.items():
        write_file(directory / "data" / f"{name}.jpg", content)
        rows.append(f"{name},{2 * (name == 'small')},{name},test")
    write_file(directory / "data" / "labels.csv", "image,grade,patient,split\n" + "\n".join(rows))
    return directory, *run_dataset_steps(directory / "data", directory, format="table")


def test_duplicates_are_grouped_without_false_matches(dataset_with_copies):
    _, manifest, _, duplicates = dataset_with_copies
    assert duplicates[
        ["image_id", "image_id_duplicate", "kind", "grades_differ"]
    ].to_numpy().tolist() == [
        ["0", "same", "identical", "no"],
        ["1", "small", "near-identical", "yes"],
        ["2", "squashed", "near-identical", "no"],
    ]
    assert manifest["group"].nunique() == 30


def test_training_copy_of_an_official_test_image_is_excluded(dataset_with_copies):
    directory = dataset_with_copies[0]
    outputs = directory / "cohort.csv", directory / "left.csv"
    target = TARGETS["any_dr"]
    build_cohort({"d": directory / "manifest.csv"}, {"d": "d"}, None, target, True, *outputs)
    cohort, left_out = map(read_table, outputs)
    assert list(left_out["image_id"]) == ["0", "1", "2"]
    assert left_out["reason"][1] == "duplicate or same patient as small in the official test split"
    assert cohort["role"].value_counts().to_dict() == {"train": 27, "test": 3}


@pytest.mark.parametrize(("site", "patient"), [("b", []), ("a", ["b/8"])])
def test_training_duplicates_and_patients_are_excluded_from_an_external_set(
    dataset_with_copies, tmp_path, site, patient
):
    directory, manifest = dataset_with_copies[:2]
    external_rows = manifest[(manifest["split"] == "test") | manifest["image_id"].isin(["7", "8"])]
    training_manifest, external_manifest, pooled, left = (
        tmp_path / f"{name}.csv" for name in "abcd"
    )
    write_table(manifest.drop(external_rows.index), training_manifest)
    write_table(external_rows.replace({"patient": {"p8": "P9"}}), external_manifest)
    sites, target = {"a": "a", "b": site}, TARGETS["grade"]
    build_cohort({"a": training_manifest}, sites, None, target, False, pooled, left)
    write_table(read_table(pooled).assign(fold=0), tmp_path / "folds.csv")
    outputs = [tmp_path / f"{name}.csv" for name in ("splits", "cohort", "left_out")]
    inputs = tmp_path / "folds.csv", pooled, left, {"b": external_manifest}, directory / "pairs.csv"
    publish_splits(*inputs, sites, target, *outputs)
    _, cohort, left_out = map(read_table, outputs)
    assert list(left_out["image_id"]) == [*patient, "b/same", "b/small", "b/squashed"]
    assert (cohort["role"] == "train").sum() == 28


@given(
    st.lists(
        st.tuples(st.sampled_from(["", *"abcdefg"]), st.sampled_from(["", *"uvwxyz"])), min_size=1
    )
)
def test_groups_are_the_connected_components(rows):
    keys = np.array(rows)
    linked = ((keys[:, None] == keys) & (keys != "")).any(axis=2)
    groups = merge_groups(map(str, range(len(rows))), *keys.T)
    assert list(pd.factorize(np.array(groups))[0]) == list(connected_components(linked)[1])


def test_formula_like_text_is_escaped_and_round_trips(tmp_path):
    ids = ["=SUM(A1)", "-2+3", "@x", "'quoted", "007", "12e345678901", "NA", ""]
    write_table(pd.DataFrame({"image_id": ids, "grade": 1}), tmp_path / "t.csv")
    assert not any(line.startswith(tuple("=-@+")) for line in (tmp_path / "t.csv").open())
    assert list(read_table(tmp_path / "t.csv")["image_id"]) == ids


def test_dicom_patient_ids_in_two_datasets_need_a_site(dataset_with_copies, tmp_path):
    directory, manifest = dataset_with_copies[:2]
    manifest = manifest.assign(patient_source=FROM_DICOM)
    manifests = {name: tmp_path / f"{name}.csv" for name in "ab"}
    write_table(manifest[manifest["image_id"] == "7"], manifests["a"])
    write_table(manifest[manifest["image_id"] == "8"].assign(patient="p7"), manifests["b"])

    def count_groups(sites):
        outputs = tmp_path / "cohort.csv", tmp_path / "left_out.csv"
        build_cohort(manifests, sites, directory / "pairs.csv", TARGETS["grade"], False, *outputs)
        return read_table(tmp_path / "cohort.csv")["group"].nunique()

    with pytest.raises(UserError, match=r"a and b have DICOM patient ids in common \(p7\)"):
        count_groups({"a": "a", "b": "b"})
    assert count_groups({"a": "hospital", "b": "hospital"}) == 1
    assert count_groups({"a": "north", "b": "south"}) == 2
