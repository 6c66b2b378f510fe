"""Split large datasets into shards by checksum, so that adding an image moves no other image.

A shard is named `part<digits>-<hash>`. Its prefix, `part<digits>`, has the leading octal digits
that all its checksums share. The shards in one directory have the same settings and code.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from fundusflow.common.files import hash_json
from fundusflow.jobs.integrity import list_altered_files

_MAX_MEAN_SHARD_SIZE = 6000


def list_shard_prefixes(images: int) -> list[str]:
    """List the prefixes of the shards of a dataset that has this number of `images`."""
    digit_count = 0
    while images > _MAX_MEAN_SHARD_SIZE * 8**digit_count:
        digit_count += 1
    if digit_count == 0:
        return ["part"]
    return [f"part{number:0{digit_count}o}" for number in range(8**digit_count)]


def group_into_shards(checksums: Collection[str]) -> dict[str, list[str]]:
    """Group `checksums` by the prefix of their shard."""
    prefix_length = len(list_shard_prefixes(len(checksums))[0])
    shards = defaultdict(list)
    for checksum in sorted(checksums):
        shards[_format_full_prefix(checksum)[:prefix_length]].append(checksum)
    return dict(shards)


def format_shard_name(part: str, checksums: Iterable[str]) -> str:
    """Return the name of the shard that has the prefix `part` and contains `checksums`."""
    return f"{part}-{hash_json(sorted(checksums))[:8]}"


def is_in_shard(checksum: str, name: str) -> bool:
    """Return whether `checksum` belongs to the shard called `name`."""
    return _format_full_prefix(checksum).startswith(_get_prefix(name))


def find_earlier_shards(output: Path, reuse: bool) -> list[Path]:
    """List the finished shards next to `output` that can contain some of its images.

    The list is empty unless `reuse` is set. It omits files that were altered after their job.
    """
    if not reuse:
        return []
    # `output` may be a temporary path, whose name has more fields before the shard's name.
    *_, output_prefix, _ = output.name.split("-")
    paths = []
    for path in sorted(output.parent.glob(f"part*{output.suffix}")):
        prefix = _get_prefix(path.name)
        if output_prefix.startswith(prefix) or prefix.startswith(output_prefix):
            paths.append(path)
    altered_paths = list_altered_files(paths)
    return [path for path in paths if path not in altered_paths]


def _get_prefix(name: str) -> str:
    return name.partition("-")[0]


def _format_full_prefix(checksum: str) -> str:
    """Return the prefix of `checksum` with four octal digits, the most that a shard can have."""
    return f"part{int(checksum[:3], 16):04o}"
