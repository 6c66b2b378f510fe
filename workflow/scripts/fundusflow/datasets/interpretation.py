"""Parse the text of entries into grades, eyes and splits, in the same way for every format."""

from collections.abc import Callable

from fundusflow.common.errors import UserError, format_first_items
from fundusflow.datasets.columns import escape_header, find_column
from fundusflow.datasets.entries import NOT_AN_IMAGE, ROLES, Entry, RequiredLabels
from fundusflow.datasets.grades import parse_grade_column
from fundusflow.datasets.name_pattern import NamePattern
from fundusflow.datasets.settings import NO_COLUMN, Dataset
from fundusflow.datasets.suggestions import SettingRequiredError, format_setting
from fundusflow.datasets.value_map import ValueMap, rename_header, select_value_map
from fundusflow.datasets.words import is_blank, parse_eye, parse_split, split_words
from fundusflow.tables.sheets import suggest_header
from fundusflow.tables.values import normalise_name

EXCLUDED_BY_VALUE_MAP = "value_map"

_MAX_LISTED_VALUES = 30


def interpret_entries(
    entries: list[Entry], dataset: Dataset, required: RequiredLabels
) -> list[str]:
    """Fill in each entry's parsed fields, and return the headers of the columns to learn."""
    if dataset.name_pattern:
        _read_name_fields(entries, NamePattern(dataset.name_pattern))
    if dataset.rename_columns and dataset.format != "table":  # `table` has renamed its header.
        _rename_columns(entries, dataset.rename_columns)
    headers = _collect_role_headers(entries)
    _check_value_map_keys(entries, dataset, headers)
    value_maps = {
        role: select_value_map(dataset.value_map, role, headers.get(role, role)) for role in ROLES
    }
    _apply_value_maps(entries, dataset, value_maps)
    included = [entry for entry in entries if not entry.exclusion_reason]
    _parse_grades(included, dataset, required, value_maps["grade"], headers.get("grade", "grade"))
    _parse_choices(included, "eye", parse_eye, ("left", "right"), value_maps["eye"])
    _parse_choices(included, "split", parse_split, ("train", "test"), value_maps["split"])
    for entry in entries:
        entry.patient = value_maps["patient"].apply(entry.cells.get("patient", "")) or ""
    return _select_label_columns(entries, required.columns, value_maps)


def _read_name_fields(entries: list[Entry], pattern: NamePattern) -> None:
    """A table's cell has priority over a field of the name."""
    origins = dict.fromkeys(pattern.fields, f"`name_pattern` ({pattern.pattern})")
    for entry in entries:
        if entry.file and entry.is_image_file:
            fields = pattern.parse(entry.file)
            entry.origins = origins
            entry.linked_patient = fields.get("patient", "")
            if parse_split(fields.get("split", "")):
                entry.cells["split"] = entry.cells.get("split") or fields["split"]
            for role in ("patient", "eye"):
                if role in fields:
                    name_value = fields.pop(role)
                    entry.cells[role] = entry.cells.get(role) or name_value
            for name, value in fields.items():
                entry.columns.setdefault(name, value)


def _rename_columns(entries: list[Entry], new_names: dict[str, str]) -> None:
    known = list(dict.fromkeys(header for entry in entries for header in _list_headers(entry)))
    for old_name in new_names:
        if normalise_name(old_name) not in map(normalise_name, known):
            raise UserError(
                f"rename_columns: there is no column '{old_name}'."
                f"{suggest_header(old_name, known)} The columns are:"
                f" {format_first_items(known, 25)}."
            )
    renamed = {header: rename_header(header, new_names) for header in known}
    for entry in entries:
        entry.headers = {role: renamed[header] for role, header in entry.headers.items()}
        entry.columns = {renamed[header]: cell for header, cell in entry.columns.items()}
        entry.optional_columns = {
            renamed[header]: cell for header, cell in entry.optional_columns.items()
        }


def _list_headers(entry: Entry) -> list[str]:
    return [*entry.columns, *entry.optional_columns, *entry.headers.values()]


def _collect_role_headers(entries: list[Entry]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for entry in reversed(entries):
        headers.update(entry.headers)
    return headers


def _check_value_map_keys(entries: list[Entry], dataset: Dataset, headers: dict[str, str]) -> None:
    if not dataset.value_map:
        return
    names = [name for entry in entries for name in (*entry.cells, *_list_headers(entry))]
    known = list(dict.fromkeys([*headers.values(), *names]))
    for key in dataset.value_map:
        if normalise_name(key) not in map(normalise_name, known):
            raise UserError(
                f"value_map: there is no column '{key}'.{suggest_header(key, known)} The columns"
                f" are: {format_first_items(known, 25)}."
            )


def _apply_value_maps(entries: list[Entry], dataset: Dataset, by_role: dict[str, ValueMap]) -> None:
    """Replace the cells of further columns, and exclude the entries with a value mapped to null."""
    if not dataset.value_map:
        return
    by_header: dict[str, ValueMap] = {}
    for entry in entries:
        if entry.unlabelled_reason == NOT_AN_IMAGE:
            continue
        for role, cell in entry.cells.items():
            if role in by_role and by_role[role].apply(cell) is None:
                _exclude_entry(entry, entry.headers.get(role, role), cell)
        for columns in (entry.columns, entry.optional_columns):
            for header, cell in columns.items():
                if header not in by_header:
                    # `grade` means the role, even if another column has that header.
                    is_role = normalise_name(header) in entry.cells
                    value_maps = {} if is_role else dataset.value_map
                    by_header[header] = select_value_map(value_maps, header)
                replacement = by_header[header].apply(cell)
                if replacement is None:
                    _exclude_entry(entry, header, cell)
                columns[header] = replacement or ""


def _exclude_entry(entry: Entry, header: str, cell: str) -> None:
    reason = f"{EXCLUDED_BY_VALUE_MAP}: {header} is '{cell}'"
    entry.exclusion_reason = entry.exclusion_reason or reason


def _parse_grades(
    entries: list[Entry],
    dataset: Dataset,
    required: RequiredLabels,
    value_map: ValueMap,
    header: str,
) -> None:
    for entry in entries:
        if "grade" not in entry.cells and entry.unlabelled_reason == "ungradable":
            entry.unlabelled_reason = "unlabelled"
    # One public dataset has tables on two scales.
    for scale in dict.fromkeys(entry.scale for entry in entries):
        graded = [entry for entry in entries if entry.scale == scale and "grade" in entry.cells]
        locations: dict[str, str] = {}
        for entry in graded:
            locations.setdefault(entry.cells["grade"], entry.location)
        try:
            grades = parse_grade_column(
                locations, header, scale or dataset.scale, value_map, required.top_grade
            )
        except UserError:
            if required.grades:
                raise
            for entry in graded:  # No study needs DR grades, so this is a column like any other.
                cell = entry.cells.pop("grade")
                entry.columns[header] = value_map.apply(cell) or ""
                entry.headers = {key: name for key, name in entry.headers.items() if key != "grade"}
                entry.unlabelled_reason = "unlabelled"
        else:
            for entry in graded:
                entry.grade = grades[entry.cells["grade"]]


def _parse_choices(
    entries: list[Entry],
    role: str,
    parse: Callable[[str], str | None],
    choices: tuple[str, str],
    value_map: ValueMap,
) -> None:
    """Parse the eye or the split of each entry."""
    unknown_locations: dict[str, str] = {}
    for entry in entries:
        cell = entry.cells.get(role, "")
        text = value_map.apply(cell) or ""
        choice = parse(text)
        if choice is None and not is_blank(text):
            unknown_locations.setdefault(cell, entry.location)
        setattr(entry, role, choice or "")
    if not unknown_locations:
        return
    values = sorted({entry.cells.get(role, "") for entry in entries} - {""})
    guesses = {}
    for value in sorted(unknown_locations)[:_MAX_LISTED_VALUES]:
        mentioned = {parse(word) for word in split_words(value) if len(word) > 1} - {None}
        guesses[value] = mentioned.pop() if len(mentioned) == 1 else None
    template = {value: guess or " or ".join(choices) for value, guess in guesses.items()}
    value, location = next(iter(unknown_locations.items()))
    is_guessed = all(guesses.values())
    raise SettingRequiredError(
        f"{location}: '{value}' should be {' or '.join(choices)}. The values are"
        f" {format_first_items(values, _MAX_LISTED_VALUES)}. Give the dataset this line, with one"
        " meaning for each value:"
        f" {format_setting('value_map', {role: template | value_map.rules})}. If the column is not"
        f" the {role}, set `columns: {{{role}: none}}`.",
        {"value_map": {role: guesses}} if is_guessed else {"columns": {role: NO_COLUMN}},
    )


def _select_label_columns(
    entries: list[Entry], requested: tuple[str, ...], value_maps: dict[str, ValueMap]
) -> list[str]:
    """Give every entry a cell in each column that a study learns, and return their headers."""
    if not requested:
        return []
    headers = {escape_header(name): name for entry in entries for name in _list_headers(entry)}
    label_columns = [headers[find_column(name, headers)] for name in requested]
    for entry in entries:
        cells = {}
        for role, header in entry.headers.items():
            if role in value_maps:
                cells[header] = value_maps[role].apply(entry.cells.get(role, "")) or ""
        cells |= entry.optional_columns | entry.columns
        for header in label_columns:
            cell = cells.get(header, "")
            entry.columns[header] = "" if is_blank(cell) else cell
    return label_columns
