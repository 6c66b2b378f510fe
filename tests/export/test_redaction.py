import pytest

from fundusflow.export.redaction import Redactor

REDACTOR = Redactor(["MRN0042", "12345678", "10_left", "Jane Doe", "scan 7.jpg", "17", "left"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("patient mrn0042.", "patient [removed]."),
        ("d/MRN0042_left.png", "d/[removed]_left.png"),
        ("12345678,10_left,JANE DOE", "[removed],[removed],[removed]"),
        ("photos/scan 7.jpg", "photos/[removed]"),
    ],
)
def test_identifiers_are_removed_in_any_case(text, expected):
    assert REDACTOR.redact(text) == expected


@pytest.mark.parametrize(
    "text", ["0.12345678", "12345678.5", "123456789", "MRN00421", "17 of 10 left eyes"]
)
def test_numbers_and_ordinary_words_are_kept(text):
    assert REDACTOR.redact(text) == text
