"""Grouping copies: how many photographs stay whole, alone and among as many images as EyePACS has.

`--dataset` is a directory of JPEGs. Synthetic images, which are more alike, fill the remainder.
"""

import hashlib
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.alterations import alter_image
from benchmarks.measure import Row, measure_time_and_memory
from benchmarks.project import create_project
from fundusflow.common.parallel import count_available_cores
from fundusflow.datasets.drawing import draw_eye
from fundusflow.datasets.duplicates import find_duplicates
from fundusflow.datasets.groups import compute_photograph_keys
from fundusflow.images.codec import decode_jpeg, encode_jpeg
from fundusflow.images.crop_shard import crop_shard
from fundusflow.images.outline import Outline
from fundusflow.images.settings import Cropping
from fundusflow.images.shard_archives import ShardReader
from fundusflow.images.signatures import compute_signature
from fundusflow.tables.csv_files import read_table

_PHOTOGRAPHS, _COPIES = 150, 4


def generate_rows(options):
    generator = np.random.default_rng(1)
    with create_project(options) as project:
        copies = (
            (number, copy)
            for number, data in enumerate(_read_photographs(options.dataset, generator))
            for copy in [
                data,
                *(alter_image(decode_jpeg(data), generator)[0] for _ in range(_COPIES)),
            ]
        )
        first, origins = _crop_photographs(project.directory / "copies", copies)
        images = ShardReader([first])
        retinas = [images.read_image(sha256, "retina") for sha256 in images.list_checksums()]
        started = time.process_time()
        for retina in retinas:
            compute_signature(retina, Outline())
        yield Row("Signature", "CPU ms", (time.process_time() - started) / len(retinas) * 1e3, None)
        del retinas
        yield _measure_grouping([first], origins)

        numbers = range(_PHOTOGRAPHS, _PHOTOGRAPHS + (options.images or 35_126) - len(origins))
        second, others = _crop_photographs(
            project.directory / "rest",
            ((number, _draw_photograph(generator)) for number in numbers),
        )
        yield _measure_grouping([first, second], origins | others)


def _read_photographs(dataset, generator):
    if not dataset:
        return [_draw_photograph(generator) for _ in range(_PHOTOGRAPHS)]
    # From the end, since the method's settings were chosen on each dataset's first half. Every
    # fourth, since DeepDRiD has four photographs of a patient.
    paths = sorted(Path(dataset).rglob("*.jpg"))[::-4]
    return [path.read_bytes() for path in paths[:_PHOTOGRAPHS]]


def _draw_photograph(generator):
    return encode_jpeg(draw_eye(generator.integers(5), "left", generator, 168).pixels, 85)


def _crop_photographs(directory, files):
    """Return a pack of the files' crops, and the number of each checksum's photograph."""
    directory.mkdir()
    origins, pack = {}, directory / "part-0.zip"
    for number, data in files:
        (directory / (sha256 := hashlib.sha256(data).hexdigest())).write_bytes(data)
        origins[sha256] = number
    crop_shard(
        {name: str(directory / name) for name in origins}, Cropping(), pack, count_available_cores()
    )
    return pack, origins


def _measure_grouping(crops, origins):
    pairs = crops[-1].with_name("pairs.csv")
    seconds, peak = measure_time_and_memory(
        lambda: find_duplicates(crops, pairs, count_available_cores()), 1
    )
    table = read_table(pairs)
    groups = (
        pd.Series(compute_photograph_keys(origins, table), origins.values())
        .groupby(level=0)
        .nunique()
    )
    complete_group_count = (groups[:_PHOTOGRAPHS] == 1).sum()
    false_pair_count = (table["first"].map(origins) != table["second"].map(origins)).sum()
    total = min(len(groups), _PHOTOGRAPHS)
    note = f"{complete_group_count} of {total} photographs whole; {false_pair_count} false pairs"
    return Row(f"Duplicates among {len(origins):,}", "s", seconds, peak, note=note)
