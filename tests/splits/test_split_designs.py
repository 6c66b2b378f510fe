import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fundusflow.common.errors import UserError
from fundusflow.scoring.targets import TARGETS
from fundusflow.splits.balance import oversample_classes
from fundusflow.splits.build import build_splits
from fundusflow.splits.folds import assign_equal_folds, select_holdout_rows
from fundusflow.splits.settings import FINAL, Split
from fundusflow.tables.csv_files import read_table, write_table
from helpers import write_file

SEEDS = st.integers(0, 10**6)


@given(SEEDS, st.integers(2, 10), st.integers(10, 80))
def test_inner_folds_are_not_empty_and_keep_groups_whole(seed, folds, count):
    generator = np.random.default_rng(seed)
    groups = np.arange(count).repeat(generator.integers(1, 7, count))
    classes = generator.choice(5, len(groups), p=[0.7, 0.1, 0.1, 0.05, 0.05])
    row_folds = assign_equal_folds(groups, classes, folds, seed)
    assert set(row_folds) == set(range(folds))
    assert pd.Series(row_folds).groupby(groups).nunique().max() == 1
    assert (row_folds == assign_equal_folds(groups, classes, folds, seed)).all()


@given(SEEDS)
def test_inner_folds_balance_every_class(seed):
    classes = np.random.default_rng(seed).choice(5, 200, p=[0.6, 0.1, 0.2, 0.05, 0.05]).repeat(2)
    groups = np.arange(400) // 2
    counts = pd.crosstab(assign_equal_folds(groups, classes, 5, seed), classes)
    assert (counts.max() - counts.min()).max() <= 2
    held_out_counts = np.bincount(
        classes[select_holdout_rows(groups, classes, 0.2, seed)], minlength=5
    )
    assert np.abs(held_out_counts - 0.2 * np.bincount(classes, minlength=5)).max() <= 2


def test_seed_changes_the_folds():
    rows = np.arange(100)
    assert (
        assign_equal_folds(rows, rows % 2, 5, 0) != assign_equal_folds(rows, rows % 2, 5, 1)
    ).any()


def test_balancing_keeps_every_original_and_prefers_views_to_repeats():
    classes = np.array([0] * 10 + [1] * 4)
    rows, views = oversample_classes(classes, 2, np.random.default_rng(0))
    assert list(np.bincount(classes[rows])) == [10, 10]
    assert list(rows[views == 0]) == list(range(14))
    assert len(set(zip(rows, views, strict=True))) == 20


def build_split_table(directory, truth, split, **variant):
    ids = [f"i{n}" for n in range(len(truth))]
    groups = [f"g{n // 2}" for n in range(len(truth))]
    cohort = pd.DataFrame({"image_id": ids, "sha256": ids, "group": groups, "truth": truth})
    extra_columns = {
        "path": [f"photos/{image_id}.jpg" for image_id in ids],
        "Site": variant.pop("sites", ""),
    }
    write_table(
        cohort.assign(grade=2 * cohort["truth"], role="train", **extra_columns),
        directory / "cohort.csv",
    )
    target = TARGETS["referable"]
    build_splits(
        directory / "cohort.csv", target, split, directory / "splits.csv", split.file, **variant
    )
    return read_table(directory / "splits.csv")


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        ([0, 0, 1, 1] * 2, "no test image. There are 4 groups"),
        ([0] * 18 + [1, 1], "no 'Referable' image to train on.*Referable: 2 images in 1 groups"),
        ([0] * 20, "no 'Referable' image to train on"),
    ],
)
def test_impossible_split_is_rejected_with_the_counts(tmp_path, truth, message):
    with pytest.raises(UserError, match=message):
        build_split_table(tmp_path, truth, Split(folds=5))


@pytest.mark.parametrize(
    ("flaw", "leaks"), [(None, False), ("oversample_first", True), ("augment_first", True)]
)
def test_only_audited_flaws_put_an_image_in_both_train_and_test(tmp_path, flaw, leaks):
    splits = build_split_table(tmp_path, [0] * 40 + [1] * 10, Split(folds=5), flaw=flaw)
    assert (splits.groupby(["fold", "image_id"])["role"].nunique().max() > 1) == leaks


def test_augmented_oversampling_puts_views_of_a_training_image_in_the_test_fold(tmp_path):
    options = {"flaw": "augmented_oversample_first", "view_count": 9}
    splits = build_split_table(tmp_path, [0] * 40 + [1] * 10, Split(holdout=0.2), **options)
    assert splits.groupby("truth")["view"].max().tolist() == [0, 3]
    assert not splits.duplicated(["image_id", "view"]).any()
    assert get_image_ids(splits, 0, "train") & get_image_ids(splits, 0, "test")


def test_resampling_gives_every_class_the_requested_size(tmp_path):
    options = {"flaw": "resample_first", "class_size": 25}
    splits = build_split_table(tmp_path, [0] * 40 + [1] * 10, Split(holdout=0.2), **options)
    assert splits.groupby("truth").size().tolist() == [25, 25]
    assert splits.groupby("truth")["image_id"].nunique().tolist() == [25, 10]


TRUTH = [0, 0, 1, 1] * 15


def get_image_ids(splits, fold, role):
    return set(splits.query(f"fold == {fold} and role == '{role}'")["image_id"])


def test_final_fold_trains_on_all_images_and_is_absent_for_a_holdout(tmp_path):
    assert (
        len(get_image_ids(build_split_table(tmp_path, TRUTH, Split(folds=3)), FINAL, "train")) == 60
    )
    assert set(build_split_table(tmp_path, TRUTH, Split(holdout=0.2))["fold"]) == {0}


def test_each_repeat_tests_every_image_once_in_new_folds(tmp_path):
    splits = build_split_table(tmp_path, TRUTH, Split(folds=3, repeats=2))
    tested = splits[splits["role"] == "test"]
    assert set(tested.groupby(["repeat", "image_id"]).size()) == {1}
    assert len(tested) == 120
    assert len({frozenset(get_image_ids(splits, fold, "test")) for fold in range(6)}) == 6


def test_site_is_tested_as_a_whole_without_patient_leakage(tmp_path):
    sites = ["A"] * 21 + ["b"] * 9 + ["B "] * 10 + ["C"] * 20
    splits = build_split_table(tmp_path, TRUTH, Split(by="site"), sites=sites)
    assert get_image_ids(splits, 0, "test") == {f"i{n}" for n in range(21)}
    assert get_image_ids(splits, 0, "train") == {f"i{n}" for n in range(22, 60)}
    assert get_image_ids(splits, 1, "test") == {f"i{n}" for n in range(21, 40)}
    with pytest.raises(UserError, match="i0 have no site"):
        build_split_table(tmp_path, TRUTH, Split(by="site"), sites=["", *sites[1:]])


def test_learning_curve_keeps_nested_patients_and_the_same_test_images(tmp_path):
    small, large, whole = (
        build_split_table(tmp_path, TRUTH, Split(folds=3), fraction=f) for f in (0.2, 0.5, 1)
    )
    for fold in range(3):
        trained = [get_image_ids(splits, fold, "train") for splits in (small, large, whole)]
        assert trained[0] < trained[1] < trained[2]
        assert list(map(len, trained)) == [8, 20, 40]
        assert get_image_ids(small, fold, "test") == get_image_ids(whole, fold, "test")


@pytest.mark.parametrize(
    ("header", "row", "folds"),
    [
        ("image_id,fold", lambda n: f"i{n},{n // 20 + 1}", {FINAL, 0, 1, 2}),
        ("File name;Split", lambda n: f"photos\\I{n}.JPG;{'Test' if n < 20 else 'training'}", {0}),
    ],
)
def test_published_split_is_followed(tmp_path, header, row, folds):
    file = write_file(tmp_path / "folds.csv", "\n".join([header, *map(row, range(56))]))
    splits = build_split_table(tmp_path, TRUTH, Split(file=file))
    assert set(splits["fold"]) == folds
    assert get_image_ids(splits, 0, "test") == {f"i{n}" for n in range(20)}
    assert get_image_ids(splits, 0, "train") == {f"i{n}" for n in range(20, 56)}
    assert "i59" not in set(splits["image_id"])


def test_published_split_with_patient_leakage_is_rejected(tmp_path):
    rows = (f"i{n},{int(n > 20)}" for n in range(60))
    file = write_file(tmp_path / "folds.csv", "\n".join(["image_id,fold", *rows]))
    with pytest.raises(UserError, match=r"folds.csv leaks in fold 0: 1 .*i21 with i20"):
        build_split_table(tmp_path, TRUTH, Split(file=file))
