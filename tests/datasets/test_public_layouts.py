"""The config lines in docs/datasets.md, each on a small tree in its dataset's layout."""

import re
from pathlib import Path

import pytest

from fundusflow.cli.init import init
from fundusflow.config.files import read_config
from fundusflow.config.load import load_config
from fundusflow.datasets.listing import list_dataset, list_without_checksums, parse_listing
from fundusflow.datasets.settings import Dataset
from fundusflow.datasets.tree import Tree
from helpers import ROOT, write_file
from label_files import build_workbook

MESSIDOR_HEADER = ["Image name", "Ophthalmologic department", "Retinopathy grade", "Risk of edema"]
MESSIDOR_BASES = [f"Base{site}{part}" for site in (1, 2, 3) for part in (1, 2, 3, 4)]
RFMID_SETS = {"a": "Training", "b": "Validation", "c": "Testing"}
RETFOUND_CLASSES = ["anodr", "bmilddr", "cmoderatedr", "dseveredr", "eproliferativedr"]
PARAGUAY_GRADES = {
    "1. No DR signs": 0,
    "2. Mild (or early) NPDR": 1,
    "3. Moderate NPDR": 2,
    "4. Severe NPDR": 3,
    "5. Very Severe NPDR": 3,
    "6. PDR": 4,
    "7. Advanced PDR": 4,
}
SUBSETS = {"train": "train", "valid": "train", "test": "test"}

# For each dataset: its tables, and each image's expected "grade,patient,eye,split,reason".
LAYOUTS = {
    "messidor": (
        {
            f"Annotation_{base}.xls": build_workbook(
                [MESSIDOR_HEADER, [f"20051019_{38500 + index}_0100_PP.tif", "CHU", index % 4, 0]]
            )
            for index, base in enumerate(MESSIDOR_BASES)
        },
        {
            f"{base}/20051019_{38500 + index}_0100_PP.tif": f"{index % 4},,,,"
            for index, base in enumerate(MESSIDOR_BASES)
        },
    ),
    "brset": (
        {
            "labels.csv": "image_id,patient_id,camera,exam_eye,DR_SDRG,DR_ICDR\n"
            "img00001,1,Canon CR,1,0,0\nimg00002,1,Canon CR,2,3,4\n"
        },
        {"fundus_photos/img00001.jpg": "0,1,right,,", "fundus_photos/img00002.jpg": "4,1,left,,"},
    ),
    "mbrset": (
        {
            "labels_mbrset.csv": "patient,age,file,laterality,final_icdr,final_edema\n"
            "1,58,1.1.jpg,right,4.0,yes\n1,58,1.3.jpg,left,0.0,no\n1,58,1.4.jpg,left,,\n"
        },
        {
            "images/1.1.jpg": "4,1,right,,",
            "images/1.3.jpg": "0,1,left,,",
            "images/1.4.jpg": "-1,1,left,,ungradable",
        },
    ),
    "fgadr": (
        {"Seg-set/DR_Seg_Grading_Label.csv": "0000_1.png,2\n0001_2.png,0\n0002_3.png,4\n"},
        {
            "Seg-set/Original_Images/0000_1.png": "2,,,,",
            "Seg-set/Original_Images/0001_2.png": "0,,,,",
            "Seg-set/Original_Images/0002_3.png": "4,,,,",
        },
    ),
    "rfmid": (
        {
            f"2. Groundtruths/{letter}. RFMiD_{name}_Labels.csv": "ID,Disease_Risk,DR,MH,PT\n"
            + "".join(f"{number},1,{number % 2},0,{int(number == 1)}\n" for number in range(1, 9))
            for letter, name in RFMID_SETS.items()
        },
        {
            f"1. Original Images/{letter}. {name} Set/{number}.png": "-1,,,{},".format(
                "test" if letter == "c" else "train"
            )
            for letter, name in RFMID_SETS.items()
            for number in range(1, 9)
        },
    ),
    "odir": (
        {
            "data.xlsx": build_workbook(
                [
                    line.split(",")
                    for line in (
                        "ID,Left-Fundus,Right-Fundus,Left-Diagnostic Keywords,"
                        "Right-Diagnostic Keywords",
                        "0,0_left.jpg,0_right.jpg,cataract,normal fundus",
                        "2,2_left.jpg,2_right.jpg,severe nonproliferative retinopathy,"
                        "moderate non proliferative retinopathy",
                        "3,3_left.jpg,3_right.jpg,mild nonproliferative retinopathy,"
                        "severe proliferative diabetic retinopathy",
                    )
                ]
            )
        },
        {
            "Training Images/0_left.jpg": "-1,0,,,value_map: diagnostic keywords is 'cataract'",
            "Training Images/0_right.jpg": "0,0,right,,",
            "Training Images/2_left.jpg": "3,2,left,,",
            "Training Images/2_right.jpg": "2,2,right,,",
            "Training Images/3_left.jpg": "1,3,left,,",
            "Training Images/3_right.jpg": "4,3,right,,",
        },
    ),
    "sustech": (
        {
            "Labels.csv": "Fundus_images,left_versus_right_eye(left_0_right_1),"
            "DR_grade(International_Clinical_DR_Severity_Scale),DR_grade(Scottish_DR_grading)\n"
            "0001.jpg,0,0,0\n0002.jpg,1,4,4\n0003.jpg,1,5,5\n"
        },
        {
            "originalImages/0001.jpg": "0,,left,,",
            "originalImages/0002.jpg": "4,,right,,",
            "originalImages/0003.jpg": "-1,,,,value_map:"
            " DR_grade(International_Clinical_DR_Severity_Scale) is '5'",
        },
    ),
    "roboflow": (
        {
            f"{subset}/_classes.csv": "filename, Mild, Moderate, No_DR, Proliferate_DR, Severe\n"
            f"a_png.rf.{subset}1.jpg, 0, 0, 1, 0, 0\nb_png.rf.{subset}2.jpg, 0, 0, 0, 0, 1\n"
            for subset in SUBSETS
        },
        {
            f"{subset}/{name}_png.rf.{subset}{number}.jpg": f"{grade},,,{split},"
            for subset, split in SUBSETS.items()
            for name, number, grade in (("a", 1, 0), ("b", 2, 3))
        },
    ),
    "huggingface": (
        {
            "train/metadata.csv": "file_name,label\n1.png,0\n2.png,4\n",
            "test/metadata.csv": "file_name,label\n1.png,2\n",
        },
        {"train/1.png": "0,,,train,", "train/2.png": "4,,,train,", "test/1.png": "2,,,test,"},
    ),
    "retfound": (
        {},
        {
            f"{subset}/{name}/{subset}{grade}x.png": f"{grade},,,{split},"
            for subset, split in SUBSETS.items()
            for grade, name in enumerate(RETFOUND_CLASSES)
        },
    ),
    "paraguay": (
        {"Annotations of the classifications.xlsx": build_workbook([["Image", "Status"]])},
        {
            f"{name}/{index}.jpg": f"{grade},,,,"
            for index, (name, grade) in enumerate(PARAGUAY_GRADES.items())
        },
    ),
}


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_layout(name):
    tables, expected = LAYOUTS[name]
    for path, content in (tables | dict.fromkeys(expected, "image")).items():
        write_file(Path(name, path), content)
    return expected


def read_documented_settings(name):
    page = (ROOT / "docs" / "datasets.md").read_text()
    [block] = [text for text in re.findall("```yaml\n(.*?)```", page, re.S) if f"  {name}:" in text]
    return read_config(write_file(Path("documented.yaml"), block))["datasets"][name]


def list_images(name, dataset, label_columns=()):
    tree = Tree(dataset.path)
    listing = list_dataset(dataset, tree, list_without_checksums, label_columns)
    columns = ("grade", "patient", "eye", "split", "reason")
    return {
        str(Path(tree.get_location(row["path"])).relative_to(Path(name).resolve())): ",".join(
            row[column] for column in columns
        )
        for row in parse_listing(listing.table)
    }


@pytest.mark.parametrize("name", LAYOUTS)
def test_documented_config_reads_the_layout(name):
    expected = write_layout(name)
    dataset = Dataset(**read_documented_settings(name))
    assert list_images(name, dataset, ["DR"] if name == "rfmid" else []) == expected


@pytest.mark.parametrize("name", LAYOUTS)
def test_init_writes_a_config_that_reads_the_grades(name):
    expected = write_layout(name)
    init(Path(name).resolve(), kind=None, labels=None)
    config = load_config(read_config(Path("config.yaml")))
    request = config.build_request("mine")
    assert request.dataset.path == Path(name)
    images = list_images(name, request.dataset, request.label_columns)
    grades = {path: values.split(",")[0] for path, values in images.items()}
    assert grades == {path: values.split(",")[0] for path, values in expected.items()}


def test_eyepacs_reads_test_labels_csv():
    write_file(Path("data/trainLabels.csv"), "image,level\n10_left,0\n")
    write_file(Path("data/testLabels.csv"), "image,level,Usage\n1_right,3,Private\n")
    for name in ("train/10_left.jpeg", "test/1_right.jpeg"):
        write_file(Path("data", name), "image")
    assert list_images("data", Dataset(format="eyepacs", path="data")) == {
        "train/10_left.jpeg": "0,10,left,train,",
        "test/1_right.jpeg": "3,1,right,test,",
    }
