"""Cache the checksums of users' files, so that a run with nothing to do reads none of them."""

import hashlib
import os
import time
from functools import cache, partial
from typing import NamedTuple

from fundusflow.common.cache import Cache
from fundusflow.common.layout import STATE
from fundusflow.common.parallel import map_in_threads
from fundusflow.images.archives import list_archive_parts
from fundusflow.images.locations import LocationReader, split_location

CHECKSUMS = STATE / "checksums.json"

_MIN_CACHED_AGE_NS = 2 * 10**9
_BATCH_SIZE = 16
_THREAD_COUNT = 4


class _FileStatus(NamedTuple):
    stamp: str
    """The size and times. The change time is included, since no copy or `touch` can set it back."""
    change_time_ns: int


class Checksums(Cache):
    """For each location, the file's stamp followed by its SHA-256."""

    def compute(self, locations: list[str]) -> dict[str, str]:
        """Return the SHA-256 of each readable location, reading only files that have changed."""
        start_time_ns = time.time_ns()
        get_status = cache(_read_status)  # Many locations may be in one zip.
        checksums = {}
        new_stamps = {}
        for location in locations:
            path, _ = split_location(location)
            try:
                status = get_status(path)
            except OSError:
                continue
            cached = self._values.get(location, "")
            if cached.startswith(status.stamp):
                checksums[location] = cached.removeprefix(status.stamp)
            else:
                # A file written this instant could change again within the clock's tick.
                is_stable = status.change_time_ns < start_time_ns - _MIN_CACHED_AGE_NS
                new_stamps[location] = status.stamp if is_stable else ""

        pending = list(new_stamps)
        starts = range(0, len(pending), _BATCH_SIZE)
        batches = [pending[start : start + _BATCH_SIZE] for start in starts]
        hash_batch = partial(_hash_files, LocationReader())
        for batch in map_in_threads(hash_batch, batches, _THREAD_COUNT, "Checksums"):
            checksums |= batch
            for location, checksum in batch.items():
                self._values[location] = new_stamps[location] + checksum
            self._is_modified = True
        return checksums


def _read_status(path: str) -> _FileStatus:
    parts = [os.stat(part) for part in list_archive_parts(path)]
    stamp = "".join(f"{part.st_size} {part.st_mtime_ns} {part.st_ctime_ns} " for part in parts)
    return _FileStatus(stamp, change_time_ns=max(part.st_ctime_ns for part in parts))


def _hash_files(reader: LocationReader, locations: list[str]) -> dict[str, str]:
    checksums = {}
    for location in locations:
        try:
            checksums[location] = hashlib.sha256(reader.read(location)).hexdigest()
        except OSError:
            continue  # The listing reports it.
    return checksums
