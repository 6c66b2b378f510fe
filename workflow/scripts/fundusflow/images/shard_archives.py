"""Shard archives: uncompressed zips of JPEG files, named by the SHA-256 of their photograph.

A shared filesystem handles a few large files better than many small ones, and any zip tool can
open them.
"""

import io
import os
import threading
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from fundusflow.common.arrays import Array, Pixels
from fundusflow.images.codec import decode_jpeg

RECORDS_MEMBER = "facts.npy"
"""The member of an archive of crops that has a record for each photograph, usable or not."""


def format_member_name(sha256: str, kind: str = "") -> str:
    """Return the member name of an image. Crops have the kinds retina, whole and signature."""
    extension = "bin" if kind == "signature" else "jpg"
    file_name = f"{sha256}.{extension}"
    return f"{kind}/{file_name}" if kind else file_name


def write_member(archive: zipfile.ZipFile, name: str, data: bytes) -> None:
    """Write `data` as the member `name`, with a fixed date so that the archive is reproducible."""
    archive.writestr(zipfile.ZipInfo(name), data)


class ShardReader:
    """A reader over several shard archives that is safe to use from threads and after a fork."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._archives = {path: zipfile.ZipFile(path) for path in paths}
        self._path_by_member: dict[str, Path] = {}
        for path, archive in self._archives.items():
            self._path_by_member.update(dict.fromkeys(archive.namelist(), path))
        self._lock = threading.Lock()
        self._process_id = os.getpid()

    def __contains__(self, name: str) -> bool:
        return name in self._path_by_member

    def list_checksums(self) -> list[str]:
        """List the SHA-256 of every stored photograph, in sorted order."""
        file_names = (
            name.rpartition("/")[2] for name in self._path_by_member if name != RECORDS_MEMBER
        )
        return sorted({file_name.partition(".")[0] for file_name in file_names})

    def read(self, name: str) -> bytes:
        """Return the content of the member `name`."""
        path = self._path_by_member[name]
        with self._lock:
            if self._process_id != os.getpid():
                # Inherited file descriptors share their offsets with the parent process.
                self._process_id = os.getpid()
                self._archives = {}
            if path not in self._archives:
                self._archives[path] = zipfile.ZipFile(path)
            return self._archives[path].read(name)

    def read_image(self, sha256: str, kind: str = "") -> Pixels:
        """Read and decode the stored image of the photograph with checksum `sha256`."""
        return decode_jpeg(self.read(format_member_name(sha256, kind)))


def read_crop_records(crops: Iterable[Path]) -> Array:
    """Read the records of the archives `crops`: one record per photograph, sorted by SHA-256."""
    shard_records = []
    for path in crops:
        with zipfile.ZipFile(path) as archive:
            shard_records.append(np.load(io.BytesIO(archive.read(RECORDS_MEMBER))))
    records = np.concatenate(shard_records)
    _, first_indices = np.unique(records["sha256"], return_index=True)
    return records[first_indices]
