import pytest

from fundusflow.common.errors import UserError
from fundusflow.provenance.history import (
    ScoredModels,
    add_run,
    count_scored_models,
    list_run_directories,
)
from fundusflow.provenance.record import read_provenance
from run_files import make_cohort, make_predictions, write_run

COHORT = make_cohort()


@pytest.fixture
def finish_run(tmp_path):
    def finish(seeds, cohort=COHORT, study="s", threshold=0.5, settings=None, **other_tables):
        directory = tmp_path / "studies" / study
        predictions = make_predictions(cohort, seeds, threshold)
        provenance = write_run(directory, cohort, predictions, settings, **other_tables)
        tables = [directory / name for name in provenance.study_files]
        return count_scored_models(add_run(tmp_path / "history", provenance, tables))

    return finish


def test_earlier_run_keeps_its_settings_and_tables(finish_run, tmp_path):
    finish_run({"svm": 0}, settings={"C": 1})
    expected = (tmp_path / "studies/s/predictions.csv").read_bytes()
    finish_run({"svm": 1}, settings={"C": 2})
    first, second = list_run_directories(tmp_path / "history/s")
    assert (first / "predictions.csv").read_bytes() == expected
    assert (first / "leaderboard.csv").exists()
    assert [read_provenance(run).settings["study"]["C"] for run in (first, second)] == [1, 2]


def test_identical_rerun_adds_no_run(finish_run):
    finish_run({"svm": 0, "majority": 9})
    assert finish_run({"svm": 0, "majority": 9}) == {"study": ScoredModels(1, 1, 1)}


def test_count_includes_replaced_models_once(finish_run):
    finish_run({"svm": 0, "knn": 1}, settings={"C": 1})
    finish_run({"svm": 2, "knn": 1}, settings={"C": 2})
    counts = finish_run({"renamed": 0, "knn": 1}, threshold=0.3, settings={"C": 1, "label": "x"})
    assert counts["study"] == ScoredModels(model_count=3, current_model_count=2, run_count=3)


def test_refit_after_label_correction_is_the_same_model(finish_run):
    corrected = COHORT.assign(truth=[1, *COHORT["truth"][1:]])
    finish_run({"svm": 0})
    assert finish_run({"svm": 5}, corrected)["study"].model_count == 1
    assert finish_run({"svm": 5, "knn": 1}, corrected, settings={"k": 3})["study"].model_count == 2


def test_new_predictions_under_unchanged_settings_and_data_are_a_new_model(finish_run):
    finish_run({"imported": 0})
    assert finish_run({"imported": 1})["study"].model_count == 2


def test_other_studies_are_counted_only_if_they_share_patients(finish_run):
    finish_run({"svm": 0}, make_cohort(first_patient=29), study="overlapping")
    finish_run({"svm": 1}, make_cohort(first_patient=100), study="disjoint")
    assert finish_run({"svm": 2})["study"] == ScoredModels(2, 1, 2)


def test_every_threshold_counts_on_the_held_out_set_even_after_test_model_is_removed(finish_run):
    held_out = make_cohort(10, first_patient=50)
    for threshold in (0.5, 0.1):
        counts = finish_run(
            {"svm": 0, "knn": 1},
            held_out_cohort=held_out,
            held_out_predictions=make_predictions(held_out, {"svm": 0}, threshold),
        )
    assert counts["held_out_test"] == ScoredModels(2, 1, 2)
    assert counts["study"].model_count == 2
    counts = finish_run({"svm": 0}, settings={"split": {"test_fraction": 0.2}})
    assert counts["held_out_test"] == ScoredModels(2, 0, 2)


def test_damaged_run_is_named_instead_of_skipped(finish_run, tmp_path):
    finish_run({"svm": 0})
    (tmp_path / "history/s/0001/models.json").write_text("{}")
    with pytest.raises(UserError, match=r"0001.models\.json: missing or altered"):
        finish_run({"svm": 1})
