"""The publish_dataset step: the current manifest under its fixed name."""

import csv
import shutil
from pathlib import Path

from fundusflow.datasets.columns import UNLISTED_REASONS


def publish_dataset(
    listing: Path,
    current_manifest: Path,
    current_excluded: Path,
    current_duplicates: Path,
    manifest: Path,
    excluded: Path,
    duplicates: Path,
) -> None:
    """Copy the three tables, and add the files that no label names to the exclusions.

    Those files are added only here, so that a stray one causes no refit.
    """
    shutil.copyfile(current_manifest, manifest)
    shutil.copyfile(current_duplicates, duplicates)
    shutil.copyfile(current_excluded, excluded)
    with current_excluded.open(encoding="utf-8", newline="") as file:
        columns = next(csv.reader(file))
    with (
        listing.open(encoding="utf-8", newline="") as listing_file,
        excluded.open("a", encoding="utf-8", newline="") as excluded_file,
    ):
        writer = csv.DictWriter(excluded_file, columns, lineterminator="\n")
        for row in csv.DictReader(listing_file):
            if row["reason"] in UNLISTED_REASONS:
                writer.writerow({column: row[column] for column in ("image_id", "path", "reason")})
