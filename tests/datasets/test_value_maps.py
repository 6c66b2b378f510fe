"""`value_map`, `rename_columns`, the description of a reading, and labels for `adapt`."""

import re

import pytest
import yaml

from fundusflow.common.errors import UserError
from fundusflow.datasets.settings import Dataset
from fundusflow.datasets.value_map import ValueMap
from fundusflow.scoring.targets import TARGETS
from fundusflow.splits.labelled_images import read_labelled_images
from helpers import build_listing, write_file
from label_files import build_workbook, get_cells, list_table

FILES = ["a.jpg", "b.jpg", "c.jpg"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("Dust,  MILD npdr", "1"),
        ("2.0", "left"),
        ("[x]?", "3"),
        ("x", None),
        ("", ""),
    ],
)
def test_first_matching_rule_wins_and_wildcards_skip_empty_cells(cell, expected):
    rules = [("*mild NPDR*", "1"), ("2", "left"), ("[x]?*", "3"), ("*", None)]
    assert ValueMap(rules).apply(cell) == expected


def test_rule_order_survives_json_with_sorted_keys():
    dataset = Dataset(format="table", path=".", value_map={"grade": {"z*": 1, "*": None}})
    dumped = yaml.safe_load(yaml.safe_dump(dataset.model_dump(mode="json"), sort_keys=True))
    assert Dataset(**dumped).value_map["grade"] == (("z*", "1"), ("*", None))


def test_error_lists_the_values_and_its_value_map_works(tmp_path):
    table = "image,grade\na,0\nb,looks severe\nc,lasered"
    with pytest.raises(UserError, match=r"row 3: .* are 0, lasered, looks severe") as error:
        list_table(tmp_path, FILES, table)
    answer = yaml.safe_load(re.search("`(value_map: .*?)`", str(error.value))[1])
    cells = get_cells(list_table(tmp_path, FILES, table, **answer), "grade", "reason")
    assert cells == {"a": "0,", "b": "3,", "c": "-1,value_map: grade is 'lasered'"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"value_map": {"camra": {"x": "y"}}}, "no column 'camra'. Did you mean 'camera'"),
        ({"rename_columns": {"camra": "x"}}, "no column 'camra'. Did you mean 'camera'"),
        ({"scale": "0-3"}, "'4' is not a grade on the scale 0-3"),
        ({"labels": "none*.csv"}, "matches no file"),
    ],
)
def test_setting_that_does_not_fit_the_table_is_rejected(tmp_path, settings, message):
    write_file(tmp_path / "a.jpg", "image")
    write_file(tmp_path / "labels.csv", "image,grade,camera\na,4,x\nb,0,x")
    with pytest.raises(UserError, match=message):
        build_listing(tmp_path, format="table", **settings)


def test_title_above_a_table_without_header_is_not_a_label(tmp_path):
    table = "sep=,\nClinic export\na,0\nb,4\nc,\ngone.jpg,"
    listing = list_table(tmp_path, FILES, table, header=False, columns={"image": 1, "grade": 2})
    assert get_cells(listing, "grade") == {"a": "0", "b": "4", "c": "-1", "gone": "-1"}


def test_line_break_in_a_workbook_cell_is_a_space(tmp_path):
    workbook = build_workbook([["image", "grade"], ["a", "dust,\nmild NPDR"]])
    listing = list_table(tmp_path, ["a.jpg"], workbook, value_map={"grade": {"*mild*": 1}})
    assert get_cells(listing, "grade") == {"a": "1"}


def test_renamed_column_is_mapped_and_learnt(tmp_path):
    settings = {"rename_columns": {"oedema": "DME"}, "value_map": {"DME": {"y*": 1, "n*": 0}}}
    table = "image,Oedema\na,Yes\nb,no\nc,"
    listing = list_table(tmp_path, FILES, table, label_columns=["DME"], **settings)
    assert get_cells(listing, "DME") == {"a": "1", "b": "0", "c": ""}


def test_public_format_column_can_be_renamed(tmp_path):
    write_file(tmp_path / "a.png", "image")
    write_file(tmp_path / "train.csv", "id_code,diagnosis,Oedema\na,2,1")
    listing = build_listing(tmp_path, ["DME"], format="aptos", rename_columns={"Oedema": "DME"})
    assert get_cells(listing, "grade", "DME") == {"a": "2,1"}


@pytest.mark.parametrize("show_images", [False, True])
def test_dataset_summary_reports_origins_and_omits_private_text(tmp_path, show_images):
    table = "File,Level,MRN\na,Mild,secret1\nb,mild,secret1\nc,NA,secret2"
    reading = list_table(tmp_path, FILES, table, show_images=show_images).reading
    assert reading.origins["patient"] == "the column 'MRN'"
    assert [(row.value, row.meaning, row.count) for row in reading.values] == [
        ("Mild", "Mild", 1),
        ("NA", "excluded as ungradable", 1),
        ("mild", "Mild", 1),
    ]
    assert [example["Row"] for example in reading.examples] == ["2", "3", "4"]
    assert ("secret" in reading.model_dump_json()) == show_images


def read_for_adapt(directory, grades, target="referable", **settings):
    rows = [f"{name},{grade}" for name, grade in zip(FILES, grades.split(), strict=True)]
    for name in FILES:
        write_file(directory / "photos" / name, "image")
    settings["labels"] = write_file(directory / "labels.csv", "\n".join(["image,grade", *rows]))
    images = read_labelled_images([str(directory / "photos")], TARGETS[target], settings)
    return list(images.table["truth"])


@pytest.mark.parametrize("grades", ["0 1 1", "No YES yes", "0 4 2"])
def test_adapt_reads_two_classes_or_five_grades(tmp_path, grades):
    assert read_for_adapt(tmp_path, grades) == [0, 1, 1]


@pytest.mark.parametrize("grades", ["0 1 2", "0 2 2", "0 1 3"])
def test_adapt_asks_for_the_scale_if_no_grade_is_4(tmp_path, grades):
    with pytest.raises(UserError, match="the scale is not clear"):
        read_for_adapt(tmp_path, grades)
    assert read_for_adapt(tmp_path, grades, scale="0-4")[-1] == 1
