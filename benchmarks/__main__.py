"""Print one table. Each part runs in a separate process, so that parts share no warm caches."""

import argparse
import multiprocessing
from importlib import import_module

from benchmarks.measure import HEADER

DEFAULT_PARTS = [
    "images",
    "features",
    "classifiers",
    "training",
    "commands",
    "designs",
    "end_to_end",
]
LONG_PARTS = ["recipes", "scale", "listing", "duplicates"]


def print_rows(part, options):
    for row in import_module(f"benchmarks.{part}").generate_rows(options):
        print(row, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", default=DEFAULT_PARTS, help=", ".join(DEFAULT_PARTS + LONG_PARTS)
    )
    parser.add_argument("--photographs", help="directory of full-size JPEGs (default: synthetic)")
    parser.add_argument("--dataset", help="a graded dataset of JPEGs to make the whole runs' from")
    parser.add_argument(
        "--images", type=int, help="for `end_to_end`, `scale`, `listing`, `duplicates`"
    )
    parser.add_argument("--sample", type=int, help="scale the plain script up from so many images")
    parser.add_argument("--keep", metavar="DIRECTORY", help="leave the whole runs' files there")
    parser.add_argument("--device", default="cpu", help="for `training`: cpu or cuda")
    options = parser.parse_args()
    for part in set(options.parts) - {*DEFAULT_PARTS, *LONG_PARTS}:
        parser.error(f"there is no part '{part}'")
    print(HEADER, flush=True)
    for part in options.parts:
        process = multiprocessing.get_context("fork").Process(
            target=print_rows, args=(part, options)
        )
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(process.exitcode)
