"""Compare result files with the checksums and sizes in their job records."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from fundusflow.common.errors import UserError
from fundusflow.common.files import compute_sha256, hash_json, read_json
from fundusflow.common.layout import RESULTS, STATE
from fundusflow.jobs.job_records import get_record_path, read_job_records

ALTERED_DIRECTORY = RESULTS / "altered"
"""Holds a copy of each altered file that a run replaced, in case the user had edited it."""
_MAX_CHECKSUM_BYTES = 2_000_000
"""Before a run, only the size of a larger file is checked. A job checks all of its inputs."""
_SUSPECT_DIRECTORY = STATE / "suspect"


class DamageKind(StrEnum):
    """What is wrong with a file, in words that follow its path."""

    ALTERED = "was altered after it was written"
    MISSING = "is missing"
    UNRECORDED = "has no job record"


@dataclass(frozen=True, kw_only=True)
class Damage:
    """An output file that is not as its job left it."""

    output: Path
    path: Path
    """The file itself, which differs from `output` if that is a directory."""
    kind: DamageKind


def find_damage(outputs: list[Path], may_be_deleted: bool) -> list[Damage]:
    """Check the outputs of one job before a run. A job that never ran has no damage.

    With `may_be_deleted`, a missing output is no damage, but a file missing from one is.
    """
    existing_outputs = [output for output in outputs if output.exists()]
    if not existing_outputs and may_be_deleted:
        return []
    try:
        content = read_json(get_record_path(outputs[0]))
        checksums = dict(content["jobs"][str(outputs[0])]["outputs"])
        sizes = dict(content.get("sizes", {}))
    except (KeyError, OSError, TypeError, ValueError):
        return [
            Damage(output=path, path=path, kind=DamageKind.UNRECORDED) for path in existing_outputs
        ]
    damage = []
    for output in existing_outputs if may_be_deleted else outputs:
        if output not in existing_outputs:
            damage.append(Damage(output=output, path=output, kind=DamageKind.MISSING))
            continue
        for path, checksum in _select_checksums(checksums, output).items():
            if not path.is_file():
                damage.append(Damage(output=output, path=path, kind=DamageKind.MISSING))
            elif _is_altered(path, checksum, sizes.get(path.as_posix())):
                damage.append(Damage(output=output, path=path, kind=DamageKind.ALTERED))
    return damage


def _is_altered(path: Path, checksum: str, size: int | None) -> bool:
    if size is None:  # The record is of release 0.3.0.
        return compute_sha256(path) != checksum
    if path.stat().st_size != size:
        return True
    marker = _get_suspect_marker(path)
    if size > _MAX_CHECKSUM_BYTES and not marker.exists():
        return False
    if compute_sha256(path) != checksum:
        return True
    if size > _MAX_CHECKSUM_BYTES:
        marker.unlink(missing_ok=True)
    return False


def list_altered_files(outputs: Iterable[Path]) -> list[Path]:
    """Return the files in `outputs` that are missing or differ from their recorded checksums.

    An output without a record is not checked, since a rule of the user's may have written it.
    """
    outputs = list(dict.fromkeys(outputs))
    directories = {output.parent for output in outputs}
    records_by_directory = {directory: read_job_records(directory) for directory in directories}
    altered_files = []
    for output in outputs:
        lineage = records_by_directory[output.parent].get(str(output), {})
        checksums = next(reversed(lineage.values()))["outputs"] if lineage else {}
        for path, checksum in _select_checksums(checksums, output).items():
            if not path.is_file() or compute_sha256(path) != checksum:
                altered_files.append(path)
    return altered_files


def check_inputs(inputs: Iterable[Path]) -> None:
    """Raise `UserError` if an input was altered, and make the next run rebuild it."""
    altered_files = list_altered_files(inputs)
    for path in altered_files:
        _SUSPECT_DIRECTORY.mkdir(parents=True, exist_ok=True)
        _get_suspect_marker(path).touch()
    if altered_files:
        raise UserError(
            f"{altered_files[0]} does not match the checksum recorded when it was written. Run"
            " again to rebuild it."
        )


def keep_altered_copy(path: Path) -> Path:
    """Copy a result file into `ALTERED_DIRECTORY`, and return the path of the copy."""
    name = f"{path.stem}-{compute_sha256(path)[:8]}{path.suffix}"
    copy = ALTERED_DIRECTORY / path.parent.relative_to(RESULTS) / name
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(path, copy)
    return copy


def _select_checksums(checksums: dict[str, str], output: Path) -> dict[Path, str]:
    """Return the checksum of the file `output`, or of each file in the directory `output`."""
    prefix = f"{output.as_posix()}/"
    return {
        Path(path): checksum
        for path, checksum in checksums.items()
        if f"{path}/".startswith(prefix)
    }


def _get_suspect_marker(path: Path) -> Path:
    return _SUSPECT_DIRECTORY / hash_json(path.as_posix())[:20]
