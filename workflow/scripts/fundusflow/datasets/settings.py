"""The settings of one dataset."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from fundusflow.common import plugins
from fundusflow.common.settings import OneOrMore, Settings
from fundusflow.datasets.name_pattern import NamePattern

FORMATS = "fundusflow.datasets.formats"
NO_COLUMN = "none"
Scale = Literal["0-4", "0-3", "0-5", "1-5", "R0-R3", "R0-R4"]

_FORMATS_BY_KEY = {
    "labels": ("table",),
    "header": ("table",),
    "columns": ("table",),
    "sheet": ("table",),
    "scale": ("table", "folders"),
    "patients": ("synthetic",),
    "seed": ("synthetic",),
}


def _convert_to_pairs(rules: Any) -> Any:
    """The first matching rule wins, and a JSON object would not keep their order."""
    if isinstance(rules, dict):
        return list(rules.items())
    if not isinstance(rules, list | tuple):
        raise ValueError(f"expected a mapping such as `{{lasered: null}}`, got {rules!r}")
    return rules


ValueRules = Annotated[tuple[tuple[str, str | None], ...], BeforeValidator(_convert_to_pairs)]


class Columns(Settings):
    """The header of each column that has a fixed role."""

    image: str | None = None
    """The header of the column of file names."""
    grade: str | tuple[str, ...] | None = None
    """The header of the column of grades. For one-hot columns, a list of their headers, starting
    with grade 0."""
    patient: str | None = None
    """The header of the column of patient ids."""
    eye: str | None = None
    """The header of the column that says left or right."""
    split: str | None = None
    """The header of the column that says train or test."""

    @field_validator("grade")
    @classmethod
    def _check_one_hot(cls, grade: str | tuple[str, ...] | None) -> str | tuple[str, ...] | None:
        if isinstance(grade, tuple) and not 2 <= len(set(grade)) == len(grade) <= 20:
            raise ValueError("a list of one-hot columns needs 2 to 20 different headers")
        return grade


class Dataset(Settings):
    """Where a dataset is, and what its tables and file names mean."""

    format: str
    """`aptos`, `ddr`, `deepdrid`, `eyepacs`, `folders`, `idrid`, `messidor2`, `table` or
    `synthetic`."""
    path: Path | None = None
    """The dataset's directory, or the zip as it was downloaded."""
    labels: Annotated[tuple[Path, ...], OneOrMore, Field(min_length=1)] | None = None
    """For `table`: the CSV, TSV or Excel file of grades, a list of them, or a glob such as
    `"Annotation_*.xls"`. The tables of a list or glob are concatenated, and their file names
    become the column `label_file`. Not needed if `path` holds exactly one table."""
    header: bool = True
    """For `table`: set it to false if the table has no header row. `columns` then gives column
    numbers, starting at 1."""
    columns: Columns = Columns()
    """For `table`: which column is which. Not needed where the headers are the usual ones. `none`
    instead of a header says that there is no such column."""
    rename_columns: dict[str, str] = {}  # noqa: RUF012 (pydantic copies it)
    """New names for columns, as in `{Oedema: DME}`, so that one target fits several datasets. All
    other settings use the new names."""
    value_map: dict[str, ValueRules] = {}  # noqa: RUF012 (pydantic copies it)
    """What the values of `grade`, `eye`, `split` or any other column mean, as in
    `{grade: {"*mild*": 1, lasered: null}}`. `*` is a wildcard, the first match wins, and `null`
    excludes the image. For `folders`, `grade` maps the directory names."""
    sheet: str | None = None
    """For `table`: the workbook's sheet, if more than one holds grades."""
    scale: Scale | None = None
    """For `table` and `folders`: how grades are numbered. Needed where the grades leave it open, as
    when none is 0. `0-3` is Messidor's scale. In `0-5`, 5 is ungradable. `R0-R3` is England's
    scale and `R0-R4` is Scotland's."""
    name_pattern: str | None = None
    """How file names give the patient, the eye and other columns, such as
    `"{patient}_{eye}_{shot}"`, or `"{patient}/*"` for a directory per patient."""
    no_patients: bool = False
    """Says that the patients are not known, whatever a column, a name or a DICOM file suggests."""
    max_unreadable: float = Field(0.05, ge=0, le=1)
    """The run stops if a larger share of the labelled images is lost, whether they are missing,
    unreadable, blank or otherwise unusable."""
    show_images: bool | None = None
    """Whether reports may show photographs and file names. Off for `table` and `folders`, on for
    the public formats."""
    site: str | None = None
    """Datasets with the same site share their patient ids, so one patient never crosses between
    them. It must be set if two `table` or `folders` datasets of one study have an id in common.
    Otherwise each dataset is its own site."""
    patients: int = Field(60, ge=1, le=200_000)
    """For `synthetic`: how many patients to draw, with two eyes each."""
    seed: int = Field(0, ge=0)
    """For `synthetic`: the seed of the drawing."""

    @property
    def is_user_defined(self) -> bool:
        """Whether the layout is the user's own, and not that of a known dataset."""
        return self.format in ("table", "folders")

    @field_validator("format")
    @classmethod
    def _check_format(cls, name: str) -> str:
        return plugins.check_plugin_name(FORMATS, "format", name.lower())

    @field_validator("name_pattern")
    @classmethod
    def _check_name_pattern(cls, pattern: str | None) -> str | None:
        return pattern and NamePattern(pattern).pattern

    @model_validator(mode="after")
    def _check_key_combinations(self) -> Self:
        if self.path is None and self.format != "synthetic":
            raise ValueError("add `path`: the directory or zip that holds the images")
        for key, formats in _FORMATS_BY_KEY.items():
            is_set = getattr(self, key) != Dataset.model_fields[key].default
            if is_set and self.format not in formats:
                raise ValueError(f"`{key}` belongs to `format: {' or '.join(formats)}`; remove it")
        if self.no_patients and self.columns.patient not in (None, NO_COLUMN):
            raise ValueError("`no_patients` contradicts `columns.patient`; remove one")
        if not self.header and self.columns == Columns() and not self.rename_columns:
            raise ValueError("`header: false` needs numbers, as in `columns: {image: 1, grade: 2}`")
        return self
