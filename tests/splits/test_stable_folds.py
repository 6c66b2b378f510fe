"""Outer folds stay balanced, and change little when a few patients or labels change."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fundusflow.scoring.targets import TARGETS
from fundusflow.splits.build import build_splits
from fundusflow.splits.settings import Split
from fundusflow.splits.stable_folds import assign_stable_folds, select_stable_holdout
from fundusflow.tables.csv_files import read_table, write_table

SEEDS = st.integers(0, 10**6)
CLASS_PROBABILITIES = [0.5, 0.15, 0.2, 0.1, 0.05]


def draw_patients(generator, patient_count, prefix="patient"):
    """Return two rows per patient, with the same class."""
    classes = generator.choice(5, patient_count, p=CLASS_PROBABILITIES)
    names = [f"{prefix}{index}" for index in range(patient_count)]
    return pd.DataFrame({"group": np.repeat(names, 2), "truth": classes.repeat(2)})


def get_group_folds(rows, fold_count, seed):
    folds = assign_stable_folds(
        rows["group"].to_numpy(), rows["truth"].to_numpy(), fold_count, seed
    )
    return pd.Series(folds).groupby(rows["group"].to_numpy()).first()


@given(SEEDS, st.integers(2, 10), st.lists(st.sampled_from("+-~"), min_size=1, max_size=5))
def test_each_edit_moves_at_most_one_group_per_fold_boundary(seed, fold_count, edits):
    generator = np.random.default_rng(seed)
    rows = draw_patients(generator, 400)
    for edit_index, edit in enumerate(edits):
        original_folds = get_group_folds(rows, fold_count, seed)
        edited_group = generator.choice(rows["group"])
        is_edited = rows["group"] == edited_group
        if edit == "+":
            rows = pd.concat([rows, draw_patients(generator, 1, f"new{edit_index}-")])
        elif edit == "-":
            rows = rows[~is_edited]
        else:
            rows = rows.assign(truth=rows["truth"].mask(is_edited, generator.integers(5)))
        shifts = (get_group_folds(rows, fold_count, seed) - original_folds).dropna()
        changed_stratum_count = 2 if edit == "~" else 1
        moved_count = (shifts.drop(edited_group, errors="ignore") != 0).sum()
        assert moved_count <= changed_stratum_count * (fold_count - 1)


@given(SEEDS)
def test_removing_a_patient_moves_at_most_one_group_across_a_holdout(seed):
    rows = draw_patients(np.random.default_rng(seed), 200)
    groups = rows["group"].to_numpy()
    classes = rows["truth"].to_numpy()
    original = select_stable_holdout(groups, classes, 0.2, seed)
    edited = select_stable_holdout(groups[2:], classes[2:], 0.2, seed)
    assert len(set(groups[2:][original[2:] != edited])) <= 1
    test_counts = np.bincount(classes[original], minlength=5)
    assert np.abs(test_counts - 0.2 * np.bincount(classes, minlength=5)).max() <= 1.001


@given(SEEDS, st.integers(2, 10))
def test_class_counts_of_folds_differ_by_at_most_one_patient(seed, fold_count):
    rows = draw_patients(np.random.default_rng(seed), 200)
    folds = rows["group"].map(get_group_folds(rows, fold_count, seed))
    counts = pd.crosstab(folds, rows["truth"])
    assert (counts.max() - counts.min()).max() <= 2


@given(SEEDS, st.integers(2, 10), st.integers(10, 60))
def test_small_uneven_data_gives_valid_folds_in_any_row_order(seed, fold_count, group_count):
    generator = np.random.default_rng(seed)
    groups = np.arange(group_count).repeat(generator.integers(1, 7, group_count)).astype(str)
    classes = generator.choice(5, len(groups), p=[0.7, 0.1, 0.1, 0.05, 0.05])
    folds = assign_stable_folds(groups, classes, fold_count, seed)
    assert set(folds) == set(range(fold_count))
    assert pd.Series(folds).groupby(groups).nunique().max() == 1
    order = generator.permutation(len(groups))
    shuffled_folds = assign_stable_folds(groups[order], classes[order], fold_count, seed)
    assert (shuffled_folds == folds[order]).all()


@pytest.mark.parametrize("seed", range(10))
def test_class_that_is_never_a_groups_highest_is_in_two_folds(seed):
    groups = np.arange(20).repeat(2).astype(str)
    classes = np.array([1, 2, 1, 2] + [2] * 16 + [0] * 20)
    assert len(set(assign_stable_folds(groups, classes, 2, seed)[classes == 1])) == 2


def test_four_corrected_labels_keep_90_percent_of_fold_assignments(tmp_path):
    rows = draw_patients(np.random.default_rng(0), 200)
    image_ids = [f"image{index}" for index in range(len(rows))]
    cohort = rows.assign(image_id=image_ids, sha256=image_ids, role="train", grade=rows["truth"])
    test_folds = []
    for corrected_class in (0, 1):
        cohort["truth"] = (cohort["grade"] >= 2).astype(int).mask(cohort.index < 4, corrected_class)
        write_table(cohort, tmp_path / "cohort.csv")
        build_splits(
            tmp_path / "cohort.csv", TARGETS["referable"], Split(folds=5), tmp_path / "folds.csv"
        )
        test_rows = read_table(tmp_path / "folds.csv").query("role == 'test'")
        test_folds.append(test_rows.set_index("image_id")["fold"].sort_index())
    assert (test_folds[0] == test_folds[1]).mean() >= 0.9
