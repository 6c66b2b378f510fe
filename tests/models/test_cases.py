"""Decisions by eye and by patient."""

import numpy as np
import pandas as pd
import pytest

from fundusflow.cli.main import main
from fundusflow.common.errors import UserError
from fundusflow.models import Grade, Model, Status, StatusKind, cases_of
from fundusflow.scoring.targets import TARGETS
from helpers import draw_test_eye, write_file
from model_fixtures import encode_dicom

TARGET = TARGETS["referable"]


def build_grade(side, margin, problem=None, patient="7", visit=""):
    grade = Grade(
        path=f"{side}{margin}.jpg",
        predicted=int(margin >= 0),
        score=0.5 + margin,
        refer=margin >= 0,
        margin=margin,
        patient=patient,
        eye=side,
        visit=visit,
    )
    return grade.withhold_clearance(Status(StatusKind(problem), "why")) if problem else grade


@pytest.mark.parametrize(
    ("photographs", "expected_refer", "expected_status"),
    [
        ([("left", -0.1), ("right", -0.1, None, "007")], False, "ok"),
        ([("left", -0.3), ("left", 0.1), ("right", -0.1)], False, "ok"),
        ([("left", -0.1), ("left", 0.3), ("right", -0.4)], True, "ok"),
        ([("left", -0.1), ("right", -0.1, "ungradable")], None, "ungradable: why (right eye)"),
        ([("left", 0.1), ("right", -0.1, "unfamiliar")], True, "unfamiliar: why (right eye)"),
        ([("left", -0.1), ("right", -0.1, "ungradable"), ("right", -0.1)], False, "ok"),
        ([("left", -0.4, "ungradable"), ("left", 0.1), ("right", -0.1)], True, "ok"),
        ([("", 0.1, "ungradable")], True, "ungradable: why"),
        ([("left", -0.1)], None, "incomplete: no photograph of the right eye"),
        ([("", -0.1), ("", -0.1, "ungradable")], None, "ungradable: why"),
        ([("", -0.4), ("", 0.1)], True, "ok"),
    ],
)
def test_patient_is_cleared_only_if_both_eyes_are(photographs, expected_refer, expected_status):
    grades = [build_grade(*photograph) for photograph in photographs]
    (case,) = cases_of(grades, TARGET, "patient", single_visit=True)
    assert (case.refer, case.status) == (expected_refer, expected_status)


@pytest.mark.parametrize("by", ["eye", "patient"])
def test_each_visit_is_a_separate_case(by):
    grades = [build_grade("left", -0.45, visit="2023"), build_grade("left", 0.1, visit="2026")]
    cases = cases_of(grades, TARGET, by, single_visit=True)
    assert [(case.visit, bool(case.refer)) for case in cases] == [("2023", False), ("2026", True)]


def test_undated_eye_is_cleared_only_if_every_photograph_is():
    generator = np.random.default_rng(0)
    for _ in range(200):
        problems = generator.choice(
            [None, None, "ungradable", "unfamiliar"], generator.integers(1, 4)
        )
        grades = [build_grade("left", generator.uniform(-0.5, 0.2), item) for item in problems]
        (case,) = cases_of(grades, TARGET, "eye")
        assert (case.refer is False) == all(grade.refer is False for grade in grades)
        assert (case.refer is True) == any(grade.refer for grade in grades)


def test_patient_class_and_score_come_from_the_same_eye():
    lower = Grade(path="l", patient="7", eye="left", predicted=1, score=0.2, margin=-0.1)
    higher = Grade(path="r", patient="7", eye="right", predicted=0, score=0.88, margin=0.58)
    (case,) = cases_of([lower, higher], TARGET, "patient")
    assert (case.refer, case.predicted, case.score) == (True, 0, 0.88)
    assert case.deciding_photograph.path == "r"


def test_too_many_photographs_of_one_eye_are_rejected():
    with pytest.raises(UserError, match="too many for one visit"):
        cases_of([build_grade("left", -0.1)] * 30, TARGET, "eye")


def test_visit_comes_from_the_name_pattern(site, tmp_path, cleared_path):
    with open(cleared_path, "rb") as file:
        content = file.read()
    paths = [
        write_file(tmp_path / f"P1_{date}_L.jpg", content) for date in ("20230301", "20260301")
    ]
    grades = Model(site / "model").predict(paths, name_pattern="{patient}_{date}_{eye}")
    assert [case.visit for case in cases_of(grades, TARGET, "eye")] == ["20230301", "20260301"]


def test_dicom_gives_the_patient_eye_and_date(site, tmp_path):
    visits = [("A", "L", "20230301"), ("A", "L", "20260301"), ("B", "R", "19000101")]
    for index, (patient, side, date) in enumerate(visits):
        tags = {"PatientID": f"={patient}", "ImageLaterality": side, "StudyDate": date}
        write_file(
            tmp_path / f"day/IM{index}", encode_dicom(draw_test_eye(40 + index).pixels, **tags)
        )
    arguments = [site / "model", tmp_path / "day", "--by", "eye", "-o", tmp_path / "eyes.csv"]
    assert main(["predict", *map(str, arguments)]) == 0
    table = pd.read_csv(tmp_path / "eyes.csv", keep_default_na=False)
    assert table[["patient", "eye", "visit"]].to_numpy().tolist() == [
        ["'=A", "left", "2023-03-01"],
        ["'=A", "left", "2026-03-01"],
        ["'=B", "right", ""],
    ]
