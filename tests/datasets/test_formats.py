"""Each format on a small tree in its real layout."""

import csv
import hashlib
import io
import shutil
import zipfile

import numpy as np
import pytest

from fundusflow.common.errors import UserError
from fundusflow.datasets.guessing import guess_format
from fundusflow.datasets.tree import Tree
from helpers import build_listing, write_file, write_photograph
from label_files import build_workbook, get_cells

IDRID = "B. Disease Grading/"
IDRID_LABELS = IDRID + "2. Groundtruths/{}. IDRiD_Disease Grading_{} Labels.csv"
DEEPDRID = "regular_fundus_images/regular-fundus-{0}/"
DEEPDRID_HEADER = (
    "patient_id,image_id,image_path,left_eye_DR_Level,right_eye_DR_Level,patient_DR_Level\n"
)

# For each format: its tables, its images, and id -> grade, patient, eye, split, reason.
TREES = {
    "aptos": (
        {
            "train.csv": "id_code,diagnosis\n12e345678901,2\n000123456789,0\n",
            "test.csv": "id_code\naaaaaaaaaaaa\n",
            "sample_submission.csv": "id_code,diagnosis\naaaaaaaaaaaa,0\n",
        },
        [
            "train_images/12e345678901.png",
            "train_images/000123456789.png",
            "test_images/aaaaaaaaaaaa.png",
        ],
        {"12e345678901": "2,,,,", "000123456789": "0,,,,", "aaaaaaaaaaaa": "-1,,,,no label"},
    ),
    "eyepacs": (
        {
            "trainLabels.csv": "image,level\n10_left,0\n10_right,4\n",
            "retinopathy_solution.csv": "image,level,Usage\n1_left,1,Private\n",
            "sampleSubmission.csv": "image,level\n1_left,0\n",
        },
        ["train/10_left.jpeg", "train/10_right.jpeg", "test/1_left.jpeg"],
        {
            "10_left": "0,10,left,train,",
            "10_right": "4,10,right,train,",
            "1_left": "1,1,left,test,",
        },
    ),
    "messidor2": (
        {
            "messidor_data.csv": "image_id,adjudicated_dr_grade,"
            "adjudicated_dme,adjudicated_gradable\n"
            "20051020_43808_0100_PP.png,1,0,1\nIM000012.jpg,3,0,1\nIM000013.jpg,,,0\n"
        },
        ["IMAGES/20051020_43808_0100_PP.png", "IMAGES/IM000012.JPG", "IMAGES/IM000013.JPG"],
        {"20051020_43808_0100_PP": "1,,,,", "IM000012": "3,,,,", "IM000013": "-1,,,,ungradable"},
    ),
    "ddr": (
        {
            "DR_grading/train.txt": "007-0004-000.jpg 0\r\n007-0005-000.jpg 5\r\n",
            "DR_grading/valid.txt": "v.jpg 2\n",
            "DR_grading/test.txt": "t.jpg 4\n\n",
        },
        [
            f"DR_grading/{n}.jpg"
            for n in ("train/007-0004-000", "train/007-0005-000", "valid/v", "test/t")
        ],
        {
            "007-0004-000": "0,,,train,",
            "007-0005-000": "-1,,,train,ungradable",
            "v": "2,,,train,",
            "t": "4,,,test,",
        },
    ),
    "folders": (
        {"x/Mild/Thumbs.db": "litter", "x/Mild/._a.png": "litter"},
        ["x/No_DR/a.png", "x/Mild/a.png", "x/Proliferate_DR/眼 底.PNG", "x/3/7_left.jpg"],
        {
            "x/No_DR/a.png": "0,,,,",
            "x/Mild/a.png": "1,,,,",
            "眼 底": "4,,,,",
            "7_left": "3,7,left,,",
        },
    ),
    "idrid": (
        {
            IDRID_LABELS.format(
                "a", "Training"
            ): "Image name,Retinopathy grade,Risk ,,,\r\nIDRiD_001,3,2,,,\r\n",
            IDRID_LABELS.format(
                "b", "Testing"
            ): "Image name,Retinopathy grade,Risk \r\nIDRiD_001,0,0\r\n",
        },
        [
            f"{IDRID}1. Original Images/{part} Set/IDRiD_001.jpg"
            for part in ("a. Training", "b. Testing")
        ],
        {"train/IDRiD_001": "3,,,train,", "test/IDRiD_001": "0,,,test,"},
    ),
    "deepdrid": (
        {
            DEEPDRID.format("training") + "regular-fundus-training.csv": DEEPDRID_HEADER
            + "1,1_l1,\\regular-fundus-training\\1\\1_l1.jpg,0,,2\n1,1_l3,\\x\\1_l3.jpg,,2,2\n",
            DEEPDRID.format("validation") + "regular-fundus-validation.csv": DEEPDRID_HEADER
            + "9,9_r1,x,,4,4\n",
        },
        [DEEPDRID.format("training") + f"Images/1/1_l{n}.jpg" for n in (1, 3)]
        + [DEEPDRID.format("validation") + "Images/9/9_r1.jpg"],
        {"1_l1": "0,1,left,train,", "1_l3": "2,1,right,train,", "9_r1": "4,9,right,test,"},
    ),
    "table": (
        {"grades.csv": "File name,DR grade,MRN,Laterality\n1.2.840.5,2,007,OD\ngone,0,8,OS\n"},
        ["dicom/1.2.840.5"],
        {"1.2.840.5": "2,007,right,,", "gone": "0,8,left,,missing: no such file"},
    ),
}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("format_name", TREES)
def test_public_format_is_listed_correctly(tmp_path, format_name, zipped):
    tables, images, expected = TREES[format_name]
    path = tmp_path / "data"
    for name, text in tables.items():
        write_file(path / name, text)
    for seed, name in enumerate(images):
        write_photograph(path / name, seed)
    if zipped:
        path = tmp_path / shutil.make_archive(str(path), "zip", tmp_path, "data")
        expected = {f"data/{k}" if k.startswith("x/") else k: v for k, v in expected.items()}
    rows = csv.DictReader(io.StringIO(build_listing(path, format=format_name).table))
    columns = ("grade", "patient", "eye", "split", "reason")
    assert {
        row["image_id"]: ",".join(row[column] for column in columns) for row in rows
    } == expected


def write_zip(path, members, parts=0):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    whole = np.frombuffer(buffer.getvalue(), np.uint8)
    for index, part in enumerate(np.array_split(whole, parts or 1), 1):
        write_file(path.with_name(path.name + f".{index:03}" * bool(parts)), part.tobytes())


@pytest.fixture
def kaggle(tmp_path):
    directory = tmp_path / "kaggle"
    generator = np.random.default_rng(0)
    images = {
        f"{index}_{eye}": generator.bytes(30_000) for index in (1, 2) for eye in ("left", "right")
    }
    write_zip(directory / "train.zip", {f"train/{n}.jpeg": data for n, data in images.items()}, 7)
    write_zip(directory / "test.zip", {"test/9_left.jpeg": b"test"}, 2)
    write_zip(directory / "sample.zip", {"sample/1_left.jpeg": b"smaller"})
    table = "image,level\n" + "".join(f"{name},2\n" for name in images)
    write_zip(directory / "trainLabels.csv.zip", {"trainLabels.csv": table})
    write_zip(
        directory / "sampleSubmission.csv.zip", {"sampleSubmission.csv": "image,level\n9_left,0"}
    )
    return directory, images


@pytest.mark.parametrize("unpacked", ["", "sample/1_left.jpeg", "train/1_left.jpeg"])
def test_eyepacs_download_is_read_without_unpacking(kaggle, unpacked):
    directory, images = kaggle
    if unpacked:
        write_file(directory / unpacked, images["1_left"] if "train" in unpacked else b"smaller")
    assert guess_format(Tree(directory)) == "eyepacs"
    rows = csv.DictReader(io.StringIO(build_listing(directory, format="eyepacs").table))
    checksums = {name: hashlib.sha256(data).hexdigest() for name, data in images.items()}
    cells = [(row["image_id"], row["sha256"] or row["reason"]) for row in rows]
    assert cells == [*checksums.items(), ("9_left", "no label")]


@pytest.mark.parametrize("part", ["001", "004", "007"])
def test_missing_archive_part_is_reported(kaggle, part):
    (kaggle[0] / f"train.zip.{part}").unlink()
    with pytest.raises(UserError, match=rf"\.{part} is missing"):
        build_listing(kaggle[0], format="eyepacs")


def test_nested_zip_error_asks_to_unpack_the_outer_archive(kaggle, tmp_path):
    outer = tmp_path / shutil.make_archive(str(tmp_path / "all"), "zip", kaggle[0])
    with pytest.raises(UserError, match=r"Unpack .*all\.zip"):
        build_listing(outer, format="eyepacs")


def test_messidor_pairs_give_the_patients(tmp_path):
    write_zip(tmp_path / "IMAGES.zip", {f"IMAGES/IM{index}.JPG": str(index) for index in (1, 2)}, 4)
    write_file(tmp_path / "messidor-2.csv", "left;right \r\nIM2.JPG;IM1.JPG\r\n")
    write_file(
        tmp_path / "messidor_data.csv", "image_id,adjudicated_dr_grade\nIM1.jpg,0\nIM2.jpg,3"
    )
    cells = get_cells(build_listing(tmp_path, format="messidor2"), "patient", "eye")
    assert cells == {"IM1": "IM2,right", "IM2": "IM2,left"}


def test_deepdrids_third_set_is_the_test_split(tmp_path):
    tables, images, _ = TREES["deepdrid"]
    third = tmp_path / "regular_fundus_images/Online-Challenge1&2-Evaluation"
    for name, content in (tables | dict.fromkeys(images, "image")).items():
        write_file(tmp_path / name, content)
    write_file(third / "Images/347/347_r2.jpg", "image")
    write_file(third / "Challenge1_upload.csv", "image_id,DR_Level\n347_r2,\n")
    write_file(
        third / "Challenge1_labels.xlsx", build_workbook([["image_id", "DR_Levels"], ["347_r2", 3]])
    )
    write_file(
        third / "Challenge2_labels.xlsx", build_workbook([["image_id", "Clarity"], ["347_r2", 8]])
    )
    listing = build_listing(tmp_path, format="deepdrid")
    cells = get_cells(listing, "grade", "patient", "eye", "split", "Clarity")
    assert (cells["347_r2"], cells["9_r1"]) == ("3,347,right,test,8", "4,9,right,train,")


def list_class_directories(root, names, **settings):
    for name in names:
        write_file(root / name, name)
    return build_listing(root, format="folders", **settings)


def test_every_file_in_class_directories_is_listed(tmp_path):
    names = ["0/a.jfif", "0/b.webp", "2/c.jp2", "2/d", "4/e.cr2", "No grade/f.ppm", "misc/g.jpg"]
    assert get_cells(list_class_directories(tmp_path, [*names, "h.png"]), "grade", "reason") == {
        **{"a": "0,", "b": "0,", "c": "2,", "d": "2,", "e.cr2": "-1,not an image"},
        **{"f": "-1,ungradable", "g": "-1,no label: the folder 'misc' names no grade"},
        "h": "-1,no label",
    }


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("1 2 3 4", "scale is not clear"),
        ("0 1", "{column: folder, classes: {absent: 0, present: 1}"),
        ("No_DR DR", "{absent: No_DR, present: DR}"),
        ("glaucoma normal", "{absent: normal, present: glaucoma}"),
        ("No_DR Mild Moderat", "'Moderat' is not a grade"),
        ("0 2 7", "'7' is not a grade"),
    ],
)
def test_directory_names_that_are_not_grades_are_rejected(tmp_path, names, message):
    with pytest.raises(UserError, match=message):
        list_class_directories(tmp_path, [f"train/{name}/{name}.jpg" for name in names.split()])


def test_class_directories_may_start_at_one_and_contain_numbered_patients(tmp_path):
    names = [f"{index % 5 + 1}/{index}/{index}{shot}.jpg" for index in range(9) for shot in "ab"]
    listing = list_class_directories(tmp_path, names, scale="1-5", name_pattern="{patient}/*")
    expected = {f"{index}{shot}": f"{index % 5},{index}" for index in range(9) for shot in "ab"}
    assert get_cells(listing, "grade", "patient") == expected


@pytest.mark.parametrize("classes", [("normal", "glaucoma"), ("0", "1"), ("wet", "dry")])
def test_directory_name_can_be_the_target(tmp_path, classes):
    names = [
        f"x/{('train', 'test')[index % 2]}/{classes[index // 2]}/P{index}/{index}.jpg"
        for index in range(4)
    ]
    listing = list_class_directories(tmp_path, names, label_columns=["Folder"])
    assert get_cells(listing, "folder", "reason") == {
        f"{a}": f"{classes[a // 2]}," for a in range(4)
    }
    assert set(get_cells(listing, "grade").values()) == {"-1"}
    assert listing.has_official_split


def test_public_formats_columns_can_be_targets(tmp_path):
    tables, images, _ = TREES["idrid"]
    for name, content in (tables | dict.fromkeys(images, "image")).items():
        write_file(tmp_path / name, content)
    listing = build_listing(tmp_path, ["risk", "retinopathy_grade"], format="idrid")
    assert get_cells(listing, "grade", "Risk", "Retinopathy grade")["train/IDRiD_001"] == "3,2,3"
    with pytest.raises(UserError, match=r"no column 'Rsik'\. Did you mean 'Risk'"):
        build_listing(tmp_path, ["Rsik"], format="idrid")
