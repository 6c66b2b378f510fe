"""Open a zip archive, also one split into `.zip.001`, `.zip.002` and so on, without joining it."""

import io
import os
import zipfile
from bisect import bisect_right
from itertools import accumulate
from typing import Any


def list_archive_parts(path: str) -> list[str]:
    """List all parts of the split archive whose first part is `path`, or else `path` alone."""
    part_paths = [path]
    if path.lower().endswith(".zip.001"):
        stem = path.removesuffix("001")
        while os.path.exists(next_path := f"{stem}{len(part_paths) + 1:03}"):
            part_paths.append(next_path)
    return part_paths


def open_archive(path: str) -> zipfile.ZipFile:
    """Open the zip archive at `path` for reading. For a split archive, pass its first part."""
    part_paths = list_archive_parts(path)
    if len(part_paths) == 1:
        return zipfile.ZipFile(path)
    return zipfile.ZipFile(io.BufferedReader(_ConcatenatedFiles(part_paths)))


class _ConcatenatedFiles(io.RawIOBase):
    """A seekable stream over the concatenation of several files."""

    def __init__(self, paths: list[str]) -> None:
        self._paths = paths
        self._position = 0
        # The offset of each file in the stream, followed by the total size.
        self._offsets = [0, *accumulate(os.path.getsize(path) for path in paths)]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._offsets[-1]}
        position = origins[whence] + offset
        if position < 0:
            raise OSError("a part of the zip is missing or cut short")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        file_index = bisect_right(self._offsets, self._position) - 1
        if file_index == len(self._paths):
            return 0
        with open(self._paths[file_index], "rb", buffering=0) as file:
            file.seek(self._position - self._offsets[file_index])
            byte_count = file.readinto(buffer) or 0
        self._position += byte_count
        return byte_count
