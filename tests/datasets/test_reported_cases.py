"""Inputs that version 0.3.0 misread or could not read, planned as a run plans them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from fundusflow.common.errors import UserError
from fundusflow.config.label_checks import check_study_labels
from fundusflow.config.load import load_config
from fundusflow.datasets.checksums import Checksums
from fundusflow.datasets.inventory import take_inventory
from fundusflow.images.codec import encode_jpeg
from fundusflow.scoring.targets import TARGETS
from fundusflow.splits.cohort import count_exclusions_by_class
from helpers import draw_test_eye, run_dataset_steps, write_file, write_photograph

TABLE = {"format": "table", "path": "photos", "labels": "labels.csv"}
GRADE_WORDS = ["normal", "mild NPDR", "moderate NPDR", "severe NPDR", "proliferative DR"]


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build_rows(count=80):
    """Four consecutive rows are one patient's: two shots of each eye."""
    index = np.arange(count)
    rows = pd.DataFrame({"patient": index // 4 + 1, "shot": index % 2 + 1})
    rows["eye"] = np.where(index % 4 < 2, "OS", "OD")
    rows["grade"] = (index // 4 + index % 4 // 2) % 5
    rows["image"] = [f"x{number * 7919 % 1000}.jpg" for number in index]
    return rows


def write_dataset(rows, columns, directory="photos", labels="labels.csv", **csv_options):
    for name in rows["image"]:
        write_photograph(Path(directory, name))
    rows[columns].to_csv(labels, index=False, **csv_options)


def plan_datasets(datasets, **study):
    """Read and check the labels as `run` does before its first job. Return each listing."""
    raw = {"datasets": datasets, "studies": {"s": {"backbones": ["pixels"], **study}}}
    path = write_file(Path("my.yaml"), yaml.safe_dump(raw, sort_keys=False))
    config = load_config(raw, [path])
    checksums = Checksums(Path("checksums.json"))
    inventories = {name: take_inventory(config.build_request(name), checksums) for name in datasets}
    check_study_labels(config, inventories)
    return {name: pd.DataFrame(inventory.rows) for name, inventory in inventories.items()}


def read_listing(rows, **settings):
    """Return the listing of a `table` dataset, in the order of `rows`."""
    return plan_datasets({"d": TABLE | settings})["d"].set_index("path").loc[rows["image"]]


def assert_same_patients(listing, rows):
    assert list(pd.factorize(listing["patient"])[0]) == list(pd.factorize(rows["patient"])[0])


def assert_same_grades(listing, rows):
    assert list(listing["grade"].astype(int)) == list(rows["grade"])


def test_patient_is_resolved_when_names_contain_a_visit():
    rows = build_rows()
    rows["image"] = [f"01-{row.patient:04}_V{row.shot}_{row.eye}.jpg" for row in rows.itertuples()]
    write_dataset(rows, ["image", "grade"])
    listing = read_listing(rows)
    assert_same_patients(listing, rows)
    assert listing["patient"].iloc[0] == "01-0001"
    rule = "inferred from file names of the form `{patient}_*_{eye}`"
    assert set(listing["patient_source"]) == {rule}


@pytest.mark.parametrize("rows_per_case", [1, 2])
def test_row_counter_is_not_taken_for_the_patient(rows_per_case):
    rows = build_rows()
    rows["image"] = [f"{row.patient}_{row.eye}_{row.shot}.jpg" for row in rows.itertuples()]
    write_dataset(rows.assign(Case=rows.index // rows_per_case + 1), ["Case", "image", "grade"])
    assert_same_patients(read_listing(rows), rows)


@pytest.mark.parametrize("suffix", ["_{eye}", "{eye}", "-V{shot}"])
def test_eye_or_visit_in_a_patient_id_does_not_split_the_patient(suffix):
    rows = build_rows()
    ids = [f"{104_000 + row['patient']}{suffix.format(**row)}" for row in rows.to_dict("records")]
    write_dataset(rows.assign(patient=ids), ["image", "grade", "patient"])
    assert_same_patients(read_listing(rows), rows)


def test_common_name_stem_merges_declared_patient_ids():
    rows = build_rows()
    rows["image"] = [f"{row.patient}_{row.eye}_{row.shot}.jpg" for row in rows.itertuples()]
    write_dataset(rows.assign(patient=rows.index // 2 + 500), ["image", "grade", "patient"])
    listing = read_listing(rows)
    assert_same_patients(listing.assign(patient=listing["linked_patient"]), rows)


def test_disease_abbreviation_pt_is_not_taken_for_a_patient():
    rows = build_rows(60)
    rows["PT"] = (rows.index % 29 == 0).astype(int)
    write_dataset(rows, ["image", "grade", "PT"])
    listing = read_listing(rows)
    assert set(listing["patient"]) == {""}
    assert list(listing["PT"].astype(int)) == list(rows["PT"])


def test_patient_with_half_the_images_stops_until_declared():
    rows = build_rows()
    rows.loc[:45, "patient"] = 0
    write_dataset(rows, ["image", "grade", "patient"])
    with pytest.raises(UserError, match=r"'0' has 46 of the 80 .*`columns: {patient: patient}`"):
        read_listing(rows)
    assert_same_patients(read_listing(rows, columns={"patient": "patient"}), rows)


def test_table_with_overall_and_per_eye_grades_requires_a_column_choice():
    rows = build_rows().query("shot == 1")
    write_dataset(rows, ["image"])
    wide = rows.pivot(index="patient", columns="eye", values=["image", "grade"])
    table = pd.DataFrame({"Left image": wide.image.OS, "Right image": wide.image.OD})
    table["Left eye"], table["Right eye"] = wide.grade.OS, wide.grade.OD
    table.assign(Diagnosis=wide.grade.max(axis=1)).to_csv("labels.csv")
    with pytest.raises(UserError, match="'Diagnosis', or 'Left eye' and 'Right eye'") as error:
        read_listing(rows)
    answer = yaml.safe_load(re.search("`(columns: .*?)`", str(error.value))[1])
    assert_same_grades(read_listing(rows, **answer), rows)


@pytest.mark.parametrize("study", [{"dataset": "OS", "external": "OD"}, {"dataset": ["OS", "OD"]}])
def test_patient_shared_by_two_datasets_is_detected(study):
    datasets = {}
    for side, rows in build_rows().groupby("eye"):
        rows = rows.assign(MRN=rows["patient"] + 7_100_000)
        write_dataset(rows, ["image", "grade", "MRN"], directory=side, labels=f"{side}.csv")
        datasets[side] = {"format": "table", "path": side, "labels": f"{side}.csv"}
    with pytest.raises(UserError, match=r"20 patient ids in common.*same people.*`site: hospital`"):
        plan_datasets(datasets, **study)
    for left_site, right_site in (("hospital", "hospital"), ("north", "south")):
        datasets["OS"]["site"], datasets["OD"]["site"] = left_site, right_site
        assert len(plan_datasets(datasets, **study)) == 2


def test_split_file_with_unknown_image_ids_is_rejected():
    rows = build_rows()
    write_dataset(rows.assign(grade=rows["grade"].mask(rows.index == 60)), ["image", "grade"])
    ids = rows["image"].str.removesuffix(".jpg")
    roles = ["train"] * 60 + ["test"] * 20
    # The ungraded test image is not a typo: the dataset's exclusions name it.
    pd.DataFrame({"image_id": ids, "role": roles}).to_csv("roles.csv", index=False)
    plan_datasets({"d": TABLE}, split={"file": "roles.csv"})
    ids = ids.mask(rows.index >= 70, "old/" + ids + "b")
    pd.DataFrame({"image_id": ids, "role": roles}).to_csv("roles.csv", index=False)
    with pytest.raises(UserError, match=f"10 test rows of roles.csv name no image of d: {ids[70]}"):
        plan_datasets({"d": TABLE}, split={"file": "roles.csv"})


@pytest.mark.parametrize("classes", [["yes", "no"], ["1", "0"], ["glaucoma", "normal"]])
def test_reversed_class_order_is_rejected_without_refer_from(classes):
    rows = build_rows(20)
    write_dataset(rows.assign(disease=np.resize(classes, 20)), ["image", "disease"])
    target = {"column": "disease", "classes": classes}
    with pytest.raises(UserError, match=f"'{classes[1]}' seems to be the healthy one"):
        plan_datasets({"d": TABLE}, target=target)
    plan_datasets({"d": TABLE}, target=target | {"refer_from": classes[1]})
    plan_datasets({"d": TABLE}, target=target | {"classes": classes[::-1]})


def test_placeholder_in_label_column_stops_before_cropping_and_can_be_excluded():
    rows = build_rows(20)
    write_dataset(rows.assign(DME=["-", "0", "1", "0"] * 5), ["image", "DME"])
    target = {"column": "DME", "classes": ["0", "1"]}
    with pytest.raises(UserError, match=r"'-' under DME, which is in no class") as error:
        plan_datasets({"d": TABLE}, target=target)
    answer = yaml.safe_load(re.search("`(value_map: .*)`", str(error.value))[1])
    reasons = plan_datasets({"d": TABLE | answer}, target=target)["d"]["reason"]
    assert reasons.value_counts().to_dict() == {"": 15, "value_map: DME is '-'": 5}


@pytest.mark.parametrize("labels", ["base*.xlsx", ["base2.xlsx", "base0.xlsx", "base1.xlsx"]])
def test_several_label_tables_are_combined(labels):
    rows = build_rows(60)
    write_dataset(rows, ["image"])
    for base, base_rows in rows.groupby(rows.index // 20):
        base_rows[["image", "grade", "patient"]].to_excel(f"base{base}.xlsx", index=False)
    listing = read_listing(rows, labels=labels)
    assert_same_grades(listing, rows)
    assert list(listing["label_file"]) == [f"base{index // 20}.xlsx" for index in range(60)]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_table_without_header_is_read_by_column_number(separator):
    rows = build_rows()
    write_dataset(rows, ["image", "grade", "patient"], header=False, sep=separator)
    listing = read_listing(rows, header=False, columns={"image": 1, "grade": 2, "patient": 3})
    assert_same_grades(listing, rows)
    assert_same_patients(listing, rows)


def test_one_hot_grades_are_read_and_must_be_exclusive():
    rows = build_rows()
    names = ["No_DR", "Mild", "Moderate", "Severe", "Proliferate_DR"]
    for grade, name in enumerate(names):
        rows[f" {name}"] = (rows["grade"] == grade).astype(int)
    columns = ["image", "patient", *sorted(f" {name}" for name in names)]
    write_dataset(rows, columns)
    assert_same_grades(read_listing(rows, columns={"grade": names}), rows)
    write_dataset(rows.assign(**{" Mild": 1}), columns)
    with pytest.raises(UserError, match=r"row 2: more than one grade is marked \(No_DR, Mild\)"):
        read_listing(rows, columns={"grade": names})


def test_value_map_extracts_grades_from_free_text():
    rows = build_rows()
    rows["findings"] = [f"dust on lens, {GRADE_WORDS[grade]}" for grade in rows["grade"]]
    rows.loc[:1, "findings"] = ["-", "glaucoma suspect"]
    rows["side"] = rows["eye"].map({"OS": 1, "OD": 2})
    write_dataset(rows, ["image", "patient", "findings", "side"])
    grades = {f"*{word}*": grade for grade, word in enumerate(GRADE_WORDS)} | {"*": None}
    value_map = {"grade": grades, "eye": {1: "left", 2: "right"}}
    listing = read_listing(rows, columns={"grade": "findings", "eye": "side"}, value_map=value_map)
    assert list(listing["reason"][:3]) == [
        "value_map: findings is '-'",
        "value_map: findings is 'glaucoma suspect'",
        "",
    ]
    assert_same_grades(listing[2:], rows[2:])
    assert list(listing["eye"][2:]) == list(rows["eye"][2:].map({"OS": "left", "OD": "right"}))


def test_unusable_images_above_max_unreadable_stop_the_run(tmp_path):
    rows = build_rows(20).assign(grade=[0, 0, 3, 4] * 5)
    write_dataset(rows, ["image", "grade"], labels="photos/labels.csv")
    for name in rows.query("grade >= 2 and index > 3")["image"]:
        write_file(Path("photos", name), encode_jpeg(np.zeros((200, 200, 3), np.uint8)))
    message = r"8 of 20 labelled images cannot be used \(8 no retina\).*grade 3: 4 of 5"
    with pytest.raises(UserError, match=message):
        run_dataset_steps(tmp_path / "photos", tmp_path / "a", format="table")
    manifest, excluded, _ = run_dataset_steps(
        tmp_path / "photos", tmp_path / "b", format="table", max_unreadable=0.5
    )
    counts = count_exclusions_by_class(manifest, excluded, TARGETS["referable"])
    assert counts.to_numpy().tolist() == [["Not referable", 10, 0], ["Referable", 10, 8]]


def test_one_eye_under_two_patients_stops_until_declared(tmp_path):
    lines = ["image,grade,patient"]
    for index in range(12):
        write_file(
            Path(f"photos/a{index}.jpg"),
            encode_jpeg(draw_test_eye(index // 2).pixels, 80 + 10 * (index % 2)),
        )
        lines.append(f"a{index},0,visit{index + 100}x")
    write_file(Path("photos/labels.csv"), "\n".join(lines))
    with pytest.raises(UserError, match=r"the vessels of 6 eyes .*`columns: {patient: HEADER}`"):
        run_dataset_steps(tmp_path / "photos", tmp_path / "a", format="table")
    manifest, _, _ = run_dataset_steps(
        tmp_path / "photos", tmp_path / "b", format="table", columns={"patient": "patient"}
    )
    assert manifest["group"].nunique() == 6


def test_duplicates_are_compared_by_the_study_label(tmp_path):
    for name in "ab":
        write_photograph(Path(f"photos/{name}.jpg"))
    write_file(Path("photos/labels.csv"), "image,DME\na,yes\nb,no")
    _, _, duplicates = run_dataset_steps(
        tmp_path / "photos", tmp_path, format="table", label_columns=["dme"]
    )
    columns = ["DME", "DME_duplicate", "grades_differ"]
    assert duplicates[columns].to_numpy().tolist() == [["yes", "no", "yes"]]
