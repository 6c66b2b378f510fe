"""A JSON file that caches slow computations between runs."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from fundusflow.common.files import read_json, write_json

Value = TypeVar("Value")


class Cache:
    """A mapping from keys to JSON values, stored at `path`. A damaged file is treated as empty."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._is_modified = False
        self._values: dict[str, Any] = {}
        with suppress(OSError, TypeError, ValueError):
            self._values = dict(read_json(path))

    def get(self, key: str, compute: Callable[[], Value]) -> Value:
        """Return the value of `key`, calling `compute` first if it is not cached."""
        if key not in self._values:
            self._values[key] = compute()
            self._is_modified = True
        value: Value = self._values[key]
        return value

    def save(self) -> None:
        """Write the cache to its file if it was modified and the file is writable."""
        if self._is_modified:
            with suppress(OSError):  # The home directory may be read-only.
                write_json(self._path, self._values, indent=None)
