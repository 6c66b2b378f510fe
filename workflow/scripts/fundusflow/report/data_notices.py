"""What a reader must know about a dataset before trusting a result on it."""

from collections.abc import Iterable, Iterator

import pandas as pd

from fundusflow.datasets.columns import INFERRED, PATIENT_SOURCE
from fundusflow.report.page import Text
from fundusflow.report.sources import Source
from fundusflow.scoring.targets import Target
from fundusflow.splits.cohort import count_exclusions_by_class
from fundusflow.tables.csv_files import read_table


def warn_of_excluded_images(
    source: Source, target: Target, left_out_tables: Iterable[pd.DataFrame] = ()
) -> Iterator[Text]:
    """Yield a notice, with the counts by class, if any labelled image could not be used.

    Images that the studies' `left_out_tables` hold out are not counted.
    """
    images = source.images[~source.mark_held_out(left_out_tables)]
    counts = count_exclusions_by_class(images, read_table(source.excluded), target)
    if not counts["excluded_count"].any():
        return
    by_class = ", ".join(
        f"{row.excluded_count:,} of {row.labelled_count:,} in the class {row.class_name}"
        for row in counts.itertuples()
    )
    yield Text(
        f"In {source.name}, labelled photographs were excluded because they were missing,"
        f" unreadable or showed no retina: {by_class}. No figure includes them.",
        "notice",
    )


def warn_of_inferred_patients(source: Source) -> Iterator[Text]:
    """Yield a notice, with the rule, if any of the dataset's patients was not declared."""
    images = source.images
    if PATIENT_SOURCE not in images:
        return
    for rule, count in images[PATIENT_SOURCE].value_counts().items():
        if str(rule).startswith(INFERRED):
            yield Text(
                f"In {source.name}, the patients of {count:,} of the {len(images):,} photographs"
                f" were {rule}. If that rule is wrong, one person may be in both training and test"
                " data.",
                "notice",
            )
