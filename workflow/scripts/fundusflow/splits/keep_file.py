"""The split_file step: store a copy of a user's split file, named by its checksum."""

import shutil
from pathlib import Path

from fundusflow.common.files import check_unchanged


def keep_split_file(original: Path, expected: str, kept: Path) -> None:
    """Copy `original` to `kept`, and check that its SHA-256 is still `expected`."""
    shutil.copyfile(original, kept)
    check_unchanged(original, expected)
