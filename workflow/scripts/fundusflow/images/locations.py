"""Locations: the path of a file on disk, or `archive.zip::member` for a file inside a zip."""

import os
import re
import stat
import threading
import zipfile
from collections.abc import Iterable
from pathlib import Path

from fundusflow.images.archives import open_archive

SEPARATOR = "::"
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".avif"),
    *(".jp2", ".j2k", ".jpx", ".ppm", ".pgm", ".pnm", ".dcm", ".dicom", ".dic"),
    *(".heic", ".heif", ".jxl"),  # These have no decoder, and are reported as unreadable.
)
MAX_FILE_BYTES = 2**30
IGNORED_FILE_PATTERN = re.compile(
    r"(^|/)(\.|~\$|__MACOSX/|@eaDir/|Thumbs\.db$|desktop\.ini$)", re.IGNORECASE
)
"""Matches hidden files, and those that operating systems and editors create."""

_ARCHIVE_LOCATION = re.compile(
    rf"(?P<archive>.*?\.zip(?:\.001)?){SEPARATOR}(?P<member>.*)", re.IGNORECASE | re.DOTALL
)
_ARCHIVE_SUFFIX = re.compile(rf"\.zip(\.001)?{SEPARATOR}", re.IGNORECASE)


def is_image(name: str) -> bool:
    """Return whether `name` has the extension of an image file."""
    return name.lower().endswith(IMAGE_SUFFIXES)


def normalise_location(name: str) -> str:
    """Convert a location or a Windows path to forward slashes, treating a zip as a directory."""
    if SEPARATOR in name:
        name = _ARCHIVE_SUFFIX.sub("/", name)
    return name.replace("\\", "/")


def remove_image_extension(name: str) -> str:
    """Normalise `name` and remove an image extension. Other dots stay, since ids contain them."""
    if is_image(name):
        name, _, _ = name.rpartition(".")
    return normalise_location(name)


def split_location(location: str) -> tuple[str, str]:
    """Split `location` into the path on disk and the archive member, which may be empty."""
    match = _ARCHIVE_LOCATION.fullmatch(location) if SEPARATOR in location else None
    return (match["archive"], match["member"]) if match else (location, "")


def join_location(root: str, name: str) -> str:
    """Return the location of the file `name` in `root`, which is a directory or a zip."""
    separator = "/" if os.path.isdir(root) else SEPARATOR
    return root + separator + name


def list_files(directory: str, max_count: int | None = None) -> list[str]:
    """List the sorted relative paths under `directory`, except for `IGNORED_FILE_PATTERN`.

    Each symbolic link is followed once. A directory that cannot be opened is listed with a
    trailing slash, so that it is reported as unreadable. The search ends early once it has
    more than `max_count` files.
    """
    names: list[str] = []
    visited_paths = set()
    errors: list[OSError] = []
    for parent, subdirectories, files in os.walk(
        directory, onerror=errors.append, followlinks=True
    ):
        real_path = os.path.realpath(parent)
        if real_path in visited_paths:
            subdirectories.clear()
            continue
        visited_paths.add(real_path)
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        relative_parent = parent.removeprefix(directory).strip("/")
        paths = (f"{relative_parent}/{file}" if relative_parent else file for file in files)
        names += [path for path in paths if not IGNORED_FILE_PATTERN.search(path)]
        if max_count is not None and len(names) > max_count:
            return names
    unreadable = (error.filename.removeprefix(directory).strip("/") + "/" for error in errors)
    return sorted(names + [path for path in unreadable if not IGNORED_FILE_PATTERN.search(path)])


def expand_directories(paths: Iterable[str]) -> list[str]:
    """Replace each non-empty directory in `paths` by the files under it."""
    expanded_paths = []
    for path in paths:
        names = list_files(path) if os.path.isdir(path) else []
        if names:
            expanded_paths += [os.path.join(path, name) for name in names]
        else:
            expanded_paths.append(path)
    return expanded_paths


class LocationReader:
    """A thread-safe reader of locations, which opens each archive once."""

    def __init__(self) -> None:
        self._archives: dict[str, zipfile.ZipFile] = {}
        self._lock = threading.Lock()

    def read(self, location: str) -> bytes:
        """Return the content of the file at `location`. Every failure raises `OSError`."""
        path, member = split_location(location)
        file_status = os.stat(path)
        if not stat.S_ISREG(file_status.st_mode):  # Reading a FIFO or a device could block.
            raise OSError("not a regular file")
        if not member:
            _check_file_size(file_status.st_size)
            return Path(path).read_bytes()
        try:
            with self._lock:
                if path not in self._archives:
                    self._archives[path] = open_archive(path)
            _check_file_size(self._archives[path].getinfo(member).file_size)
            return self._archives[path].read(member)
        except Exception as error:  # Each compression method raises its own exception types.
            raise OSError(str(error)) from error


def _check_file_size(byte_count: int) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise OSError("the file is over the limit of 1 GiB")
