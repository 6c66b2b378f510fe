"""Checksums, JSON files and atomic writes."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fundusflow.common.errors import UserError


def compute_sha256(path: Path) -> str:
    """Compute the SHA-256 of the file at `path`, as hexadecimal digits."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_unchanged(path: Path, expected: str) -> None:
    """Raise `UserError` unless the SHA-256 of the file at `path` equals `expected`."""
    if compute_sha256(path) != expected:
        raise UserError(f"{path} changed after this run began. Run again.")


def hash_json(value: Any) -> str:
    """Compute the SHA-256 of a JSON value. The order of its keys does not affect the result."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` on success.

    The caller may create either a file or a directory there. On failure it is deleted.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield temporary_path
        if temporary_path.is_dir():
            remove_path(path)
        else:
            # Without fsync, a power failure after the rename could leave an empty file.
            with temporary_path.open("r+b") as file:  # Windows cannot sync a read-only handle.
                os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        remove_path(temporary_path)


def remove_path(path: Path) -> None:
    """Delete the file or the directory tree at `path`, if it exists."""
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def read_json(path: Path) -> Any:
    """Parse the JSON file at `path`."""
    return json.loads(path.read_bytes())


def write_json(path: Path, value: Any, indent: int | None = 1) -> None:
    """Write `value` to `path` as JSON, atomically."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(value, indent=indent) + "\n")
