import pytest

from fundusflow.common.errors import UserError
from fundusflow.datasets.name_pattern import NamePattern


@pytest.mark.parametrize(
    ("pattern", "path", "fields"),
    [
        ("{patient}_{eye}_{shot}", "a/b/007_OD_2.JPG", ["007", "right", "2"]),
        ("{patient}_{eye}_{shot}.jpg", "P_07_left_2_b.png", ["P_07", "left", "2_b"]),
        ("{patient}/{eye}{shot}", "x.zip::Ann Lee/le1.jpg", ["Ann Lee", "left", "1"]),
        ("{patient}/{patient}-{eye}", "C:\\7\\7-OG.tif", ["7", "left"]),
        ("{patient}_*", "12_2024_01_03.jpg", ["12"]),
        ("{site}/{patient}/*", "top/Lyon/9/1.2.840.5", ["Lyon", "9"]),
        ("img({patient}){eye}", "IMG(4)R.jpeg", ["4", "right"]),
    ],
)
def test_fields_are_read_from_the_end_of_the_path(pattern, path, fields):
    assert list(NamePattern(pattern).parse(path).values()) == fields


@pytest.mark.parametrize(
    ("pattern", "path", "message"),
    [
        ("{patient}_{eye}", "12_macula.jpg", "does not fit"),
        ("{patient}_{shot}", "P_01_2.jpg", "could be 'P' or 'P_01'"),
        ("{patient}{shot}", "123.jpg", "could be '1' or '12'"),
        ("patient_eye", "", "not a name pattern"),
        ("{patient}_{eye", "", "not a name pattern"),
    ],
)
def test_unmatched_or_ambiguous_name_is_rejected(pattern, path, message):
    with pytest.raises(UserError, match=message):
        NamePattern(pattern).parse(path)
