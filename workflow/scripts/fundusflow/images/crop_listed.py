"""The crop step: find one shard's photographs in a dataset's listing, and crop them."""

import csv
from pathlib import Path

from fundusflow.common.errors import UserError
from fundusflow.common.files import read_json
from fundusflow.images.crop_shard import crop_shard
from fundusflow.images.locations import join_location
from fundusflow.images.settings import Cropping
from fundusflow.images.shards import format_shard_name, is_in_shard
from fundusflow.tables.formulas import unescape_formula


def crop_listed_images(
    listing: Path,
    source: Path,
    photographs: Path | None,
    shard: str,
    cropping: Cropping,
    archive_path: Path,
    threads: int,
    reuse: bool,
) -> dict[str, int]:
    """Crop the photographs of `listing` that belong to `shard`, and write them to `archive_path`.

    `photographs` is set for a synthetic dataset. Its shards are named after the generator's
    settings instead of their checksums, so their names are not checked against the listing.
    """
    root = join_location(read_json(source)["root"], "")
    locations = {}
    with listing.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if row["sha256"] and is_in_shard(row["sha256"], shard):
                locations[row["sha256"]] = root + unescape_formula(row["path"])
    shard_prefix, _, _ = shard.partition("-")
    if not photographs and shard != format_shard_name(shard_prefix, locations):
        raise UserError(f"{listing} is out of date. Run again with --forcerun {listing}")
    return crop_shard(locations, cropping, archive_path, threads, reuse)
