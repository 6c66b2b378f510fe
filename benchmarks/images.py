"""From a full-size file to a 512 px Graham image, on one thread."""

import io
from functools import partial
from importlib.util import find_spec

import numpy as np
from PIL import Image

from benchmarks.inputs import load_full_size_photographs
from benchmarks.measure import Row, measure_best_time, measure_time_and_memory
from benchmarks.plain_script import crop_and_filter
from fundusflow.images.crop import crop_photograph
from fundusflow.images.decode import decode_photograph
from fundusflow.images.filters import preprocess_image

LIMIT = 10**8


def run_fundusflow(data):
    crop = crop_photograph(data, 512, LIMIT)
    return preprocess_image(crop.retina, crop.outline, "graham", 512)


def run_fundusprep(data):
    """An AGPL peer that is never a dependency. Install it yourself to see this row."""
    from rtnls_fundusprep.mask_extraction import get_cfi_bounds

    pixels = np.array(Image.open(io.BytesIO(data)))
    return get_cfi_bounds(pixels).crop(512)


def encode_png(data):
    Image.open(io.BytesIO(data)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def generate_rows(options):
    jpegs = load_full_size_photographs(options.photographs)
    peers = {"plain script": lambda data: crop_and_filter(data, 512)}
    if find_spec("rtnls_fundusprep"):
        peers["fundusprep, crop only"] = run_fundusprep
    for kind, files in {"JPEG": jpegs, "PNG": list(map(encode_png, jpegs[:3]))}.items():
        seconds, peak = measure_time_and_memory(partial(apply_to_files, run_fundusflow, files))
        floor = measure_best_time(
            partial(apply_to_files, lambda data: decode_photograph(data, 512, LIMIT), files)
        )
        for name, peer in peers.items():
            times = np.array(
                [seconds, measure_best_time(partial(apply_to_files, peer, files)), floor]
            )
            milliseconds, *baseline_and_floor = 1000 * times / len(files)
            yield Row(f"{kind} to Graham", "ms", milliseconds, peak, name, *baseline_and_floor)


def apply_to_files(function, files):
    for data in files:
        function(data)
