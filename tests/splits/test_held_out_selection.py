"""Who is in the held-out test set depends on nothing but the patient's id."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fundusflow.common.errors import UserError
from fundusflow.scoring.targets import TARGETS
from fundusflow.splits.cohort import build_cohort
from fundusflow.splits.held_out import select_held_out_images
from fundusflow.splits.publish import publish_splits
from fundusflow.splits.settings import Split
from fundusflow.tables.csv_files import read_table, write_table


def build_images(patient_ids, site="clinic"):
    patients = [f"{site}/{patient_id}" for patient_id in patient_ids]
    return pd.DataFrame({"patient": patients, "sha256": np.arange(len(patients)).astype(str)})


@given(st.integers(0, 10**6), st.floats(0.05, 0.5))
def test_membership_is_unchanged_by_other_patients_and_by_the_dataset_name(seed, test_fraction):
    patient_ids = np.random.default_rng(seed).integers(0, 10**4, 300)
    is_held_out = select_held_out_images(build_images(patient_ids), test_fraction)
    subset = select_held_out_images(build_images(patient_ids[::-2], "renamed"), test_fraction)
    assert list(subset) == list(is_held_out[::-2])


def test_share_is_near_test_fraction_with_or_without_patient_ids():
    images = build_images(range(5000))
    for table in (images, images.assign(patient="")):
        assert select_held_out_images(table, 0.2).mean() == pytest.approx(0.2, abs=0.02)


def build_manifest(patient_count=40, **columns):
    """Return one image per patient."""
    names = [f"image{index}" for index in range(patient_count)]
    manifest = pd.DataFrame({"image_id": names, "group": names, "sha256": names, "split": ""})
    manifest = manifest.assign(patient=manifest.index.astype(str), grade=manifest.index % 5)
    return manifest.assign(**columns)


def write_cohort(directory, manifest, test_fraction=0.3):
    paths = {name: directory / f"{name}.csv" for name in ("cohort", "left_out", "held_out")}
    write_table(manifest, directory / "manifest.csv")
    build_cohort(
        manifests={"d": directory / "manifest.csv"},
        sites={"d": "d"},
        pairs=None,
        target=TARGETS["referable"],
        official=False,
        test_fraction=test_fraction,
        **paths,
    )
    return {name: read_table(path) for name, path in paths.items()}


def test_blanking_held_out_labels_changes_neither_cohort_nor_left_out(tmp_path):
    manifest = build_manifest()
    original = write_cohort(tmp_path, manifest)
    is_held_out = manifest["image_id"].isin(original["held_out"]["image_id"])
    edited = write_cohort(tmp_path, manifest.assign(grade=manifest["grade"].mask(is_held_out, -1)))
    assert len(original["cohort"]) == (~is_held_out).sum() < len(manifest)
    for name in ("cohort", "left_out"):
        pd.testing.assert_frame_equal(original[name], edited[name])
    assert list(edited["held_out"]["image_id"]) == list(original["held_out"]["image_id"])


def test_duplicate_of_a_held_out_image_is_left_out_and_does_not_enter_the_set(tmp_path):
    manifest = build_manifest()
    original = write_cohort(tmp_path, manifest)
    held_out_id, copy_id = original["held_out"]["image_id"][0], original["cohort"]["image_id"][0]
    manifest.loc[manifest["image_id"] == copy_id, "group"] = held_out_id
    edited = write_cohort(tmp_path, manifest)
    assert list(edited["held_out"]["image_id"]) == list(original["held_out"]["image_id"])
    reason = edited["left_out"].set_index("image_id")["reason"][copy_id]
    assert reason == f"duplicate or same patient as {held_out_id} in the held-out test set"


def test_held_out_patients_are_left_out_of_an_external_set(tmp_path):
    tables = write_cohort(tmp_path, build_manifest())
    patients = [tables["held_out"]["patient"][0].removeprefix("d/"), "new"]
    write_table(build_manifest(2, patient=patients, sha256=["x", "y"]), tmp_path / "external.csv")
    write_table(tables["cohort"].assign(fold=0), tmp_path / "folds.csv")
    (tmp_path / "pairs.csv").write_text("first,second\n")
    publish_splits(
        folds=tmp_path / "folds.csv",
        pooled=tmp_path / "cohort.csv",
        pooled_left_out=tmp_path / "left_out.csv",
        pooled_held_out=tmp_path / "held_out.csv",
        external_manifests={"e": tmp_path / "external.csv"},
        external_pairs=tmp_path / "pairs.csv",
        sites={"d": "d", "e": "d"},
        target=TARGETS["referable"],
        **{name: tmp_path / f"study_{name}.csv" for name in ("splits", "cohort", "left_out")},
    )
    cohort = read_table(tmp_path / "study_cohort.csv")
    assert list(cohort.query("role == 'external'")["image_id"]) == ["e/image1"]


def test_unusable_test_fraction_is_rejected(tmp_path):
    with pytest.raises(UserError, match="selects nobody"):
        write_cohort(tmp_path, build_manifest(), test_fraction=0.0001)
    with pytest.raises(ValueError, match="`test_fraction` does not go with `official`"):
        Split(official=True, test_fraction=0.2)
