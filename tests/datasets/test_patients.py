"""An unambiguous patient is inferred, a possible one stops the run, and no other field counts."""

import random
import re

import pandas as pd
import pytest

from fundusflow.common.errors import UserError
from fundusflow.datasets.groups import normalise_patient_ids
from label_files import get_cells, list_table

COUNT = 48
PEOPLE = [f"{first} {last}" for first in ("Ann", "Bo", "Cy") for last in ("Li", "Ng", "Oh", "Wu")]


def list_patients(directory, path="a{index}", header="sex", value=lambda index: "F", **settings):
    """Four images in a row are one patient's. Return the patient of each."""
    names = [
        path.format(
            index=index,
            person=index // 4,
            shot=index % 4,
            name=PEOPLE[index // 4],
            grade=index % 5,
            six=index % 6,
        )
        + ".jpg"
        for index in range(COUNT)
    ]
    rows = [f"{name},{index % 5},{value(index)},{index:02}" for index, name in enumerate(names)]
    listing = list_table(
        directory, names, "\n".join([f"image,grade,{header},row", *rows]), **settings
    )
    return [cells[3:] for cells in sorted(get_cells(listing, "row", "patient").values())]


def assert_groups_of_four(patient_ids):
    assert all(patient_ids)
    assert [patient_ids.index(patient) for patient in patient_ids] == [
        index // 4 * 4 for index in range(COUNT)
    ]


@pytest.mark.parametrize(
    "case",
    [
        {"path": "patient{person}/l{shot}"},
        {"path": "site{shot}/P00{person}/left/{index}"},
        {"path": "patients/{name}/{shot}"},
        {"path": "{person}_OD_{shot}"},
        {"path": "{person}_l{shot}"},
        {"path": "{person}L{shot}"},
        {"path": "OD-{person}-{shot}"},
        {"path": "subject{person}-{shot}"},
        {"header": "study_subject_no", "value": lambda index: index // 4},
        {"header": "Nº de paciente", "value": lambda index: index // 4},
        {"header": "Pat.-Nr.", "value": lambda index: 123_000_000_000 + index // 4},
    ],
)
def test_unambiguous_patient_is_inferred(tmp_path, case):
    assert_groups_of_four(list_patients(tmp_path, **case))
    assert not any(list_patients(tmp_path, **case, no_patients=True))


@pytest.mark.parametrize(
    "case",
    [
        {"path": "{person}/{shot}"},
        {"path": "20{person:02}/{shot}"},
        {"path": "train/{name}/visit{shot}/eye_left"},
        {"path": "{person}_{shot}"},
        {"path": "{person}_{shot}/photo"},
        {"path": "{name}/left_{shot}"},
        {"path": "AB{person}_2024010{shot}_left"},
        {"header": "folio", "value": lambda index: index // 4},
        {"header": "site_subject_id", "value": lambda index: index // 4},
        {"header": "ID", "value": lambda index: index // 4},
        {"header": "xyz", "value": lambda index: f"QX-{index // 4:03}"},
        {"header": "who", "value": lambda index: PEOPLE[index // 4]},
    ],
)
def test_ambiguous_patient_error_suggests_a_working_setting(tmp_path, case):
    with pytest.raises(UserError, match=r"like patients.*`no_patients: true`") as error:
        list_patients(tmp_path, **case)
    pattern = re.search(r'`name_pattern: "(.*)"`', str(error.value))
    answer = {"name_pattern": pattern[1]} if pattern else {"columns": {"patient": case["header"]}}
    assert_groups_of_four(list_patients(tmp_path, **case, **answer))
    assert not any(list_patients(tmp_path, **case, no_patients=True))


def make_random_values(low, high):
    return lambda index: random.Random(index).randint(low, high)


@pytest.mark.parametrize(
    "case",
    [
        {"path": "{grade}/a{index}"},
        {"path": "train/{six}/a{index}"},
        {"path": "camera{six}/a{index}"},
        {"path": "2024-03-1{six}/a{index}"},
        {"path": "IMG_L_{index}"},
        {"path": "IMG{index}_R"},
        {"path": "2024031{six}_OD_{index}"},
        {"path": "{grade}_{index}"},
        {"header": "camera", "value": lambda index: f"CR{index % 8}"},
        {"header": "Site ID", "value": lambda index: f"S{index // 4}"},
        {"header": "Hospital name", "value": lambda index: f"H{index // 4}"},
        {"header": "patient_age", "value": lambda index: 50 + index // 4},
        {"header": "taken", "value": lambda index: f"2024-03-{10 + index // 4}"},
        {"header": "creatinine", "value": lambda index: f"{index // 4}.5"},
        {"header": "num_exudates", "value": make_random_values(0, 9)},
        {"header": "visit_no", "value": make_random_values(1, 7)},
        {"header": "NHS grade", "value": lambda index: f"R{index % 4}M{index % 3 % 2}"},
        {"header": "maker", "value": lambda index: f"NW{index % 6}00"},
        {"header": "pulse", "value": make_random_values(60, 80)},
        {"header": "uid", "value": lambda index: f"U{index}"},
    ],
)
def test_other_fields_are_neither_used_nor_rejected(tmp_path, case):
    assert not any(list_patients(tmp_path, **case))


def test_spellings_of_one_id_are_normalised():
    ids = ["10230", "010230", "10230.0", "10,230", "10\xa0230", "1023"]
    assert list(normalise_patient_ids(pd.Series(ids))) == ["10230"] * 5 + ["1023"]


@pytest.mark.parametrize("header", ["clinic number", "xyz"])
def test_many_numbers_with_few_images_each_stop_the_run(tmp_path, header):
    with pytest.raises(UserError, match="looks like patients"):
        list_patients(tmp_path, header=header, value=lambda index: index % 21 + 1)
