"""Write the outputs of `predict`. It replaces only its own files, and only if they are unedited.

A page or heat map holds its own checksum. CSV has no comments, so the checksum of a table is kept
in a hidden file beside it.
"""

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from fundusflow.common.errors import UserError
from fundusflow.common.files import compute_sha256, write_atomically
from fundusflow.images.locations import IMAGE_SUFFIXES

_MARKER = b"Written by fundusflow predict, sha256 "
_BLANK_MARKER = _MARKER + b"0" * 64
_MARKER_PATTERN = re.compile(re.escape(_MARKER) + rb"([0-9a-f]{64})")
_MARKER_SEARCH_BYTES = 256
_JFIF_HEADER_BYTES = 20


def write_table(path: Path, content: bytes) -> None:
    """Write a CSV file, and record its checksum."""
    real_path = path.resolve()
    _write_file(real_path, content)
    _write_file(_get_checksum_path(real_path), hashlib.sha256(content).hexdigest().encode())


def write_page(path: Path, html: bytes) -> None:
    """Write an HTML file, with its checksum in a comment after the doctype."""
    doctype, _, remainder = html.partition(b"\n")
    content = doctype + b"\n<!-- " + _BLANK_MARKER + b" -->\n" + remainder
    _write_file(path.resolve(), _fill_in_checksum(content))


def write_heat_map(path: Path, jpeg: bytes) -> None:
    """Write a JPEG file, with its checksum in a comment segment."""
    comment = b"\xff\xfe" + (len(_BLANK_MARKER) + 2).to_bytes(2) + _BLANK_MARKER
    content = jpeg[:_JFIF_HEADER_BYTES] + comment + jpeg[_JFIF_HEADER_BYTES:]
    _write_file(path.resolve(), _fill_in_checksum(content))


def is_unedited_output(path: Path) -> bool:
    """Return whether `path` is exactly as `predict` wrote it."""
    if not path.is_file():
        return False
    checksum_path = _get_checksum_path(path)
    if checksum_path.is_file():
        return checksum_path.read_bytes() == compute_sha256(path).encode()
    with path.open("rb") as file:
        marker = _MARKER_PATTERN.search(file.read(_MARKER_SEARCH_BYTES))
    if marker is None:
        return False
    content = path.read_bytes().replace(marker[0], _BLANK_MARKER, 1)
    return hashlib.sha256(content).hexdigest().encode() == marker[1]


def check_outputs(
    *, table: Path | None, page: Path | None, heat_maps: Sequence[Path], inputs: Sequence[str]
) -> None:
    """Raise `UserError` if writing the outputs would destroy anything."""
    documents = [path for path in (table, page) if path]
    for path in documents:
        if path.name.lower().endswith(IMAGE_SUFFIXES):
            raise UserError(f"{path} has the extension of an image. Name another output.")
    real_inputs = {os.path.realpath(path) for path in inputs}
    for path in [*documents, *heat_maps]:
        check_replaceable(path)
        if os.path.realpath(path) in real_inputs:
            raise UserError(f"{path} is both an input and an output. Name another output.")
    destinations = [path.resolve() for path in documents]
    if heat_maps:
        destinations.append(heat_maps[0].parent.resolve())
    if len(set(destinations)) < len(destinations):
        raise UserError("-o, --page and --heatmaps need different names.")


def check_replaceable(path: Path) -> None:
    """Raise `UserError` unless `path` is absent, empty, or an unedited output of `predict`."""
    real_path = Path(os.path.realpath(path))
    is_empty = real_path.is_file() and real_path.stat().st_size == 0
    if os.path.lexists(real_path) and not (is_empty or is_unedited_output(real_path)):
        raise UserError(
            f"{path} exists, and was edited or not written by this version of predict. Name"
            " another output, or move that file."
        )
    for parent in real_path.parents:
        if parent.is_file():
            raise UserError(f"{parent} is a file, not a directory. Name another output.")


def _get_checksum_path(table: Path) -> Path:
    return table.with_name(f".{table.name}.sha256")


def _fill_in_checksum(content: bytes) -> bytes:
    checksum = hashlib.sha256(content).hexdigest().encode()
    return content.replace(_BLANK_MARKER, _MARKER + checksum, 1)


def _write_file(path: Path, content: bytes) -> None:
    try:
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}.") from None
