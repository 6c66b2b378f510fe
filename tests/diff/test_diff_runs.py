import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from fundusflow.cli.main import main
from fundusflow.diff.inputs import compare_values
from fundusflow.diff.runs import compare_runs
from run_files import make_cohort, make_predictions, write_run

COHORT = make_cohort(60)
PREDICTIONS = make_predictions(COHORT, {"svm": 0})


@pytest.fixture
def first(tmp_path):
    write_run(tmp_path / "a", COHORT, PREDICTIONS, {"seed": 0})
    return tmp_path / "a"


@pytest.fixture
def second(tmp_path):
    return tmp_path / "b"


def get_auc_change(model_change):
    return next(row for row in model_change.metric_changes if row.metric == "auc")


def test_reproduction_matches_under_other_image_names(first, second, capsys):
    cohort = COHORT.assign(image_id="new" + COHORT["image_id"], group="new" + COHORT["group"])
    predictions = make_predictions(cohort, {"svm": 0})
    write_run(second, cohort, predictions.assign(score=predictions["score"] + 1e-7), {"seed": 0})
    assert main(["diff", str(first), str(second), "--check"]) == 0
    assert "B matches A" in capsys.readouterr().out


def test_changed_model_has_a_paired_interval_and_a_count_of_decisions(first, second, capsys):
    predictions = make_predictions(COHORT, {"svm": 0}, signal=0.2)
    write_run(second, COHORT, predictions, {"seed": 1})
    comparison = compare_runs(first, second)
    (change,) = comparison.model_changes
    aucs = [roc_auc_score(rows["truth"], rows["score"]) for rows in (PREDICTIONS, predictions)]
    difference = get_auc_change(change).change
    assert difference.difference == pytest.approx(aucs[1] - aucs[0])
    assert difference.low < difference.difference < difference.high < 0
    assert change.changed_decision_count == (predictions["refer"] != PREDICTIONS["refer"]).sum()
    assert comparison.differences["Settings"] == ["study.seed: 0 -> 1"]
    assert main(["diff", str(first), str(second), "--check"]) == 1
    assert "B does not match A" in capsys.readouterr().out


def test_different_images_get_no_paired_interval(first, second):
    cohort = make_cohort(60, first_patient=3)
    cohort.loc[0, ["grade", "truth"]] = 0
    write_run(second, cohort, make_predictions(cohort, {"svm": 1}))
    comparison = compare_runs(first, second)
    (change,) = comparison.model_changes
    assert change.paired_count == 114
    assert np.isnan(get_auc_change(change).change.low)
    assert [line.partition(" (")[0] for line in comparison.differences["Data"]] == [
        "images only in A: 6",
        "images only in B: 6",
        "images with another label: 1",
    ]


def test_studies_without_a_common_model_compare_their_winners(first, second):
    write_run(second, COHORT, make_predictions(COHORT, {"knn": 0}))
    comparison = compare_runs(first, second)
    (change,) = comparison.model_changes
    assert (change.first_model, change.second_model) == ("svm", "knn")
    assert comparison.mismatches == ["the models or their ranking differ"]


def test_runs_with_different_targets_compare_no_metric(first, second):
    write_run(second, COHORT, PREDICTIONS, {"target": "any_dr"})
    comparison = compare_runs(first, second)
    assert comparison.mismatches
    assert not comparison.model_changes


def test_code_packages_and_machines_are_compared(first, second):
    for directory, version in ((first, "1"), (second, "2")):
        update = {
            "code": {"version": version},
            "packages": {"numpy": version, "scipy": "1"},
            "machines": [{"python": f"3.1{version}"}],
            "jobs": [{"rule": "fit", "code": version}, {"rule": "crop", "code": "same"}],
        }
        provenance = write_run(directory, COHORT, PREDICTIONS).model_copy(update=update)
        provenance.write(directory / "provenance.json")
    differences = compare_runs(first, second).differences
    assert differences["Code"] == ['version: "1" -> "2"', "other code ran in the rules: fit"]
    assert differences["Packages"] == ["numpy: 1 -> 2"]
    assert differences["Machines"] == ['python: "3.11" -> "3.12"']


def test_list_items_are_compared_by_name():
    first = {"classifiers": [{"name": "svm", "params": {"C": 1}}]}
    second = {"classifiers": [{"name": "knn"}, {"name": "svm", "params": {"C": 2}}]}
    assert compare_values(first, second) == [
        'classifiers.knn.name: (absent) -> "knn"',
        "classifiers.svm.params.C: 1 -> 2",
    ]


def test_run_that_differs_from_its_provenance_is_rejected(first, second, capsys):
    write_run(second, COHORT, PREDICTIONS)
    (second / "predictions.csv").write_text("model\n")
    assert main(["diff", str(first), str(second)]) == 1
    assert "predictions.csv is not the file" in capsys.readouterr().err
