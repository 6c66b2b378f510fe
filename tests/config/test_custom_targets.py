"""Custom targets and imported predictions."""

import numpy as np
import pandas as pd
import pytest

from fundusflow.common.errors import UserError
from fundusflow.config.load import load_config
from fundusflow.fitting.imported import read_imported_predictions
from fundusflow.scoring.targets import TARGETS
from fundusflow.splits.cohort import build_cohort
from fundusflow.tables.csv_files import read_table, write_table
from helpers import write_file

OEDEMA = {"column": "dme risk", "classes": {"none": 0, "some": [1, "Slight"], "much": 2}}


def load_target(settings):
    study = {"backbones": ["pixels"], "target": settings}
    config = load_config({"datasets": {"d": {"format": "synthetic"}}, "studies": {"s": study}})
    return config.studies["s"].target


def build_test_cohort(directory, values, refer_from="much"):
    ids = [f"i{n}" for n in range(len(values))]
    metadata = {"grade": 4, "patient": "", "split": "", "group": ids, "DME_Risk": values}
    write_table(pd.DataFrame({"image_id": ids, **metadata}), directory / "manifest.csv")
    outputs = directory / "cohort.csv", directory / "left_out.csv"
    target = load_target(OEDEMA | {"refer_from": refer_from})
    build_cohort({"d": directory / "manifest.csv"}, {"d": "d"}, None, target, False, *outputs)
    return map(read_table, outputs)


def test_values_map_to_classes_in_any_spelling_and_blanks_are_reported(tmp_path):
    cohort, left_out = build_test_cohort(tmp_path, ["0", "1.0", "slight ", "2", "", "NA"])
    assert list(cohort["truth"]) == list(cohort["grade"]) == [0, 1, 1, 2]
    assert list(left_out["image_id"]) == ["i4", "i5"]
    assert set(left_out["reason"]) == {"unlabelled: no value under dme risk"}


def test_unmapped_value_is_rejected_with_the_observed_values(tmp_path):
    with pytest.raises(UserError, match=r"i2 has '3' .* found: '0' \(2\), '3' \(1\)"):
        build_test_cohort(tmp_path, ["0", "0", "3"])


def test_classes_keep_their_order():
    target = load_target(OEDEMA | {"refer_from": "some"})
    assert (target.classes, target.first_referred) == (("none", "some", "much"), 1)
    assert load_target({"column": "x", "classes": ["well", "ill"]}).values == (("well",), ("ill",))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "add `refer_from`"),
        ({"refer_from": "none"}, "would refer everyone"),
        ({"refer_from": "muhc"}, "Did you mean 'much'"),
        ({"classes": {"a": [0, 1], "b": "1.0"}}, "'1.0' is in both a and b"),
        ({"colum": "x"}, "studies.s.target: unknown key 'colum'"),
    ],
)
def test_inconsistent_target_is_rejected(changes, message):
    with pytest.raises(UserError, match=message):
        load_target(OEDEMA | changes)


COHORT = pd.DataFrame({"image_id": ["a", "b", "c"], "path": ["x/a.jpg", "x/b.jpg", "x/c.jpg"]})
TESTED = pd.DataFrame({"image_id": ["a", "b", "a"], "fold": [0, 1, 2], "truth": [0, 1, 0]})


def import_predictions(directory, text, target="referable"):
    path = write_file(directory / "theirs.csv", text)
    return read_imported_predictions("theirs", path, TESTED, COHORT, TARGETS[target])


@pytest.mark.parametrize(
    "text",
    [
        "image_id,score\nb,0.75\na,0.25\nc,0.5\nz,0.1\n",
        "Run 3\n\nFile name;Probability\nB.JPG;0,75\nx/a.jpg;0,25\nz;0,1\n",
        "image,p0,p1\na,0.75,0.25\nb,0.25,0.75\nz,1,0\n",
        "image,Not referable,Referable\na,0.75,0.25\nb,0.25,0.75\nz,1,0\n",
    ],
)
def test_imported_predictions_are_aligned_with_the_test_rows(tmp_path, text):
    rows, unknown = import_predictions(tmp_path, text)
    assert list(rows["score"]) == list(rows["p1"]) == [0.25, 0.75, 0.25]
    assert list(rows["predicted"]) == list(rows["refer"]) == [0, 1, 0]
    assert unknown == ["z"]


@pytest.mark.parametrize(
    ("scores", "target", "predicted"),
    [((-3, 7), "referable", None), ((0.1, 0.9), "grade", None), ((0.4, 2.6), "grade", [0, 3, 0])],
)
def test_score_yields_a_class_only_if_its_scale_is_unambiguous(tmp_path, scores, target, predicted):
    rows, _ = import_predictions(tmp_path, "image_id,score\na,{}\nb,{}\n".format(*scores), target)
    assert list(rows["score"][:2]) == list(scores)
    assert list(rows["predicted"].dropna()) == (predicted or [])
    assert np.isnan(rows["p0"]).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image_id,score\na,0.1\nz,0.2\n", "no row for 1 of .*: b. It names 1 unknown ones: z"),
        ("image_id,score\na,0.1\nb,high\n", "row 3: 'high' under score"),
        ("image_id,score\na,0.1\nb,0.2\na.jpg,0.3\n", "row 4 and .*row 2 both score a"),
        ("image_id,p0,p1\na,0.1,0.1\nb,0.5,0.5\n", "row 2: the probabilities should add up"),
        ("image_id,notes\na,x\n", "holds no scores"),
    ],
)
def test_invalid_imported_predictions_are_rejected(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        import_predictions(tmp_path, text)
