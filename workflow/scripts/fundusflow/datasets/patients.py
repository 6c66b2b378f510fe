"""Give each image its patient: the union of all the evidence, checked against itself.

No source of evidence can split what another joins. Whatever could be the patient, but is not
certain, stops the run with the setting that settles it.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from statistics import median

from fundusflow.common.errors import format_first_items
from fundusflow.datasets.columns import DECLARED, INFERRED, RECOGNISED_HEADER
from fundusflow.datasets.entries import FILE_NAMES, Entry
from fundusflow.datasets.groups import merge_groups
from fundusflow.datasets.label_files import LABEL_FILE_COLUMN
from fundusflow.datasets.name_evidence import (
    Evidence,
    find_ids_beside_eye,
    find_prefixed_ids,
    have_same_partition,
    list_candidates,
    remove_eye_and_visit,
    suggest_pattern,
)
from fundusflow.datasets.name_fields import ParsedPath, parse_paths
from fundusflow.datasets.name_pattern import NamePattern
from fundusflow.datasets.patient_ids import (
    NO_PATIENTS_HINT,
    are_mostly_rounded,
    check_patient_id,
    is_majority,
    is_patient_column,
    is_row_counter,
    may_be_patient_column,
    normalise_patient_id,
)
from fundusflow.datasets.settings import NO_COLUMN, Dataset
from fundusflow.datasets.suggestions import SettingRequiredError, format_setting
from fundusflow.datasets.tree import Tree
from fundusflow.datasets.words import parse_eye
from fundusflow.images.dicom import read_patient_and_eye
from fundusflow.images.locations import LocationReader, is_image

_MIN_IMAGES_FOR_SIZE_CHECK = 20
_MAX_JOINED_IDS = 4
"""One name's stem may join this many declared ids, such as a patient's visits."""
_QUESTION_END = (
    "One person's images must stay in one fold. If these are not patients, and none are known, set"
    " `no_patients: true`."
)


def assign_patients(
    entries: list[Entry], dataset: Dataset, tree: Tree, label_columns: Sequence[str]
) -> None:
    """Set `patient`, `patient_source` and `linked_patient` for labelled entries that have files."""
    if not dataset.is_user_defined:
        for entry in entries:
            entry.patient_source = DECLARED if entry.patient else ""
        return
    paths = parse_paths([_remove_class_directory(entry) for entry in entries])
    _read_eyes_from_names(entries, paths)
    if any(entry.patient for entry in entries):
        _extend_declared_patients(entries, paths, dataset)
    else:
        _infer_patients(entries, paths, dataset, tree, label_columns)


def _remove_class_directory(entry: Entry) -> str:
    class_name = entry.cells.get("grade") if entry.headers.get("grade") == "folder" else None
    class_name = class_name or entry.optional_columns.get("folder")
    # `train` is set aside like a class, and keeps the level of the directories above it.
    *directories, name = (entry.file or entry.name).split("/")
    if class_name in directories:
        directories[directories.index(class_name)] = "train"
    return "/".join([*directories, name])


def _read_eyes_from_names(entries: list[Entry], paths: list[ParsedPath]) -> None:
    is_usual = is_majority(path.eye_token for path in paths)
    for entry, path in zip(entries, paths, strict=True):
        token = path.eye_token
        if token and not entry.eye and (is_usual or token.text.lower() in ("left", "right")):
            entry.eye = parse_eye(token.text) or ""
            entry.origins = {"eye": FILE_NAMES, **entry.origins}


def _extend_declared_patients(
    entries: list[Entry], paths: list[ParsedPath], dataset: Dataset
) -> None:
    """Join declared patients that other evidence shows to be one person."""
    _check_ids(entries)
    has_pattern = dataset.name_pattern and "patient" in NamePattern(dataset.name_pattern).fields
    is_confirmed = has_pattern or dataset.columns.patient not in (None, NO_COLUMN)
    source = DECLARED if is_confirmed else RECOGNISED_HEADER
    if shortened := remove_eye_and_visit([entry.patient for entry in entries]):
        source = f"{INFERRED} {shortened.rule}"
        _read_eyes_from_names(entries, parse_paths([entry.patient for entry in entries]))
        for entry, patient in zip(entries, shortened.ids, strict=True):
            entry.patient = patient
    declared_ids = [entry.patient for entry in entries]

    links = [[entry.linked_patient for entry in entries]]
    if not has_pattern:
        for evidence in _collect_name_evidence(paths):
            if evidence.is_strong and _joins_few_patients(evidence.ids, declared_ids):
                links.append(evidence.ids)
    groups = _merge_ids([declared_ids, *links])
    has_links = len(set(groups)) < len(set(map(normalise_patient_id, declared_ids)))
    for entry, group in zip(entries, groups, strict=True):
        entry.patient_source = source
        entry.linked_patient = entries[group].patient if has_links else ""

    if not is_confirmed:
        header = entries[0].headers.get("patient", "patient")
        fix = f"If '{header}' is the patient, set {format_setting('columns', {'patient': header})}."
        _check_largest_group(entries, groups, fix)
        if is_row_counter(declared_ids) and not has_links:
            _ask_about_names(entries, paths, tree=None, last_sentence=fix)


def _infer_patients(
    entries: list[Entry],
    paths: list[ParsedPath],
    dataset: Dataset,
    tree: Tree,
    label_columns: Sequence[str],
) -> None:
    columns = {}
    if dataset.columns.patient != NO_COLUMN:
        for header in dict.fromkeys(header for entry in entries for header in entry.columns):
            if header not in (*label_columns, LABEL_FILE_COLUMN):
                columns[header] = [entry.columns.get(header, "") for entry in entries]
    patient_headers = [name for name, values in columns.items() if is_patient_column(name, values)]
    evidence = [Evidence(f"the column '{name}'", columns.pop(name)) for name in patient_headers]
    name_evidence = _collect_name_evidence(paths)
    evidence += name_evidence
    locations = [entry.location for entry in entries]
    if len(set(locations)) < len(locations):
        first_names: dict[str, str] = {}
        row_ids = [first_names.setdefault(entry.location, entry.name) for entry in entries]
        evidence.append(Evidence("the two eyes in one row of the table", row_ids))

    groups = _merge_ids([source.ids for source in evidence] or [[""] * len(entries)])
    _name_groups(entries, groups, evidence)
    for entry in entries:
        for header in patient_headers:
            entry.columns.pop(header, None)
    if patient_headers:
        _check_ids(entries)
    if evidence:
        rules = " and ".join(source.rule for source in evidence)
        fix = f"It was {INFERRED} {rules}. Declare it with `columns` or `name_pattern`."
        _check_largest_group(entries, groups, fix)

    # Only what repeats between the groups is a question, so each group counts once.
    representatives = sorted(set(groups))
    for header, values in columns.items():
        _ask_about_column(header, values, entries, representatives, tree)
    rows = [row for row in range(len(entries)) if not any(e.ids[row] for e in name_evidence)]
    _ask_about_names([entries[row] for row in rows], [paths[row] for row in rows], tree)


def _collect_name_evidence(paths: list[ParsedPath]) -> list[Evidence]:
    prefixed, beside_eye = find_prefixed_ids(paths), find_ids_beside_eye(paths)
    if prefixed and beside_eye:
        ids = zip(prefixed.ids, paths, strict=True)
        if all(path.components[0].startswith(patient_id) for patient_id, path in ids):
            return [beside_eye]  # Both read the file name, and this one has examined all of it.
        if not (beside_eye.is_strong and _joins_few_patients(beside_eye.ids, prefixed.ids)):
            return [prefixed] if all(prefixed.ids) else [prefixed, beside_eye]
    return [evidence for evidence in (prefixed, beside_eye) if evidence]


def _merge_ids(id_columns: list[list[str]]) -> list[int]:
    """Return, for each row, the first row of its group."""
    rows = map(str, range(len(id_columns[0])))
    keys = [list(map(normalise_patient_id, column)) for column in id_columns]
    return list(map(int, merge_groups(rows, *keys)))


def _joins_few_patients(stems: list[str], patients: list[str]) -> bool:
    """A number that restarts for each patient or day would join very many."""
    patients_by_group = defaultdict(set)
    for group, patient in zip(_merge_ids([patients, stems]), patients, strict=True):
        patients_by_group[group].add(patient)
    sizes = [len(group_patients) for group_patients in patients_by_group.values()]
    return median(sizes) <= _MAX_JOINED_IDS and max(sizes) <= 4 * _MAX_JOINED_IDS


def _name_groups(entries: list[Entry], groups: list[int], evidence: list[Evidence]) -> None:
    """Name each group by the source of evidence that has the fewest different ids."""
    names: dict[int, str] = {}
    sources: dict[int, str] = {}
    for source in sorted(evidence, key=lambda source: (not all(source.ids), len(set(source.ids)))):
        for group, patient_id in zip(groups, source.ids, strict=True):
            if patient_id and group not in names:
                names[group] = patient_id
                sources[group] = f"{INFERRED} {source.rule}"
    # Two sources may use one id for different people.
    uses = Counter(map(normalise_patient_id, names.values()))
    for entry, group in zip(entries, groups, strict=True):
        entry.patient = names.get(group, "")
        entry.patient_source = sources.get(group, "")
        if uses[normalise_patient_id(entry.patient)] > 1:
            entry.patient += f" ({entries[group].name})"


def _check_ids(entries: list[Entry]) -> None:
    are_rounded = are_mostly_rounded(entry.patient for entry in entries)
    for entry in entries:
        check_patient_id(entry.patient, entry.location, entry.name, are_rounded)


def _check_largest_group(entries: list[Entry], groups: list[int], fix: str) -> None:
    [(group, size)] = Counter(groups).most_common(1)
    if len(entries) >= _MIN_IMAGES_FOR_SIZE_CHECK and size >= len(entries) / 2:
        raise SettingRequiredError(
            f"the patient '{entries[group].patient}' has {size:,} of the {len(entries):,} images,"
            f" which is too many for one person. {fix} {NO_PATIENTS_HINT}",
            {"no_patients": True},
        )


def _ask_about_column(
    header: str, values: list[str], entries: list[Entry], rows: list[int], tree: Tree
) -> None:
    values = [values[row] for row in rows]
    if may_be_patient_column(header, values) and not _are_dicom_tags_consistent(
        tree, [entries[row] for row in rows], values
    ):
        setting = {"patient": header}
        raise SettingRequiredError(
            f"the column '{header}' ({_format_examples(values)}) looks like patients. If so, set"
            f" {format_setting('columns', setting)}. {_QUESTION_END}",
            {"columns": setting},
        )


def _ask_about_names(
    entries: list[Entry],
    paths: list[ParsedPath],
    tree: Tree | None,
    last_sentence: str = _QUESTION_END,
) -> None:
    contexts = [
        _get_numbering_context(entry, path) for entry, path in zip(entries, paths, strict=True)
    ]
    candidates = list_candidates(paths, contexts)
    groups = [entry.patient or entry.location for entry in entries]
    if any(have_same_partition(c.values, groups) and not c.may_be_date for c in candidates):
        return  # The names confirm the patients.
    candidates = [candidate for candidate in candidates if _spans_groups(candidate.values, groups)]
    if not candidates or (tree and _are_dicom_tags_consistent(tree, entries, candidates[0].values)):
        return
    candidate = candidates[0]
    pattern = suggest_pattern(paths, candidate)
    [(value, _)] = Counter(filter(None, candidate.values)).most_common(1)
    pairs = zip(entries, candidate.values, strict=True)
    files = [entry.file for entry, entry_value in pairs if entry_value == value]
    raise SettingRequiredError(
        f"parts of the {'directory' if candidate.keys[0].level else 'file'} names look like"
        f" patients: '{value}' is in {format_first_items(files, 3)}. If that part is the patient,"
        " set"
        f' `name_pattern: "{pattern}"`, or else put {{patient}} in its right position.'
        f" {last_sentence}",
        {"name_pattern": pattern},
    )


def _spans_groups(values: list[str], groups: list[str]) -> bool:
    """Return whether any one value occurs in two groups."""
    pairs = {(value, group) for value, group in zip(values, groups, strict=True) if value}
    return len(pairs) > len({value for value, _ in pairs})


def _get_numbering_context(entry: Entry, path: ParsedPath) -> tuple[str, ...]:
    """Return the class, split and table that the path names. File numbers may restart in each."""
    directories = (entry.file or "").split("/")[:-1]
    class_names = (entry.cells.get("grade", ""), entry.optional_columns.get("folder", ""))
    return (
        entry.columns.get(LABEL_FILE_COLUMN, ""),
        *(name for name in class_names if name in directories),
        *(token.text for tokens in path.tokens for token in tokens if token.kind == "label"),
    )


def _are_dicom_tags_consistent(tree: Tree, entries: list[Entry], values: list[str]) -> bool:
    """The manifest takes patients from DICOM files, so a few are opened before asking."""
    files_by_value = defaultdict(list)
    for entry, value in zip(entries, values, strict=True):
        files_by_value[value].append(entry.file or "")
    pairs = [files[:2] for value, files in files_by_value.items() if value and len(files) > 1][:2]
    id_sets = [{_read_dicom_patient(tree, file) for file in pair} for pair in pairs]
    return all(len(ids) == 1 for ids in id_sets) and len(set().union(*id_sets) - {""}) == 2


def _read_dicom_patient(tree: Tree, file: str) -> str:
    with suppress(OSError):
        if file.lower().endswith((".dcm", ".dicom", ".dic")) or not is_image(file):
            patient, _ = read_patient_and_eye(LocationReader().read(tree.get_location(file)))
            return patient
    return ""


def _format_examples(values: list[str]) -> str:
    return format_first_items(list(filter(None, dict.fromkeys(values))), 3)
