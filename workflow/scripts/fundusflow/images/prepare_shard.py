"""The prepare step: resize and filter a shard of crops for one input size."""

import zipfile
from functools import partial
from pathlib import Path

from fundusflow.common.errors import UserError
from fundusflow.common.parallel import map_in_processes
from fundusflow.images import shard_archives
from fundusflow.images.filters import prepare_jpeg
from fundusflow.images.outline import Outline
from fundusflow.images.shards import find_earlier_shards

_MAX_FILTERED_FRACTION = 0.01
"""Up to this fraction of images may look Graham-filtered. They are passed on without a filter."""


def prepare_shard(
    crops: Path, name: str, size: int, archive_path: Path, threads: int, reuse: bool
) -> dict[str, int]:
    """Write each usable image in `crops` to `archive_path`, at `size` and with the filter `name`.

    With `reuse`, images that an earlier version of the shard contains are copied from it.
    Returns the number of images, and the number that were computed and not copied.
    """
    records = shard_archives.read_crop_records([crops])
    records = records[records["problem"] == b""]
    filtered_count = int(records["is_filtered"].sum())
    if name == "graham" and filtered_count > _MAX_FILTERED_FRACTION * len(records):
        raise UserError(
            f"{filtered_count:,} of {len(records):,} images are already Graham-filtered (flat"
            " grey), and would be filtered twice. Set `preprocess: none` in the study, or use the"
            " originals."
        )
    crop_shards = shard_archives.ShardReader([crops])
    earlier_shards = shard_archives.ShardReader(find_earlier_shards(archive_path, reuse))
    checksums = records["sha256"].astype(str).tolist()
    member_names = [shard_archives.format_member_name(checksum) for checksum in checksums]

    def prepare_or_copy(index: int) -> bytes:
        if member_names[index] in earlier_shards:
            return earlier_shards.read(member_names[index])
        return prepare_jpeg(
            partial(crop_shards.read_image, checksums[index]),
            outline=Outline(*records["outline"][index].tolist()),
            is_filtered=records["is_filtered"][index],
            name=name,
            size=size,
        )

    with zipfile.ZipFile(archive_path, "w") as archive:
        images = map_in_processes(prepare_or_copy, range(len(records)), threads, f"{name} {size}")
        for member_name, data in zip(member_names, images, strict=True):
            shard_archives.write_member(archive, member_name, data)
    computed_count = sum(member_name not in earlier_shards for member_name in member_names)
    return {"images": len(records), "computed": computed_count}
