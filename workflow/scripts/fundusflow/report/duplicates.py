"""A dataset's duplicates, in groups that each show one eye."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from fundusflow.report import photographs
from fundusflow.report.page import Block, Gallery, Link, Table, Text
from fundusflow.report.sources import Source
from fundusflow.tables.csv_files import read_table

_MAX_IMAGES_PER_PICTURE = 3
_UNFOLDED_PICTURE_COUNT = 6
_PICTURE_WIDTH = 290


@dataclass(frozen=True)
class _DuplicateGroup:
    image_ids: list[str]
    title: str
    labels_differ: bool
    crosses_split: bool


def describe_duplicates(
    source: Source, labels: pd.DataFrame, link_prefix: str, max_pictures: int
) -> Iterator[Block]:
    """Yield a summary of the duplicates, and their table and pictures if these may be shown.

    `labels` is indexed by image, with a column for each kind of label. Other images are omitted.
    """
    pairs = read_table(source.duplicates)
    pairs = pairs[pairs.filter(like="image_id").isin(labels.index).all(axis=1)]
    if pairs.empty:
        yield Text("No duplicate was found, either as the same file or saved again.")
        return
    images = source.images.set_index("image_id")
    groups = _group_duplicates(pairs, labels, images["split"])
    identical_count = (pairs["kind"] == "identical").sum()
    yield Text(
        f"Images that match another: {len(pairs):,}, of which {identical_count:,} as the very same"
        f" file, and {len(pairs) - identical_count:,} as a copy saved again or another view of the"
        f" same eye. Groups of duplicates: {len(groups):,}. Labels differ within"
        f" {sum(group.labels_differ for group in groups):,} of them, and"
        f" {sum(group.crosses_split for group in groups):,} cross the dataset's own split. All are"
        " listed in",
        link=Link("duplicates.csv", f"{link_prefix}duplicates.csv"),
    )
    if not source.show_images:
        return
    rows = [
        {
            "Images": group.title,
            "Labels differ": "yes" if group.labels_differ else "no",
            "Crosses the split": "yes" if group.crosses_split else "no",
        }
        for group in groups
    ]
    caption = f"Groups of duplicates: all {len(rows):,}"
    yield Table(f"{source.name}-duplicates", caption, rows, is_folded=True)
    pictures = []
    for group in groups[:max_pictures]:
        checksums = images["sha256"][group.image_ids[:_MAX_IMAGES_PER_PICTURE]]
        pictures.append((photographs.encode_thumbnail(source.crop_reader, *checksums), group.title))
    caption = "Groups of duplicates side by side, with those whose labels differ first."
    yield Gallery(caption + source.credit_line, pictures[:_UNFOLDED_PICTURE_COUNT], _PICTURE_WIDTH)
    if folded_pictures := pictures[_UNFOLDED_PICTURE_COUNT:]:
        caption = f"More groups: {len(folded_pictures):,}"
        yield Gallery(caption, folded_pictures, _PICTURE_WIDTH, is_folded=True)


def format_labels(labels: pd.DataFrame, image_id: str) -> str:
    """Return all of one image's labels, separated by commas."""
    return ", ".join(filter(None, (labels[kind][image_id] for kind in labels))) or "no label"


def _group_duplicates(
    pairs: pd.DataFrame, labels: pd.DataFrame, splits: "pd.Series[str]"
) -> list[_DuplicateGroup]:
    """Return each photograph with its copies. Groups whose labels differ come first."""
    label_maps = [labels[kind].to_dict() for kind in labels]
    split_by_image = splits.to_dict()
    groups = []
    for original_id, copy_ids in pairs.groupby("image_id", sort=False)["image_id_duplicate"]:
        image_ids = [str(original_id), *copy_ids]
        label_sets = [{label_map[image_id] for image_id in image_ids} for label_map in label_maps]
        titles = [f"{image_id} ({format_labels(labels, image_id)})" for image_id in image_ids]
        groups.append(
            _DuplicateGroup(
                image_ids=image_ids,
                title=", ".join(titles),
                labels_differ=any(len(label_set - {""}) > 1 for label_set in label_sets),
                crosses_split=len({split_by_image[image_id] for image_id in image_ids} - {""}) > 1,
            )
        )
    return sorted(groups, key=lambda group: not group.labels_differ)
