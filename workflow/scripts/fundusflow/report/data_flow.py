"""Count a dataset's images, from the files that were found to those that each study tested."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pandas as pd

from fundusflow.datasets.columns import INFERRED, PATIENT_SOURCE
from fundusflow.report.page import Block, Link, Table, Text
from fundusflow.report.sources import Source
from fundusflow.splits.held_out import HELD_OUT_REASON
from fundusflow.splits.settings import FINAL
from fundusflow.tables.csv_files import read_table

USABLE_STEP = "Usable"
TESTED_STEP = "Tested"
HELD_OUT_STEP = "Kept apart, as the held-out test set"
_MAX_LISTED_IMAGES = 500
_OVERLAP_REASON = r"^(duplicate or same patient) as .* (in the [a-z -]+)$"


@dataclass(frozen=True)
class ImageUsage:
    """A study's tables, which say what became of each usable image."""

    cohort: pd.DataFrame
    left_out: pd.DataFrame
    splits: pd.DataFrame

    def select_dropped(self, dataset: str) -> pd.DataFrame:
        """Return the rows of `left_out` for images that are in no fold, and are not held out."""
        rows = self.left_out[self.left_out["dataset"] == dataset]
        is_in_cohort = rows["image_id"].isin(self.cohort["image_id"])
        return rows[~is_in_cohort & (rows["reason"] != HELD_OUT_REASON)]

    def count_steps(self, dataset: str) -> dict[str, int]:
        """Return the negative count of each step that removes images, then the count tested."""
        images = self.cohort[self.cohort["dataset"] == dataset]
        fold_rows = self.splits[self.splits["fold"] != FINAL]
        test_ids = fold_rows.loc[fold_rows["role"] == "test", "image_id"]
        is_external = images["role"] == "external"
        is_used = images["image_id"].isin(fold_rows["image_id"]) | is_external
        is_tested = images["image_id"].isin(test_ids) | is_external
        left_out = self.left_out[self.left_out["dataset"] == dataset]

        removed_counts = {HELD_OUT_STEP: (left_out["reason"] == HELD_OUT_REASON).sum()}
        reasons = self.select_dropped(dataset)["reason"]
        reasons = reasons.str.replace(_OVERLAP_REASON, r"\1 \2", regex=True)
        for reason, count in reasons.value_counts().items():
            removed_counts[f"Left out: {reason}"] = count
        # The audit reads the cohort from before the split, which still holds these images.
        if unsplit_count := (~is_used & (images["role"] == "train")).sum():
            removed_counts["Left out: not in the split file"] = unsplit_count
        is_official_test = ~is_used & (images["role"] == "test")
        removed_counts["Kept apart, as the official test split"] = is_official_test.sum()
        removed_counts["Only trained on"] = (is_used & ~is_tested).sum()
        steps = {step: -int(count) for step, count in removed_counts.items() if count}
        return steps | {TESTED_STEP: int(is_tested.sum())}


def count_dataset_steps(source: Source) -> dict[str, int]:
    """Return the counts of files and labels, the negative count of each exclusion, and the rest."""
    excluded = read_table(source.excluded)
    missing_count = int((excluded["path"] == "").sum())
    steps = {"Files found": len(source.images) + len(excluded) - missing_count}
    if missing_count:
        steps["Labels with no file"] = missing_count
    for reason, count in _shorten_reasons(excluded).value_counts().items():
        steps[f"Excluded: {reason}"] = -int(count)
    return steps | {USABLE_STEP: len(source.images)}


def describe_flow(
    source: Source, usages: Mapping[str, ImageUsage], link_prefix: str
) -> Iterator[Block]:
    """Yield the table of steps, and the lists of images that were removed.

    `usages` is by study. `link_prefix` leads from the page to the dataset's directory.
    """
    yield Text(_summarize_images(source.images))
    yield _tabulate_steps(source, usages)
    excluded = read_table(source.excluded)
    if len(excluded):
        link = Link("excluded.csv", f"{link_prefix}excluded.csv")
        yield Text(f"All {len(excluded):,} exclusions are named, with their reasons, in", link=link)
    if not source.show_images:
        return
    listed = excluded.groupby(_shorten_reasons(excluded)).head(_MAX_LISTED_IMAGES)
    yield _list_images(f"{source.name}-excluded", "Excluded images", listed, len(excluded))
    for index, (study, usage) in enumerate(usages.items()):
        dropped = usage.select_dropped(source.name)
        yield _list_images(
            name=f"{source.name}-left-out{index or ''}",
            title=f"Images that {study} left out",
            listed=dropped.head(_MAX_LISTED_IMAGES),
            total_count=len(dropped),
        )


def _shorten_reasons(excluded: pd.DataFrame) -> "pd.Series[str]":
    return excluded["reason"].str.replace(":.*", "", regex=True)


def _tabulate_steps(source: Source, usages: Mapping[str, ImageUsage]) -> Table:
    dataset_steps = count_dataset_steps(source)
    if usages:
        columns = {
            f"Study {study}": dataset_steps | usage.count_steps(source.name)
            for study, usage in usages.items()
        }
        caption = (
            "From the files found to the images tested. Going down, the rows add up to Usable, and"
            " then to Tested."
        )
    else:
        columns = {"Images": dataset_steps}
        caption = (
            "From the files found to the usable images. Going down, the rows add up to the last."
        )
    steps = dict.fromkeys(step for counts in columns.values() for step in counts)
    rows = [
        {"Step": step} | {title: counts.get(step, 0) for title, counts in columns.items()}
        for step in sorted(steps, key=lambda step: step == TESTED_STEP)
    ]
    return Table(f"{source.name}-flow", caption, rows, is_sortable=False)


def _summarize_images(images: pd.DataFrame) -> str:
    has_patient = images["patient"] != ""
    patient_count = images["patient"][has_patient].nunique()
    warning = "so two photographs of one person may be on both sides of a split"
    origin = f"from {patient_count:,} patients"
    patient_sources = images.get(PATIENT_SOURCE, pd.Series([], dtype=str)).unique()
    if rules := [rule for rule in patient_sources if rule.startswith(INFERRED)]:
        origin += f" ({'; '.join(rules)})"
    if not has_patient.any():
        origin = f"with no patient ids, {warning}"
    elif not has_patient.all():
        origin += f" and {(~has_patient).sum():,} with no patient id, {warning}"
    members = "A patient's images and their" if patient_count else "An image and its"
    return (
        f"{len(images):,} images are usable, {origin}. {members} duplicates form a group. There are"
        f" {images['group'].nunique():,} groups, and none is trained on while it is tested."
    )


def _list_images(name: str, title: str, listed: pd.DataFrame, total_count: int) -> Table:
    rows = [{"Image": row.image_id, "Reason": row.reason} for row in listed.itertuples()]
    count = f"{len(rows):,} of {total_count:,}"
    if len(rows) == total_count:
        count = f"all {total_count:,}"
    return Table(name, f"{title}: {count}", rows, is_folded=True)
