"""A directory per grade, named 0 to 4 or in words, perhaps inside `train` and `test`."""

from collections import defaultdict
from collections.abc import Iterator
from difflib import get_close_matches

from fundusflow.common.errors import UserError
from fundusflow.datasets.entries import DIRECTORY_NAMES, NOT_AN_IMAGE, Entry, RequiredLabels
from fundusflow.datasets.finder import count_shared_directories
from fundusflow.datasets.grades import GRADE_WORDS, guess_grade, is_ungradable, parse_grade
from fundusflow.datasets.settings import Dataset
from fundusflow.datasets.tree import Tree, may_be_image
from fundusflow.datasets.value_map import ValueMap, select_value_map
from fundusflow.datasets.words import parse_split, split_words
from fundusflow.images.locations import normalise_location
from fundusflow.tables.values import normalise_name

CREDIT = None
CLASS_COLUMN = "folder"

Directories = tuple[str, ...]

_MAX_NUMBERED_GRADES = 7
"""More numbered directories side by side are patients."""
_GRADE_NAMES = [name for names in GRADE_WORDS for name in names.split("|") if len(name) > 3]
_GRADE_HEADERS = {"grade": CLASS_COLUMN}
_ORIGINS = {"split": DIRECTORY_NAMES}


def read_entries(tree: Tree, dataset: Dataset, required: RequiredLabels) -> Iterator[Entry]:
    """Yield an entry for each file in a class's directory."""
    value_map = select_value_map(dataset.value_map, "grade", CLASS_COLUMN)
    paths = {file: tuple(normalise_location(file).split("/")[:-1]) for file in tree.names}
    image_paths = {paths[file] for file in tree.images}
    classes = _find_grade_directories(tree, sorted(set(paths.values())), value_map)
    classes = classes or _find_class_directories(image_paths)
    class_names = {name for path, name in classes.items() if path in image_paths}
    grade_names = _select_grade_names(class_names, value_map)
    if not required.grades and CLASS_COLUMN in map(normalise_name, required.columns):
        grade_names = set()
    is_labelled_by_name = bool(required.columns and dataset.name_pattern)

    for file, path in paths.items():
        class_name = classes.get(path)
        if class_name is None and not (is_labelled_by_name and may_be_image(file)):
            continue
        entry = Entry(tree.get_location(file), file, {"image": file}, origins=_ORIGINS)
        splits = set(map(parse_split, path))
        if splits != {None} and path:
            entry.cells["split"] = "test" if "test" in splits else "train"
        if not may_be_image(file):
            entry.unlabelled_reason = NOT_AN_IMAGE
        elif class_name in grade_names:
            entry.cells["grade"] = class_name or ""
            entry.headers = _GRADE_HEADERS
        else:
            entry.optional_columns[CLASS_COLUMN] = class_name or ""
            entry.unlabelled_reason = f"no label: the folder '{class_name or '.'}' names no grade"
        yield entry


def _find_grade_directories(
    tree: Tree, paths: list[Directories], value_map: ValueMap
) -> dict[Directories, str]:
    """For each path, return the component that names a grade, or is a sibling of one that does."""
    numbers_by_level = defaultdict(set)
    for path in paths:
        for level, name in enumerate(path):
            if name.isdigit():
                numbers_by_level[level].add(name)

    def is_grade(name: str, level: int) -> bool:
        is_patient = name.isdigit() and len(numbers_by_level[level]) > _MAX_NUMBERED_GRADES
        return not is_patient and any(parse_grade(name, s) is not None for s in ("0-4", "1-5"))

    def is_mapped(name: str) -> bool:
        return value_map.has_match(name) and value_map.apply(name) is not None

    classes = {}
    parents = set()
    for path in paths:
        levels = [
            level for level, name in enumerate(path) if is_mapped(name) and not parse_split(name)
        ]
        levels = levels or [level for level, name in enumerate(path) if is_grade(name, level)]
        if len(levels) > 1:
            raise UserError(
                f"{tree.get_location('/'.join(path))}: both '{path[levels[0]]}' and"
                f" '{path[levels[1]]}' could be the grade. Rename one, or write a `value_map` for"
                " `grade` that matches only one."
            )
        if levels:
            classes[path] = path[levels[0]]
            parents.add(path[: levels[0]])
    for path in paths:
        siblings = [
            name
            for level, name in enumerate(path)
            if path[:level] in parents and not parse_split(name)
        ]
        if siblings and path not in classes:
            classes[path] = siblings[-1]
    return classes


def _find_class_directories(paths: set[Directories]) -> dict[Directories, str]:
    """Of the outer and the inner directories, the fewer are the classes, and the rest patients."""
    components = {path: [name for name in path if not parse_split(name)] for path in sorted(paths)}
    shared_depth = count_shared_directories(
        "/".join(names) for names in components.values() if names
    )
    distinctive = {path: names[shared_depth:] for path, names in components.items()}
    outer = {path: names[0] for path, names in distinctive.items() if names}
    inner = {path: names[-1] for path, names in distinctive.items() if names}
    outer_count, inner_count = len(set(outer.values())), len(set(inner.values()))
    return inner if inner_count >= 2 and (outer_count < 2 or inner_count < outer_count) else outer


def _select_grade_names(class_names: set[str], value_map: ValueMap) -> set[str]:
    """Return the names to parse as grades. Directories with other names are excluded."""
    readable = {n for n in class_names if value_map.has_match(n) or parse_grade(n) is not None}
    if len(readable) < min(2, len(class_names)):
        return class_names  # These are other classes, and the error will list them all.
    return readable | set(filter(_resembles_grade, class_names))


def _resembles_grade(name: str) -> bool:
    """A misspelt grade must be refused, since excluding it would lose a class."""
    words = split_words(name)
    return (
        is_ungradable(name)
        or guess_grade(name) is not None
        or (name.isdigit() and len(name) == 1)
        or bool({"dr", "npdr", "referable", "abnormal"} & set(words))
        or any(get_close_matches(word, _GRADE_NAMES, cutoff=0.8) for word in words)
    )
