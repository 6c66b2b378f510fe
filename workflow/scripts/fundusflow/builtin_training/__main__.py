"""Fit `builtin` again: `python -m fundusflow.builtin_training DEEPDRID IDRID PARAGUAY OUTPUT`."""

import argparse
from pathlib import Path

from fundusflow import builtin
from fundusflow.builtin_training.assembly import write_builtin
from fundusflow.builtin_training.photographs import (
    DATASET_TITLES,
    extract_features,
    read_photographs,
)


def main() -> None:
    """Extract the features, and write the package's files to OUTPUT/builtin."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name, title in DATASET_TITLES.items():
        parser.add_argument(name, type=Path, help=f"the directory of the {title} download")
    parser.add_argument("output", type=Path, help="the directory to work in")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    extract_features({name: getattr(arguments, name) for name in DATASET_TITLES}, arguments.output)
    write_builtin(read_photographs(arguments.output), arguments.output / builtin.NAME)


if __name__ == "__main__":
    main()
