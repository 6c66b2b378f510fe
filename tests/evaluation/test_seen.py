import cv2
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from safetensors import safe_open

from fundusflow import lesions
from fundusflow.datasets.known_photographs import build_matcher
from fundusflow.evaluation import training_overlap_search
from fundusflow.images.outline import Outline
from fundusflow.images.signatures import compute_signature
from fundusflow.scoring.targets import TARGETS
from fundusflow.tables.csv_files import read_table, write_table
from helpers import GOLDEN


def build_rows(ids, wrong=(), **columns):
    truth = np.array(ids) % 2
    answer = np.where(np.isin(ids, wrong), 1 - truth, truth)
    table = {"model": "m", "fold": 0, "image_id": ids, "truth": truth, "predicted": answer}
    scores = {"score": answer, "refer": answer, "p0": 1 - answer, "p1": answer}
    return pd.DataFrame(table | scores | columns)


def run_seen_step(tmp_path, monkeypatch, known, groups=range(20)):
    monkeypatch.setattr(
        training_overlap_search,
        "find_known_photographs",
        lambda *_: [f"sha{number}" for number in known],
    )
    ids = range(20)
    tables = {
        "cohort": pd.DataFrame(
            {"image_id": ids, "sha256": [f"sha{number}" for number in ids]}
        ).assign(dataset="d", role="train", group=groups, patient="", eye="", quality_fault=""),
        "predictions": build_rows(range(8), wrong=[7], fold=[0] * 4 + [1] * 4),
        "protocols": build_rows(range(8, 12), protocol="official"),
        "external": build_rows(range(12, 20), wrong=[12], dataset=["far"] * 6 + ["all"] * 2),
    }
    paths = {name: tmp_path / f"{name}.csv" for name in (*tables, "seen", "without_seen")}
    for name, table in tables.items():
        write_table(table, paths[name])
    training_overlap_search.score_without_seen(
        crops={}, backbones=["lesions"], target=TARGETS["referable"], **paths
    )
    return list(read_table(paths["seen"])["image_id"]), training_overlap_search.read_without_seen(
        paths["without_seen"]
    )


def test_test_sets_with_training_overlap_are_rescored_without_it(tmp_path, monkeypatch):
    named, table = run_seen_step(tmp_path, monkeypatch, [4, 5, 14, 15, 18, 19])
    assert named == ["4", "5", "14", "15", "18", "19"]
    table = table.set_index("test")
    assert set(table.index) == {"study", "external: far", "external: all"}
    assert list(table.loc["study", ["images", "seen", "accuracy"]]) == [8, 2, pytest.approx(5 / 6)]
    assert table["accuracy"]["external: far"] == pytest.approx(0.75)
    assert np.isnan(table["accuracy"]["external: all"])


def test_other_images_of_an_overlapping_patient_are_listed(tmp_path, monkeypatch):
    named, _ = run_seen_step(tmp_path, monkeypatch, [4], groups=np.arange(20) // 2)
    assert named == ["4", "5"]
    assert list(pd.read_csv(tmp_path / "seen.csv")["match"]) == ["photograph", "patient"]


def test_tables_are_empty_without_training_overlap(tmp_path, monkeypatch):
    named, table = run_seen_step(tmp_path, monkeypatch, [])
    assert (named, len(table)) == ([], 0)


def test_training_records_exclude_the_idrid_test_split():
    with safe_open(lesions.TRAINED_ON, "numpy") as file:
        names = file.metadata()["photographs"].split()
    assert len(safetensors.numpy.load_file(lesions.TRAINED_ON)["records"]) == len(names) == 74
    assert not {"IDRiD_09", "IDRiD_22", "IDRiD_31"} & set(names)


def draw_blotches(seed):
    noise = np.random.default_rng(seed).normal(size=(48, 48, 1)).repeat(3, axis=2)
    image = 120 + 20 * cv2.resize(noise, (256, 256), interpolation=cv2.INTER_CUBIC)
    return np.uint8(image) * (Outline().draw_mask(256, 256) > 0)[..., None]


def test_stored_records_match_the_current_record_algorithm():
    """If this fails, signatures have changed: make this record and `TRAINED_ON` again."""
    is_known = build_matcher(np.load(GOLDEN / "blotches_record.npy"))
    assert [is_known(compute_signature(draw_blotches(seed), Outline())) for seed in (0, 1)] == [
        True,
        False,
    ]
