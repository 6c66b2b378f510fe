"""A dataset as reports see it."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import pandas as pd

from fundusflow.common.settings import Settings
from fundusflow.images.shard_archives import ShardReader
from fundusflow.splits.held_out import get_held_out_ids
from fundusflow.tables.csv_files import read_table


class Source(Settings):
    """The files of one dataset, and what a report may show of it."""

    name: str
    format: str
    credit: str | None
    show_images: bool
    """Unless true, a report shows no photograph, file name or patient id of this dataset."""
    crops: list[Path]
    manifest: Path
    excluded: Path
    duplicates: Path

    @cached_property
    def images(self) -> pd.DataFrame:
        """The rows of the manifest."""
        return read_table(self.manifest)

    @cached_property
    def crop_reader(self) -> ShardReader:
        """The reader of the cropped photographs."""
        return ShardReader(self.crops)

    @property
    def credit_line(self) -> str:
        """The credit to append to a caption, with a leading space, or an empty string."""
        return f" Photographs: {self.credit}" if self.credit else ""

    def mark_held_out(self, left_out_tables: Iterable[pd.DataFrame]) -> "pd.Series[bool]":
        """Return the mask of `images` that any of these studies' left_out tables holds out."""
        held_out_ids: set[str] = set()
        for left_out in left_out_tables:
            held_out_ids.update(get_held_out_ids(left_out, self.name))
        image_ids = self.images["image_id"]
        # A study that pools datasets prefixes each id with its dataset's name.
        return image_ids.isin(held_out_ids) | (f"{self.name}/" + image_ids).isin(held_out_ids)
