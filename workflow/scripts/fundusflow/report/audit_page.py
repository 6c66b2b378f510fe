"""The audit step: a dataset's own page."""

from pathlib import Path
from typing import Any

from fundusflow.datasets.source import Source as SourceRecord
from fundusflow.report.data_audit import build_data_section
from fundusflow.report.data_flow import ImageUsage
from fundusflow.report.data_notices import warn_of_excluded_images
from fundusflow.report.page import Table, Text, build_section, write_page
from fundusflow.report.reading_section import build_reading_section
from fundusflow.report.sources import Source
from fundusflow.scoring.targets import TARGETS, Target
from fundusflow.scoring.wording import format_metric_title
from fundusflow.tables.csv_files import read_table


def write_audit(
    about: dict[str, Any],
    manifest: Path,
    excluded: Path,
    duplicates: Path,
    source_record: Path,
    crops: list[Path],
    pooled: dict[str, Path],
    pooled_left_out: dict[str, Path],
    folds: dict[str, Path],
    baselines: dict[str, Path],
    targets: dict[str, Target],
    page: Path,
) -> None:
    """Write the audit page. The mappings are keyed by study.

    A study that uses the dataset as an external set appears only in `targets`.
    """
    source = Source(
        **about, manifest=manifest, excluded=excluded, duplicates=duplicates, crops=crops
    )
    usages = {}
    for study in baselines:
        usages[study] = ImageUsage(
            cohort=read_table(pooled[study]),
            left_out=read_table(pooled_left_out[study]),
            splits=read_table(folds[study]),
        )
    data = build_data_section(source, list(targets.values()), usages, is_audit=True)
    notices = []
    for study in targets:
        if study not in usages:
            notices.append(
                Text(
                    f"It is an external test set of {study}, whose report counts the images tested."
                )
            )
    for target in dict.fromkeys(targets.values()) or [TARGETS["grade"]]:
        notices += warn_of_excluded_images(
            source, target, [usage.left_out for usage in usages.values()]
        )
    data.blocks[1:1] = notices

    rows = []
    for study, path in baselines.items():
        for record in read_table(path, text=("model",)).to_dict("records"):
            metrics = {
                format_metric_title(metric): record[metric] for metric in ("accuracy", "auc")
            }
            rows.append({"Study": study, "Baseline": record["model"]} | metrics)
    caption = (
        "On each study's test images. The baseline majority always gives the commonest class, and"
        " shortcut is a small forest on image size, aspect and brightness. AUC is 0.5 by chance"
        " and 1 at best, so whatever the shortcut gains over 0.5 needs no retina."
    )
    sections = [data, build_section("Without the retina", [Table("baselines", caption, rows)])]
    if reading := SourceRecord.read(source_record).reading:
        sections.insert(0, build_reading_section(source.name, reading))
    write_page(page, f"Audit of {source.name}", f"Format: {source.format}", sections)
