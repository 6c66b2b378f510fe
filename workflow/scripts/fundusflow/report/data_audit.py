"""Describe a dataset's images, in the classes that its studies learn."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from fundusflow.datasets.manifest import FAULT, QUALITY
from fundusflow.images.codec import encode_jpeg
from fundusflow.images.quality import Quality
from fundusflow.report import photographs, theme
from fundusflow.report.data_flow import ImageUsage, describe_flow
from fundusflow.report.duplicates import describe_duplicates, format_labels
from fundusflow.report.page import Block, Figure, Gallery, Link, Section, Table, Text, build_section
from fundusflow.report.sources import Source
from fundusflow.scoring.targets import TARGETS, Target
from fundusflow.splits.cohort import assign_truth

_MAX_DUPLICATE_PICTURES_IN_AUDIT = 300
_MAX_DUPLICATE_PICTURES_IN_REPORT = 6
_MAX_SIZES = 6
_CONTACT_SHEET_SIZE = 8
_QUANTILES = {"Lowest": 0, "5%": 0.05, "Median": 0.5, "95%": 0.95, "Highest": 1}


def build_data_section(
    source: Source, targets: list[Target], usages: Mapping[str, ImageUsage], is_audit: bool = False
) -> Section:
    """Return the section on one dataset, for a study's report or for the dataset's audit.

    Images that any study in `usages` holds out are counted in the flow, and appear nowhere else.
    """
    link_prefix = "" if is_audit else f"../../datasets/{source.name}/"
    blocks = list(describe_flow(source, usages, link_prefix))
    is_held_out = source.mark_held_out(usage.left_out for usage in usages.values())
    if is_held_out.any():
        blocks.append(Text("The rest of this section omits the held-out test set."))
    images = source.images[~is_held_out]
    if len(images):
        labels = _get_class_names(images, source.name, targets)
        max_pictures = (
            _MAX_DUPLICATE_PICTURES_IN_AUDIT if is_audit else _MAX_DUPLICATE_PICTURES_IN_REPORT
        )
        blocks += _tabulate_classes(images, labels, source.name)
        blocks.append(_tabulate_sizes(images, source.name))
        blocks.append(_plot_brightness(images, labels, source.name))
        blocks += _describe_quality(images, source.name)
        blocks += describe_duplicates(source, labels, link_prefix, max_pictures)
        blocks.append(_build_contact_sheet(source, images, labels))
    if not is_audit:
        link = Link(f"the audit of {source.name}", f"{link_prefix}audit.html")
        blocks.append(Text("There is more in", link=link))
    return build_section(f"Data: {source.name}", blocks)


def _get_class_names(images: pd.DataFrame, dataset: str, targets: list[Target]) -> pd.DataFrame:
    """Return each image's class, or "", in a column for the DR grade and for each other target."""
    columns: dict[str, pd.Categorical] = {}
    scales = dict.fromkeys(target if target.column else TARGETS["grade"] for target in targets)
    for scale in scales or [TARGETS["grade"]]:
        class_indices = assign_truth(images, dataset, scale)["grade"]
        title = scale.column or "DR grade"
        if title in columns:
            title += f" ({', '.join(scale.classes)})"
        # An unlabelled image has the index -1, and so the last name.
        class_names = [*scale.classes, ""]
        columns[title] = pd.Categorical(np.array(class_names)[class_indices], class_names)
    return pd.DataFrame(columns, images["image_id"])


def _tabulate_classes(images: pd.DataFrame, labels: pd.DataFrame, dataset: str) -> Iterator[Table]:
    splits = images["split"].to_numpy()
    for index, label_kind in enumerate(labels):
        rows = []
        counts = pd.crosstab(labels[label_kind].array, splits, dropna=False)
        for class_name, split_counts in counts.iterrows():
            if not class_name and not split_counts.any():
                continue
            row: dict[str, object] = {"Class": class_name or "No label"}
            if any(splits):
                for split, count in split_counts.items():
                    row[f"Official {split}" if split else "In neither"] = int(count)
            rows.append(row | {"Images": int(split_counts.sum())})
        yield Table(f"{dataset}-grades{index or ''}", f"Usable images by {label_kind}.", rows)


def _tabulate_sizes(images: pd.DataFrame, dataset: str) -> Table:
    sizes = (images["width"].astype(str) + " x " + images["height"].astype(str)).value_counts()
    counts = dict(sizes.head(_MAX_SIZES)) | {"others": sizes.iloc[_MAX_SIZES:].sum()}
    rows = [{"Pixels": size, "Images": int(count)} for size, count in counts.items() if count]
    return Table(f"{dataset}-sizes", "The commonest image sizes.", rows)


def _plot_brightness(images: pd.DataFrame, labels: pd.DataFrame, dataset: str) -> Figure:
    label_kind = str(labels.columns[0])
    by_class = images["brightness"].groupby(labels[label_kind].array, observed=True)
    brightness = {str(name) or "No label": values.to_numpy() for name, values in by_class}
    axis = theme.create_list_axis(list(brightness))
    axis.boxplot(
        list(brightness.values()),
        positions=range(len(brightness)),
        orientation="horizontal",
        widths=0.6,
        showfliers=False,
        manage_ticks=False,
    )
    axis.set_xlabel("Mean pixel value")
    return theme.finish_figure(
        {f"{dataset}-images": axis},
        f"Brightness by {label_kind}: each box holds the middle half of a class. If the boxes shift"
        " with the class, a model can score without reading the retina; the shortcut baseline"
        " measures how well.",
    )


def _describe_quality(images: pd.DataFrame, dataset: str) -> Iterator[Block]:
    fault_counts = images[FAULT][images[FAULT] != ""].value_counts()
    reasons = ", ".join(f"{reason} {count:,}" for reason, count in fault_counts.items())
    yield Text(
        f"When grading, the quality gate would hold back {fault_counts.sum():,} of {len(images):,}"
        f" photographs ({fault_counts.sum() / len(images):.1%})"
        + (f": {reasons}. Studies train and test on them all the same." if reasons else ".")
    )
    rows = []
    for measure, column in zip(Quality._fields, QUALITY, strict=True):
        values = images[column].astype(float)
        quantiles = {title: float(values.quantile(level)) for title, level in _QUANTILES.items()}
        rows.append({"Measure": measure.capitalize(), **quantiles})
    caption = "The gate's measures, which manifest.csv has for each photograph"
    yield Table(f"{dataset}-quality", caption, rows, is_folded=True)


def _build_contact_sheet(source: Source, images: pd.DataFrame, labels: pd.DataFrame) -> Block:
    if not source.show_images:
        return Text(
            "This dataset's photographs, file names and patient ids are left out, since reports get"
            " mailed. Its contact_sheet.jpg shows the crops; `show_images: true` puts them here."
        )
    sample = photographs.sample_by_brightness(images, _CONTACT_SHEET_SIZE)
    strips = photographs.draw_preprocessing_stages(
        source.crops, source.crop_reader, sample["sha256"].tolist()
    )
    pictures = [
        (encode_jpeg(strip, 80), f"{image_id}: {format_labels(labels, image_id)}")
        for strip, image_id in zip(strips, sample["image_id"], strict=True)
    ]
    return Gallery(
        "Contact sheet, from the darkest photograph to the brightest: as it came, cropped, and"
        " after Graham's filter. A crop should hold all the retina and nothing"
        f" else.{source.credit_line}",
        pictures,
        width=430,
    )
