"""The DAG and the manifest, at ten times the size of EyePACS.

Cropping so many photographs is the `scale` part's linear cost, and is skipped: the files hold a few
bytes each, and the shards hold one real crop under every name.
"""

import hashlib
import io
import zipfile

import numpy as np
import pandas as pd

from benchmarks.inputs import encode_camera_jpeg
from benchmarks.measure import Row, measure_time_and_memory
from benchmarks.project import create_project
from benchmarks.scale import STUDY
from fundusflow.datasets.drawing import draw_eye
from fundusflow.datasets.manifest import build_manifest
from fundusflow.images import shard_archives
from fundusflow.images.crop_shard import crop_shard
from fundusflow.images.settings import Cropping
from fundusflow.images.shards import group_into_shards
from fundusflow.tables.csv_files import read_table

_LISTING = "results/datasets/d/listing.csv"


def generate_rows(options):
    count = options.images or 350_000
    with create_project(options) as project:
        (data := project.directory / "data").mkdir()
        numbers = np.arange(count)
        for index in numbers:
            (data / f"{index}.jpg").write_text(str(index))
        labels = pd.DataFrame({"image": numbers, "grade": numbers % 5, "patient": numbers // 2})
        labels.to_csv(data / "labels.csv", index=False)
        for run in ("with checksums", "again"):
            yield Row(f"DAG of {count:,} images, {run}", "s", *project.run(STUDY, "--dry-run"))

        project.run(STUDY, _LISTING)
        listing = project.directory / _LISTING
        crops = list(
            _write_shard_archives(project.directory, read_table(listing)["sha256"].tolist())
        )
        pairs, *tables = (project.directory / f"{name}.csv" for name in ("pairs", "a", "b", "c"))
        pairs.write_text("first,second,similarity\n")
        measurement = measure_time_and_memory(
            lambda: build_manifest("d", listing, crops, pairs, 0, *tables), 1
        )
        yield Row(f"Manifest of {count:,}", "s", *measurement)


def _write_shard_archives(directory, checksums):
    generator = np.random.default_rng(0)
    data = encode_camera_jpeg(draw_eye(0, "left", generator).pixels, (128, 96))
    (directory / "one.jpg").write_bytes(data)
    sha256 = hashlib.sha256(data).hexdigest()
    first = directory / "part-one.zip"
    crop_shard({sha256: str(directory / "one.jpg")}, Cropping(size=64), first, 1)
    retina = shard_archives.ShardReader([first]).read(
        shard_archives.format_member_name(sha256, "retina")
    )
    for part, members in group_into_shards(checksums).items():
        metadata = shard_archives.read_crop_records([first]).repeat(len(members))
        metadata["sha256"] = members
        with zipfile.ZipFile(directory / f"{part}.zip", "w") as pack:
            for checksum in members:
                shard_archives.write_member(
                    pack, shard_archives.format_member_name(checksum, "retina"), retina
                )
                shard_archives.write_member(
                    pack, shard_archives.format_member_name(checksum, "whole"), b""
                )
            np.save(buffer := io.BytesIO(), metadata)
            shard_archives.write_member(pack, shard_archives.RECORDS_MEMBER, buffer.getvalue())
        yield directory / f"{part}.zip"
