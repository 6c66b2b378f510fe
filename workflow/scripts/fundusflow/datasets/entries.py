"""What a format reads from a dataset: one entry for each label."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fundusflow.common.errors import UserError
from fundusflow.datasets.settings import Scale
from fundusflow.datasets.tree import Tree, get_stem
from fundusflow.tables.sheets import Row, read_rows

ROLES = ("image", "grade", "patient", "eye", "split")
FILE_NAMES = "the file names"
DIRECTORY_NAMES = "the directory names"
NOT_AN_IMAGE = "not an image"


@dataclass(frozen=True)
class RequiredLabels:
    """The labels that a dataset's studies learn."""

    columns: tuple[str, ...] = ()
    grades: bool = True
    """If false, DR grades are kept only if they can be read without a question."""
    top_grade: bool = False
    """If true, numbers that never reach grade 4 need a declared `scale`."""


@dataclass(slots=True)
class Entry:
    """One label. A format gives the text, and `interpret_entries` parses it."""

    location: str
    """Where the label was read, for messages."""
    file: str | None
    """The image's path in the tree, or None if it is missing."""
    cells: dict[str, str]
    """The text for each of `ROLES` that the dataset has. `image` is always there."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """The header of each role that a column gave."""
    origins: Mapping[str, str] = field(default_factory=dict)
    """What gave each of the other roles, in words."""
    columns: dict[str, str] = field(default_factory=dict)
    """Further columns for the manifest, by header."""
    optional_columns: dict[str, str] = field(default_factory=dict)
    """Columns that reach the manifest only if a study learns them."""
    scale: Scale | None = None
    """Set by a format whose scale is known."""
    image_id: str = ""
    """Set by a format only where the file's name would not do."""
    unlabelled_reason: str = "ungradable"
    """Why the image is excluded if it has no label."""
    exclusion_reason: str = ""
    """Why the image is excluded whatever its labels."""

    grade: int | None = None
    patient: str = ""
    eye: str = ""
    split: str = ""
    patient_source: str = ""
    linked_patient: str = ""
    """A key that joins different patient ids into one group."""

    @property
    def name(self) -> str:
        """The image's name as the table gives it."""
        return self.cells["image"]

    @property
    def is_image_file(self) -> bool:
        """Whether the entry has a file that may be an image."""
        return self.file is not None and self.unlabelled_reason != NOT_AN_IMAGE


def read_public_rows(tree: Tree, table_name: str, **required: str) -> list[Row]:
    """Read a public dataset's label file. `required` maps roles to header patterns."""
    fix = "Check `format`, or use `format: table` with `columns`."
    return read_rows(tree.read(table_name), tree.get_location(table_name), required, fix=fix)


def build_public_entry(
    row: Row, tree: Tree, directory_pattern: str = "", split: str = "", scale: Scale = "0-4"
) -> Entry:
    """Return the entry for a row whose image is in a directory that matches `directory_pattern`."""
    file = tree.finder.find_by_stem(get_image_name(row), row.location, directory_pattern)
    entry = build_entry(row, file)
    entry.scale = scale
    if split:
        entry.cells["split"] = split
    return entry


def build_entry(row: Row, file: str | None) -> Entry:
    """Return the entry for a row of a table, whose image is `file`."""
    return Entry(row.location, file, dict(row.cells), row.headers, columns=dict(row.others))


def get_image_name(row: Row) -> str:
    """Return the row's image name, and raise a `UserError` if it is empty."""
    if not get_stem(row.cells["image"]):
        raise UserError(f"{row.location} names no image. Fill in the name, or delete the row.")
    return row.cells["image"]
