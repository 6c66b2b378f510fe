import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fundusflow.common.errors import UserError
from fundusflow.datasets.columns import find_column
from fundusflow.tables.grids import decode_text
from helpers import build_listing, run_dataset_steps, write_file, write_photograph
from label_files import build_workbook, get_cells, list_table

NAMES = ["12e345678901", "007", "a b", "é"]
GRADES = [
    ["0", "0.0", "No DR", "no_dr", "None"],
    ["1", "Mild", "mild NPDR", "1 - Mild"],
    ["2", "2.0", "2,0", "MODERATE", "Moderate non-proliferative DR"],
    ["4", "PDR", "Proliferative DR", "Grade 4"],
]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("labels") / "photos"
    for seed, name in enumerate(NAMES):
        write_photograph(directory / "left" / f"{name}.JPG", seed)
    return directory


def read_listing_table(directory, content, **settings):
    labels = write_file(directory.parent / "labels", content)
    return build_listing(directory, format="table", labels=labels, **settings).table


@given(st.randoms(use_true_random=False), st.sampled_from([",", ";", "\t", "xlsx"]))
def test_resaved_table_gives_the_same_listing(directory, generator, separator):
    clean = "image,grade,patient\n" + "".join(
        f"{name},{words[0]},p{index}\n"
        for index, (name, words) in enumerate(zip(NAMES, GRADES, strict=True))
    )
    spellings = ["{}", "{}.jpg", "left/{}.JPG", "C:\\scans\\left\\{}.jpg", " {} "]
    rows = [
        [generator.choice(spellings).format(name), generator.choice(words), f"p{index}"]
        for index, (name, words) in enumerate(zip(NAMES, GRADES, strict=True))
    ]
    generator.shuffle(rows)
    rows.insert(generator.randrange(5), ["", "", ""])
    rows.insert(
        0, generator.choice([["Image", "GRADE ", " Patient ID"], ["file_name", "DR level", "mrn"]])
    )
    order = generator.sample(range(3), 3)
    margin = [""] * generator.randrange(2)
    rows = [[*margin, *(row[index] for index in order), *margin] for row in rows]
    rows = generator.choice([[], [["Clinic export; grades, 2024"], []]]) + rows
    if separator == "xlsx":
        content = build_workbook(rows)
    else:
        ending = generator.choice(["\n", "\r\n", "\r"])
        csv.writer(text := io.StringIO(), delimiter=separator, lineterminator=ending).writerows(
            rows
        )
        content = text.getvalue().encode(
            generator.choice(["utf-8", "utf-8-sig", "cp1252", "utf-16"])
        )
    assert read_listing_table(directory, content) == read_listing_table(directory, clean)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("image,grade\n007,7", "row 2: '7' is not a grade"),
        ("image,grade\n007,2.5", "row 2: '2.5' is not a grade"),
        ("image,grade\n007,-1", "row 2: '-1' is not a grade"),
        ("image,grade\n007,NPDR", "row 2: 'NPDR' is not a grade"),
        ("image,grade\n007,1 - severe", "is not a grade"),
        ("image,grade\n007,0\n\n007.jpg,2", "row 4: '007.jpg' has grade '2', but .*row 2"),
        ("image,grade,level\n007,1,2", "'grade' and 'level' could each be the grade"),
        ("image,grade,patient\n007,0,\né,2,p", "row 2: '007' has no patient"),
        ("image,grade,eye\n007,0,both", "row 2: 'both' should be left or right"),
        ("image,grade\n007,2,0", "row 2: expected 2 fields, got 3"),
        ("image,outcome\n007,1", "no header with a column for grade.*`columns`"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF", "not readable text"),
        ("image,grade\n007,No NPDR", "is not a grade"),
        ("image,grade\n007,1\né,4", "not clear. Set the dataset's `scale: 1-5`"),
        ("image,grade\n007,Grade 2\né,Grade 3", "not clear"),
        ("image,grade\n007,0\né,5", "`scale: 0-5` if 5 is ungradable"),
        ("image,grade\n007,1 - No DR", "set `scale: 1-5`"),
        ("image,grade\na,0\nb,1\nc,2\n007,None", "row 5: 'None' is not a grade.*{None: null}"),
        ("image,label\n007,1\né,0", "{column: label, classes: {absent: 0, present: 1}, refer_"),
        ("image,DR\n007,Yes\né,No", '{column: DR, classes: {absent: "No", present: "Yes"}'),
        ("image,class\n007,Abnormal\né,Normal", "{absent: Normal, present: Abnormal}"),
        ("image,grade,mrn\n007,0,1.23E+11", "row 2: a spreadsheet has rounded the patient id"),
        ("image;grade;mrn\n007;0;1,23457E+11", "has rounded"),
        ("image,grade,mrn\n007,0,123000000000\né,2,124000000000", "has rounded"),
        ("image,grade,mrn\n007,0,#N/A", "has no patient"),
        ("image,left grade,right grade\n007,0,2", "nothing says which one its image shows"),
        ("image,grade\nother,0", "holds no graded image"),
    ],
)
def test_ambiguous_table_is_rejected_with_its_location(directory, content, message):
    with pytest.raises(UserError, match=message):
        read_listing_table(directory, content)


def test_ambiguous_image_name_is_rejected_unless_the_table_disambiguates_it(tmp_path):
    for seed, name in enumerate(("a/x.jpg", "b/x.jpg")):
        write_photograph(tmp_path / "photos" / name, seed)
    with pytest.raises(UserError, match=r"row 2: 'x' could be a/x\.jpg or b/x\.jpg"):
        read_listing_table(tmp_path / "photos", "image,grade\nx,0")
    assert "b/x.jpg,0," in read_listing_table(tmp_path / "photos", "image,grade\nb\\x,0")


def test_configured_columns_override_default_headers(directory):
    columns = {"image": "Aufnahme", "grade": "Befund"}
    assert "007.JPG,0," in read_listing_table(
        directory, "Aufnahme;grade;Befund\n007;1;0", columns=columns
    )


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("text", ["image;€5\r\na0.jpg;Müller", "Peña,São,Œil,“x” ± µm", "a"])
def test_text_is_decoded_exactly(text, encoding):
    assert decode_text(text.encode(encoding), "t") == text


@pytest.mark.parametrize(
    ("written", "scale", "grades"),
    [
        ("0|No grade|No class|no DR grade|Not graded|No DR|No", None, [0, -1, -1, -1, -1, 0, 0]),
        ("R0|R1M0|r2 m1|R3A|R3S|U", None, [0, 1, 2, 4, 4, -1]),
        ("R0|R3|R4|R6", None, [0, 3, 4, -1]),
        ("R1|R3", "R0-R4", [1, 3]),
        ("0|3", "R0-R3", [0, 4]),
        ("1|4|2 - mild", "1-5", [0, 3, 1]),
        ("1|\uff14", "0-4", [1, 4]),
        ("0|5", "0-5", [0, -1]),
        ("Mild|Very severe NPDR", None, [1, 3]),
    ],
)
def test_grade_scales_are_parsed(tmp_path, written, scale, grades):
    rows = {f"{index}.jpg": text for index, text in enumerate(written.split("|"))}
    content = "image,grade\n" + "\n".join(map(",".join, rows.items()))
    cells = get_cells(list_table(tmp_path, rows, content, scale=scale), "grade")
    assert list(map(int, cells.values())) == grades


def test_eye_labels_in_other_languages_are_parsed(tmp_path):
    words = ["OI", "OG", "O.S.", "Left (OS)", "ojo izquierdo", "OD", "œil droit", "Derecho", "RE"]
    content = "image,grade,eye\n" + "".join(
        f"{index},0,{word}\n" for index, word in enumerate(words)
    )
    listing = list_table(tmp_path, [f"{index}.jpg" for index in range(9)], content)
    assert list(get_cells(listing, "eye").values()) == ["left"] * 5 + ["right"] * 4


@pytest.mark.parametrize(
    ("written", "path"),
    [
        ("test/a.jpg", ""),
        ("site/test/a", ""),
        ("other/train/a.jpg", ""),
        ("C:\\export\\test\\a.jpg", ""),
        ("{root}/other/a.jpg", ""),
        ("a.png", ""),
        ("a", "site/train/a.jpg"),
        ("train\\A.JPEG", "site/train/a.jpg"),
        ("../photos/site/train/a.jpg", "site/train/a.jpg"),
        ("{root}/site/train/a.jpg", "site/train/a.jpg"),
        ("D:\\export\\site\\train\\a.jpg", "site/train/a.jpg"),
    ],
)
def test_image_path_matches_exactly_or_is_missing(tmp_path, written, path):
    content = f"image,grade\nb,0\n{written.format(root=tmp_path / 'photos')},2"
    listing = list_table(tmp_path, ["site/train/a.jpg", "site/train/b.jpg"], content)
    rows = csv.DictReader(io.StringIO(listing.table))
    assert [row["path"] for row in rows if row["grade"] == "2"] == [path]


def test_patient_directory_disambiguates_equal_file_names(tmp_path):
    listing = list_table(tmp_path, ["7/a.jpg", "8/a.jpg"], "image,grade,patient\na,0,8\na,2,7")
    assert get_cells(listing, "grade") == {"7/a.jpg": "2", "8/a.jpg": "0"}


@pytest.mark.parametrize(
    "content",
    [
        "ID,Left-Fundus,Right-Fundus,Left grade,Right grade\n7,7_os,7_od,0,3\n8,,8_od,,2",
        "mrn,left,right,DR_OS,DR_OD,VA OS,VA OD\n7,7_os,7_od,0,3,1,1\n8,,8_od,,2,1,1",
        "image,left_eye_DR_Level,right_eye_DR_Level\n7_os,0,\n7_od,,3\n8_od,,2",
        "image,Left eye,Right eye\n7_os,0,3\n7_od,0,3\n8_od,,2",
        "image,eye,gradeL,gradeR\n7_os,L,0,3\n7_od,R,0,3\n8_od,R,4,2",
        "patient,OI,OD\n007,R0,severe\n8,,R2",
    ],
)
def test_table_with_one_column_per_eye_is_read(tmp_path, content):
    listing = list_table(tmp_path, ["7_os.jpg", "7_od.jpg", "8_od.jpg"], content)
    cells = get_cells(listing, "grade", "eye", "patient")
    assert [cells[name].replace("007", "7") for name in ("7_os", "7_od", "8_od")] == [
        "0,left,7",
        "3,right,7",
        "2,right,8",
    ]


def test_images_in_one_row_share_a_patient(tmp_path):
    content = "left image,right image,left grade,right grade\na,b,0,2\nc,d,3,0"
    listing = list_table(tmp_path, [f"{name}.jpg" for name in "abcd"], content)
    assert list(get_cells(listing, "patient").values()) == ["a", "a", "c", "c"]


def test_row_id_does_not_override_the_patient_column(tmp_path):
    content = "ID,study_subject_no,left,right,left grade,right grade\n1,9,a,b,0,2\n2,9,c,d,3,0"
    listing = list_table(tmp_path, [f"{name}.jpg" for name in "abcd"], content)
    assert set(get_cells(listing, "patient").values()) == {"9"}


def test_name_pattern_gives_patient_eye_and_columns(tmp_path):
    files, pattern = ["x/Ann-OD-disc.jpg", "x/Ann-OD-macula.jpg"], "{patient}-{eye}-{field}"
    for content in ("image,grade\nAnn-OD-disc,0\nAnn-OD-macula,0", "patient,eye,grade\nAnn,R,0"):
        listing = list_table(tmp_path, files, content, name_pattern=pattern)
        cells = get_cells(listing, "grade", "patient", "eye", "field")
        assert list(cells.values()) == ["0,Ann,right,disc", "0,Ann,right,macula"]


def test_worksheet_can_be_selected_by_name(tmp_path):
    content = build_workbook(
        [["image", "grade"], ["a", "Mild"]], [["image", "grade"], ["a", "PDR"]]
    )
    with pytest.raises(UserError, match="name it with `sheet`"):
        list_table(tmp_path, ["a.jpg"], content)
    assert get_cells(list_table(tmp_path, [], content, sheet="grades 2"), "grade") == {"a": "4"}


def test_workbook_keeps_only_fifteen_digits_of_an_id(tmp_path):
    with pytest.raises(UserError, match="has rounded"):
        list_table(
            tmp_path, ["a.jpg"], build_workbook([["image", "grade", "mrn"], ["a", 0, 1.2e17]])
        )


@pytest.mark.parametrize(
    ("content", "column", "needs_grades", "expected"),
    [
        ("image,DME \na,1\nb,NA", "dme", False, ["-1,1,,", "-1,,,unlabelled"]),
        ("image,label\na,0\nb,2", "Label", False, ["-1,0,,", "-1,2,,"]),
        ("image,grade\na,0\nb,2", "grade", True, ["0,0,,", "2,2,,"]),
        ("image,grade\na,wet\nb,dry", "grade", False, ["-1,wet,,", "-1,dry,,"]),
        ("image,case\na,yes\nb,no", "case", False, ["-1,yes,,", "-1,no,,"]),
        ("image,grade,DME\na,,1\nb,0,", "DME", False, ["-1,1,,", "0,,,"]),
        ("image,diagnosis,DME\na,AMD,1\nb,RVO,0", "DME", False, ["-1,1,,", "-1,0,,"]),
        ("image,DME left,DME right\na,1,\nb,,0", "DME", False, ["-1,1,,", "-1,0,,"]),
    ],
)
def test_custom_label_column_is_read(tmp_path, content, column, needs_grades, expected):
    files = ["a.jpg", "b.jpg"]
    listing = list_table(
        tmp_path, files, content, label_columns=[column], needs_grades=needs_grades
    )
    header = listing.table.partition("\n")[0].split(",")
    cells = get_cells(listing, "grade", find_column(column, header), "patient", "reason")
    assert list(cells.values()) == expected


def test_misspelt_target_column_gets_a_suggestion(tmp_path):
    with pytest.raises(UserError, match=r"a column for 'Macular edema'\. Did you mean 'Macular oe"):
        list_table(
            tmp_path, ["a.jpg"], "image,Macular oedema\na,1", label_columns=["Macular edema"]
        )


def test_image_with_only_a_custom_label_has_an_empty_grade(tmp_path):
    for seed, name in enumerate("abc"):
        write_photograph(tmp_path / "data" / f"{name}.jpg", seed)
    write_file(tmp_path / "data" / "labels.csv", "image,grade,DME\na,,1\nb,0,\nc,,")
    tables = run_dataset_steps(tmp_path / "data", tmp_path, format="table", label_columns=["DME"])
    assert (list(tables[0]["grade"]), list(tables[1]["image_id"])) == ([-1, 0], ["c"])
    assert "\na,a.jpg,,,,," in (tmp_path / "manifest.csv").read_text()
