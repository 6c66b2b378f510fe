"""The files of a dataset: in a directory, in a zip, or in a directory of downloaded zips."""

import os
import re
import zipfile
from functools import cached_property
from pathlib import Path

from fundusflow.common.errors import UserError, format_first_items
from fundusflow.datasets.finder import Finder
from fundusflow.images.archives import list_archive_parts, open_archive
from fundusflow.images.locations import (
    IGNORED_FILE_PATTERN,
    SEPARATOR,
    LocationReader,
    is_image,
    join_location,
    list_files,
    normalise_location,
    remove_image_extension,
    split_location,
)
from fundusflow.tables.limits import check_file_size

MAX_FILES = 2_000_000

_ARCHIVE = re.compile(r".*\.zip(\.001)?", re.IGNORECASE)
_DOWNLOAD_PART = re.compile(r"(.*/)?(.*\.csv|train|test|images)\.zip|.*\.001", re.IGNORECASE)
_NON_IMAGE = re.compile(
    r"(\.[a-z]\w{0,7}|\.7z|\.zip\.\d+|(^|/)(readme|licen[cs]e|dicomdir|lockfile|version)|/)$",
    re.IGNORECASE,
)
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".txt")


def may_be_image(name: str) -> bool:
    """Return whether `name` has an image's extension or, as DICOM files often do, none."""
    return is_image(name) or not _NON_IMAGE.search(name)


def get_base_name(name: str) -> str:
    """Return the last component of a path or location."""
    return normalise_location(name).rpartition("/")[2]


def get_stem(name: str) -> str:
    """Return the last component of a path or location, without an image's extension."""
    return remove_image_extension(name).rpartition("/")[2]


class Tree:
    """The files under a dataset's `path`, each named by its path from there."""

    def __init__(self, path: Path, files: list[str] | None = None) -> None:
        """List `path`. If `files` is given, only those files count."""
        self.path = os.path.abspath(path.expanduser())
        self.label_files: list[str] = []
        """The files on disk that labels were read from."""
        self._reader = LocationReader()
        self._prefix = join_location(self.path, "")
        if not os.path.exists(self.path):
            raise UserError(
                f"{self.path} does not exist. Correct `path`; a relative one starts at the"
                " working directory."
            )
        self._is_directory = os.path.isdir(self.path)
        is_archive = os.path.isfile(self.path) and _ARCHIVE.fullmatch(self.path)
        if not (self._is_directory or is_archive):
            raise UserError(f"{self.path} is neither a directory nor a zip. Correct `path`.")
        if files:
            self._files = files
        elif self._is_directory:
            self._files = list_files(self.path, max_count=MAX_FILES)
        else:
            self._files = _list_members(self.path)
        if len(self._files) > MAX_FILES:
            raise UserError(
                f"{self.path} holds more than {MAX_FILES:,} files, which is the limit for a"
                " dataset. Point `path` at the directory of the images."
            )

    def ignore_files(self, pattern: str) -> None:
        """Remove the files and zips that match `pattern` from the tree."""
        self._files = [name for name in self._files if not re.search(pattern, name)]
        for cached_attribute in ("names", "tables", "images", "finder"):
            self.__dict__.pop(cached_attribute, None)

    @cached_property
    def names(self) -> list[str]:
        """The files, and the members of a download's zips that have not been unpacked."""
        archives = list(filter(_ARCHIVE.fullmatch, self._files)) if self._is_directory else []
        if not archives:
            return self._files
        is_unpacked = any(map(is_image, self._files))
        if is_unpacked:
            archives = list(filter(_DOWNLOAD_PART.fullmatch, archives))
        unpacked_stems = set(map(get_stem, self._files))
        names = list(self._files)
        for archive in archives:
            try:
                members = _list_members(self.get_location(archive))
            except UserError:
                if is_unpacked:
                    continue  # Any image that a label needs from it is reported as missing.
                raise
            for member in members:
                if get_stem(member) not in unpacked_stems:
                    names.append(archive + SEPARATOR + member)
        return sorted(names)

    @cached_property
    def tables(self) -> list[str]:
        """The names that have a table's extension."""
        return [name for name in self.names if name.lower().endswith(_TABLE_SUFFIXES)]

    @cached_property
    def images(self) -> list[str]:
        """The names that may be images."""
        return list(filter(may_be_image, self.names))

    @cached_property
    def finder(self) -> Finder:
        """The index of `images`."""
        return Finder(self._prefix, self.images)

    def check_for_unreadable_archives(self) -> None:
        """Raise a `UserError` if an archive that cannot be read in place may hold the data."""
        for name in self.names:
            is_nested = SEPARATOR in self.get_location(name) and _ARCHIVE.fullmatch(name)
            if is_nested or re.search(r"\.(7z|rar|tar|tar\.gz|tgz)$", name):
                outer_archive, _ = split_location(self.get_location(name))
                raise UserError(
                    f"{name} cannot be read in place. Unpack {outer_archive}, and point `path` at"
                    " the directory. The zips in that directory can stay as they are."
                )
            first_part = f"{name[:-1]}1"
            if name.endswith(".zip.002") and first_part not in self.names:
                raise UserError(f"{self.get_location(first_part)} is missing. Download it.")

    def get_location(self, name: str) -> str:
        """Return the location from which a `LocationReader` reads the file `name`."""
        return self._prefix + name

    def read(self, name: str) -> bytes:
        """Read a label file of the tree, and record it in `label_files`."""
        return self.read_label_file(self.get_location(name))

    def read_label_file(self, location: str) -> bytes:
        """Read a label file in the tree or outside it, and record it in `label_files`."""
        path, member = split_location(location)
        self.label_files += list_archive_parts(os.path.abspath(path))
        try:
            if not member:
                check_file_size(os.path.getsize(path), location)
            return self._reader.read(location)
        except OSError as error:
            raise UserError(f"{location} cannot be read: {error}") from None

    def find_optional_table(self, pattern: str) -> str | None:
        """Return the one table, at any depth, whose lower-case file name matches `pattern`."""
        matches = [n for n in self.tables if re.fullmatch(pattern, get_base_name(n).lower())]
        if len(matches) > 1:
            raise UserError(
                f"{self.path} holds more than one label file: {format_first_items(matches)}."
                " Point `path` at the directory of the one that you mean."
            )
        return matches[0] if matches else None

    def find_table(self, pattern: str, expected_name: str) -> str:
        """Like `find_optional_table`, but raise a `UserError` if there is no `expected_name`."""
        table_name = self.find_optional_table(pattern)
        if table_name is None:
            self.check_for_unreadable_archives()
            raise UserError(
                f"{self.path} holds no {expected_name} (its tables:"
                f" {format_first_items(self.tables) or 'none'}). Check `path` and `format`; for a"
                " layout of your own, use `format: table`."
            )
        return table_name


def _list_members(archive_path: str) -> list[str]:
    if os.path.exists(f"{archive_path[:-4]}.z01"):
        raise UserError(
            f"{archive_path} is the last part of a spanned zip. Join the parts, and point `path` at"
            f" the result: zip -s 0 '{archive_path}' --out joined.zip"
        )
    try:
        with open_archive(archive_path) as archive:
            members = archive.infolist()
    except (OSError, zipfile.BadZipFile):
        members = None
    if members is None or any(member.header_offset < 0 for member in members):
        if not archive_path.endswith(".001"):
            raise UserError(f"{archive_path} is not a complete zip. Download it again.")
        part_count = len(list_archive_parts(archive_path))
        raise UserError(
            f"{archive_path} to .{part_count:03} are not a complete zip: one is truncated, or part"
            f" .{part_count + 1:03} is missing. Download it, or move the others away."
        )
    names = (member.filename for member in members if not member.is_dir())
    return sorted(name for name in names if not IGNORED_FILE_PATTERN.search(name))
