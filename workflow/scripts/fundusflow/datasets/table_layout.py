"""Decide which column of a user's table is the image, grade, patient, eye and split."""

import re
from collections.abc import Iterator

from fundusflow.common.errors import UserError, format_first_items
from fundusflow.datasets.entries import RequiredLabels
from fundusflow.datasets.eye_columns import (
    ColumnPairs,
    find_column_pairs,
    format_pair_name,
    split_lines_by_eye,
)
from fundusflow.datasets.grades import is_ungradable, parse_grade
from fundusflow.datasets.name_pattern import NamePattern
from fundusflow.datasets.settings import NO_COLUMN, Dataset
from fundusflow.datasets.suggestions import SettingRequiredError, format_setting
from fundusflow.datasets.tree import get_stem
from fundusflow.datasets.value_map import rename_header, select_value_map
from fundusflow.datasets.words import find_eye, is_blank, parse_eye, split_words
from fundusflow.tables.sheets import Line, Row, Sheet, match_headers
from fundusflow.tables.values import normalise_name, normalise_value

USUAL_HEADERS = {
    "image": "(image|img|file|imagefile|photo|photograph|picture)(id|name|path)?|idcode|path",
    "grade": "(dr|retinopathy|icdr)?(grade|level|stage|severity)|diagnosis|label|class|dr|icdr",
    # `Case`, `Pat` and `PT` alone are also row counters and findings, so their values must decide.
    "patient": (
        "patient|subject|participant|person|mrn|pid|(hospital|medicalrecord|nhs)(id|no|number)"
        "|(patient|subject|participant|person|pat|pt)(u?id|no|nr|num|number|code|ref|key|name)"
    ),
    "eye": "eye|side|eyeside|laterality",
    "split": "split|set|subset|partition",
}
HEADER_FIX = (
    "Name the headers under `columns`, as in `columns: {image: File, grade: DR level}`. If the"
    " table has no header, set `header: false` and give column numbers."
)
ONE_HOT_HEADER = "one-hot grade"

_ROLES_OF_PAIRS = {"fundus": "image", "retinopathy": "grade"}
"""Headers that are usual only in a column for each eye."""
_NEVER = "(?!)"
_ROW_ID = "id|case(id|no|nr|number)?|pat|pt"
_TRUE_VALUES = ("1.0", "true", "yes", "x")
_FALSE_VALUES = ("0.0", "false", "no")


class TableLayout:
    """The header patterns that follow from a dataset's settings and its studies' targets."""

    def __init__(self, dataset: Dataset, required: RequiredLabels) -> None:
        """A column that is declared, or that a study learns, is not also given another role."""
        self._dataset = dataset
        self.name_pattern = NamePattern(dataset.name_pattern) if dataset.name_pattern else None
        declared = dataset.columns.model_dump(exclude_none=True)
        self._one_hot_headers: tuple[str, ...] = ()
        if isinstance(dataset.columns.grade, tuple):
            self._one_hot_headers = dataset.columns.grade
            declared["grade"] = ONE_HOT_HEADER
        self._declared_roles = set(declared)
        declared_patterns = {role: _build_pattern(header) for role, header in declared.items()}
        label_patterns = [_build_pattern(header) for header in required.columns]

        self._role_patterns: dict[str, str] = {}
        for role, usual_pattern in USUAL_HEADERS.items():
            may_be_label = role in ("eye", "split") or (role == "grade" and required.grades)
            taken = [*declared_patterns.values(), *([] if may_be_label else label_patterns)]
            pattern = declared_patterns.get(role, f"(?!(?:{'|'.join(taken)})$)(?:{usual_pattern})")
            is_only_label = role == "grade" and not required.grades and pattern in label_patterns
            is_unused = pattern == NO_COLUMN or (role == "patient" and dataset.no_patients)
            if not (is_only_label or is_unused):
                self._role_patterns[role] = pattern

        # Each required column is keyed by its name in a message.
        self._required_patterns: dict[str, str] = {}
        for role, pattern in self._role_patterns.items():
            if role in declared:
                self._required_patterns[f"'{declared[role]}'"] = pattern
            elif role == "image" or (role == "grade" and required.grades):
                self._required_patterns[role] = pattern
        name_fields = self.name_pattern.fields if self.name_pattern else []
        for header in required.columns:
            if normalise_name(header) not in map(normalise_name, name_fields):
                self._required_patterns[f"'{header}'"] = _build_pattern(header)

    def rename_headers(self, header: list[str]) -> list[str]:
        """Apply `rename_columns` to a header row."""
        return [rename_header(cell, self._dataset.rename_columns) for cell in header]

    def list_missing_columns(self, header: list[str]) -> list[str]:
        """Return the names of the required columns that `header`, once renamed, lacks."""
        missing = [
            f"'{name}'"
            for name in self._one_hot_headers
            if not match_headers(header, _build_pattern(name))
        ]
        pairs = self._select_pairs(header)
        available = [*header, *pairs, ONE_HOT_HEADER]
        for name, pattern in self._required_patterns.items():
            if not match_headers(available, pattern):
                missing.append(name)
        # A table with a row per patient need not name the images.
        if pairs or (self.name_pattern and "patient" in self.name_pattern.fields):
            patient_pattern = self._role_patterns.get("patient", _NEVER)
            if match_headers(header, f"{patient_pattern}|{_ROW_ID}" if pairs else patient_pattern):
                return [name for name in missing if name != "image"]
        return missing

    def iterate_rows(self, sheet: Sheet) -> Iterator[Row]:
        """Yield one row for each image, or for each eye if the table names no images."""
        if self._one_hot_headers:
            sheet = self._collapse_one_hot_columns(sheet)
        role_patterns = dict(self._role_patterns)
        grade_pattern = role_patterns.get("grade", _NEVER)
        if grade_pattern in self._required_patterns.values():
            self._check_overall_grade(sheet, grade_pattern)
        elif len(match_headers(sheet.header, grade_pattern)) > 1:
            del role_patterns["grade"]  # No study needs it, so the user is not asked.
        for role in self._role_patterns.keys() & role_patterns.keys() - self._declared_roles:
            self._check_single_column(sheet, role, role_patterns[role])
        pairs = self._select_pairs(sheet.header)
        if pairs:
            yield from self._iterate_rows_by_eye(sheet, pairs, role_patterns)
        else:
            yield from sheet.iterate_rows(role_patterns, HEADER_FIX)

    def _check_single_column(self, sheet: Sheet, role: str, pattern: str) -> None:
        try:
            sheet.find_column(role, pattern, HEADER_FIX)
        except UserError as error:
            first_header = sheet.header[match_headers(sheet.header, pattern)[0]]
            if sheet.header.count(first_header) > 1:
                raise
            raise SettingRequiredError(str(error), {"columns": {role: first_header}}) from None

    def _check_overall_grade(self, sheet: Sheet, grade_pattern: str) -> None:
        """An overall grade is usually the worse eye's, and would mislabel the better eye."""
        overall_indices = match_headers(sheet.header, grade_pattern)
        if "grade" in self._declared_roles or not overall_indices:
            return
        for name, indices in find_column_pairs(sheet.header).items():
            cells = {line.cells[index] for line in sheet.lines for index in indices.values()}
            has_grade_header = match_headers([_ROLES_OF_PAIRS.get(name, name)], grade_pattern)
            has_grades = any(parse_grade(cell) is not None for cell in cells)
            if has_grade_header or (has_grades and not name):
                overall = sheet.header[overall_indices[0]]
                per_eye = {"grade": format_pair_name(name)}
                raise SettingRequiredError(
                    f"{sheet.location}: the grade could be '{overall}', or"
                    f" '{sheet.header[indices['left']]}' and '{sheet.header[indices['right']]}'."
                    f" Set {format_setting('columns', per_eye)} to give each image its own eye's"
                    f" grade, or {format_setting('columns', {'grade': overall})}.",
                    {"columns": per_eye},
                )

    def _select_pairs(self, header: list[str]) -> ColumnPairs:
        """Return the columns for each eye, if a required column comes in no other form."""
        patterns = self._required_patterns.values()
        pairs = {}
        for name, indices in find_column_pairs(header).items():
            if any(match_headers([format_pair_name(name)], pattern) for pattern in patterns):
                name = format_pair_name(name)
            elif not any(match_headers([name], pattern) for pattern in patterns):
                name = _ROLES_OF_PAIRS.get(name, name)
            pairs[name] = indices
        if "" in pairs:  # Bare `left` and `right` hold whichever is missing.
            grade_pattern = self._required_patterns.get("grade")
            lacks_grade = grade_pattern and not match_headers([*header, *pairs], grade_pattern)
            pairs.setdefault("grade" if lacks_grade else "image", pairs.pop(""))
        missing = [pattern for pattern in patterns if not match_headers(header, pattern)]
        return pairs if any(match_headers(list(pairs), pattern) for pattern in missing) else {}

    def _iterate_rows_by_eye(
        self, sheet: Sheet, pairs: ColumnPairs, role_patterns: dict[str, str]
    ) -> Iterator[Row]:
        image_pattern = role_patterns.get("image", _NEVER)
        image_index = sheet.find_column("image", image_pattern, HEADER_FIX)
        eye_index = sheet.find_column("eye", role_patterns.get("eye", _NEVER), HEADER_FIX)
        has_images = image_index is not None or match_headers(list(pairs), image_pattern)
        if not (has_images or match_headers(sheet.header, role_patterns.get("patient", _NEVER))):
            role_patterns["patient"] = _ROW_ID
        eye_header = "eye" if eye_index is None else sheet.header[eye_index]
        eye_map = select_value_map(self._dataset.value_map, "eye", eye_header)

        def get_eye(cells: list[str]) -> str:
            if eye_index is not None:
                return parse_eye(eye_map.apply(cells[eye_index]) or "") or ""
            image_name = cells[image_index or 0]
            if self.name_pattern and "eye" in self.name_pattern.fields:
                return self.name_pattern.parse(image_name)["eye"]
            return find_eye(split_words(get_stem(image_name)))

        patterns = self._required_patterns.values()
        label_pairs = [n for n in pairs if any(match_headers([n], pattern) for pattern in patterns)]
        sheet = split_lines_by_eye(
            sheet, pairs, label_pairs, get_eye=None if image_index is None else get_eye
        )
        rows = sheet.iterate_rows(role_patterns, HEADER_FIX)
        for row, line in zip(rows, sheet.lines, strict=True):
            has_no_image = image_index is None and has_images and is_blank(row.cells["image"])
            if has_no_image and is_ungradable(row.cells.get("grade", "")):
                continue  # This eye was not photographed.
            if not (image_index is not None and row.cells.get("eye")):
                row.cells["eye"] = line.cells[-1]
            yield row

    def _collapse_one_hot_columns(self, sheet: Sheet) -> Sheet:
        """Add a column with the position of each row's marked column."""
        indices = []
        for header in self._one_hot_headers:
            indices.append(sheet.find_column("grade", _build_pattern(header), HEADER_FIX) or 0)
        lines = []
        for location, cells in sheet.lines:
            marked = []
            for position, index in enumerate(indices):
                value = normalise_value(cells[index])
                if value in _TRUE_VALUES:
                    marked.append(position)
                elif not (value in _FALSE_VALUES or is_blank(value)):
                    raise UserError(
                        f"{location}: expected 0 or 1 in the one-hot column"
                        f" '{sheet.header[index]}', got '{cells[index]}'."
                    )
            if len(marked) > 1:
                headers = format_first_items(
                    [self._one_hot_headers[position] for position in marked]
                )
                raise UserError(f"{location}: more than one grade is marked ({headers}). Keep one.")
            lines.append(Line(location, [*cells, str(marked[0]) if marked else ""]))
        # The one-hot columns lose their headers, so that they do not become subgroups.
        header_row = ["" if index in indices else cell for index, cell in enumerate(sheet.header)]
        return Sheet(sheet.location, [*header_row, ONE_HOT_HEADER], lines)


def _build_pattern(header: str) -> str:
    return re.escape(normalise_name(header))
