"""Find the file that a table names. A path that it gives is that file, or is missing."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from fundusflow.common.errors import UserError
from fundusflow.datasets.words import parse_split, split_words
from fundusflow.images.locations import is_image, normalise_location, remove_image_extension

_ABSOLUTE_PATH = re.compile(r"[a-z]:/|/|~/|\w+://")
_CANONICAL_EXTENSIONS = {"jpeg": "jpg", "tiff": "tif", "dicom": "dcm"}
_SUBSET_PREFIXES = ("train", "val", "test")


def count_shared_directories(directories: Iterable[str]) -> int:
    """Return how many leading components all the `directories` have in common."""
    components = [directory.split("/") if directory else [] for directory in directories]
    count = 0
    for names in zip(*components, strict=False):
        if len(set(names)) > 1:
            break
        count += 1
    return count


class Finder:
    """An index of a dataset's image files, by the ends of their paths."""

    def __init__(self, location_prefix: str, files: list[str]) -> None:
        """`files` are relative to `location_prefix`."""
        self._prefix = location_prefix
        self._root = _normalise_path(location_prefix)
        self._paths = {file: _normalise_path(file) for file in files}
        self._indexes: dict[int, dict[str, list[str]]] = {}
        directories = {path.rpartition("/")[0] for path in self._paths.values()}
        self._shared_depth = count_shared_directories(directories)

    def find_by_stem(self, name: str, location: str, directory_pattern: str = "") -> str | None:
        """Find `name` in any directory that matches `directory_pattern`, with any extension.

        Copies of public datasets move and convert their files. `location` is for the error.
        """
        matches = self._find_by_suffix(_normalise_path(name).split("/")[-1:])
        if directory_pattern:
            matches = [file for file in matches if re.search(directory_pattern, self._paths[file])]
        if len(matches) > 1:
            extension = _get_extension(name)
            matches = [file for file in matches if _get_extension(file) == extension] or matches
        return _get_single_match(matches, name, location)

    def find_by_path(
        self,
        name: str,
        location: str,
        directory_hints: Sequence[str] = (),
        within: str = "",
        table_name: str = "",
    ) -> str | None:
        """Find `name`, which may lack leading directories and the extension.

        Only files under the directory `within` count. Among several files of one name, the choice
        is made by `directory_hints`, such as the patient, and then by `train`, `validation` or
        `test` in `table_name`.
        """
        path = _normalise_path(name)
        parts = [part for part in posixpath.normpath(path).split("/") if part not in ("", "..")]
        matches = self._find_by_suffix(parts)
        if not matches and _ABSOLUTE_PATH.match(path):
            matches = self._find_moved_file(name, parts)
        if within and len(parts) == 1:
            matches = [file for file in matches if normalise_location(file).startswith(within)]
        elif within:
            matches = [
                file for file in matches if normalise_location(file).startswith(within)
            ] or matches
        if len(matches) > 1 and (subset := _find_subset(table_name)):
            matches = [
                file for file in matches if _find_subset(posixpath.dirname(file)) == subset
            ] or matches
        if len(matches) > 1 and len(parts) == 1:
            for hint in filter(None, directory_hints):
                hinted = [
                    f for f in self._find_by_suffix([hint.casefold(), *parts]) if f in matches
                ]
                if hinted:
                    matches = hinted
                    break
        if extension := _get_extension(name):
            matches = [file for file in matches if _get_extension(file) == extension]
        if len(matches) > 1:
            exact = [file for file in matches if file == normalise_location(name)]
            whole = [file for file in matches if self._paths[file] == "/".join(parts)]
            matches = exact or whole or matches
        return _get_single_match(matches, name, location)

    def _find_by_suffix(self, parts: list[str]) -> list[str]:
        depth = len(parts)
        if depth not in self._indexes:
            index = self._indexes[depth] = defaultdict(list)
            for file, path in self._paths.items():
                index["/".join((self._root + path).split("/")[-depth:])].append(file)
        return self._indexes[depth].get("/".join(parts), [])

    def _find_moved_file(self, name: str, parts: list[str]) -> list[str]:
        """A path from another computer may differ in the directories that all images share."""
        local_path = os.path.expanduser(name)
        for depth in range(len(parts) - 1, 0, -1):
            matches = self._find_by_suffix(parts[-depth:])
            if not matches:
                continue
            if os.path.exists(local_path) or _normalise_path(local_path).startswith(self._root):
                real_path = os.path.realpath(local_path)
                return [f for f in matches if os.path.realpath(self._prefix + f) == real_path]
            return [file for file in matches if self._is_possible_match(file, parts, depth)]
        return []

    def _is_possible_match(self, file: str, parts: list[str], matched_depth: int) -> bool:
        if matched_depth < self._paths[file].count("/") + 1 - self._shared_depth:
            return False
        written_split = _find_split_above(parts, matched_depth)
        actual_split = _find_split_above((self._root + self._paths[file]).split("/"), matched_depth)
        return None in (written_split, actual_split) or written_split == actual_split


def _find_split_above(parts: list[str], depth: int) -> str | None:
    """Return the split that one of the two directories above the last `depth` parts names."""
    for directory in reversed(parts[:-depth][-2:]):
        if split := parse_split(directory):
            return split
    return None


def _find_subset(path: str) -> str:
    """Return the last of `train`, `val` and `test` that starts a word of `path`."""
    for word in reversed(split_words(path)):
        for prefix in _SUBSET_PREFIXES:
            if word.startswith(prefix) and parse_split(word):
                return prefix
    return ""


def _normalise_path(name: str) -> str:
    return unicodedata.normalize("NFC", remove_image_extension(name)).casefold()


def _get_extension(name: str) -> str:
    extension = name.rpartition(".")[2].lower() if is_image(name) else ""
    return _CANONICAL_EXTENSIONS.get(extension, extension)


def _get_single_match(matches: list[str], name: str, location: str) -> str | None:
    if len(matches) > 1:
        raise UserError(
            f"{location}: '{name}' could be {' or '.join(matches[:3])}. Write its directory and"
            " extension in the table, point `path` at the one directory that you mean, or remove"
            " one file."
        )
    return matches[0] if matches else None
