"""A model's rates within each value of a column, and a test of whether they differ."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fundusflow.common.errors import UserError
from fundusflow.datasets.columns import find_column
from fundusflow.evaluation.estimates import count_units, estimate_referral_rates
from fundusflow.evaluation.evaluation_set import EvaluationSet
from fundusflow.evaluation.settings import Subgroup
from fundusflow.evaluation.units import aggregate_to_unit
from fundusflow.scoring.intervals import MIN_RELIABLE_GROUPS, Estimate

Levels: TypeAlias = "pd.Series[Any]"
"""Each image's subgroup, as a categorical series whose categories are in natural order."""

RATES = ("sensitivity", "specificity", "auc")
SUBGROUP_COLUMNS = [
    *("dataset", "analysis_unit", "model", "column", "value", "n", "positive_count"),
    *("group_count", "positive_group_count", "negative_group_count"),
    *(rate + suffix for rate in RATES for suffix in ("", "_low", "_high", "_p")),
]
UNKNOWN_LEVEL = "(not recorded)"
_NOT_SUBGROUPS = re.compile(
    "image_id|patient|patient_source|group|sha256|path|grade|truth|role|width|height|quality_.*"
)
_MAX_LEVELS = 8
_MIN_EXPECTED_COUNT = 5


def assign_requested_levels(images: pd.DataFrame, subgroup: Subgroup) -> Levels:
    """Return each image's value of the column, or its band, with the levels in natural order."""
    texts = images[find_column(subgroup.column, images.columns)].astype(str).fillna("").str.strip()
    if subgroup.bands:
        is_invalid = _parse_numbers(texts).isna() & (texts != "")
        if is_invalid.any():
            raise UserError(
                f"'{subgroup.column}' has bands, so it must hold numbers, but the image"
                f" {images['image_id'][is_invalid].iloc[0]} has '{texts[is_invalid].iloc[0]}'."
                " Correct that cell or leave it empty."
            )
    levels = _assign_levels(texts, subgroup.bands)
    return levels.cat.add_categories([UNKNOWN_LEVEL]).fillna(UNKNOWN_LEVEL)


def assign_automatic_levels(images: pd.DataFrame) -> dict[str, Levels]:
    """Return the commonest levels of each descriptive column, where they have enough groups."""
    names = [name for name in images.columns if not _NOT_SUBGROUPS.fullmatch(name)]
    columns = images[names].assign(megapixels=(images["width"] * images["height"] / 1e6).round(1))
    levels_by_column = {}
    for name in columns.columns:
        levels = _assign_levels(columns[name].astype(str).fillna("").str.strip(), bands=())
        group_counts = images["group"].groupby(levels, observed=True).nunique()
        common = group_counts[group_counts >= MIN_RELIABLE_GROUPS].nlargest(_MAX_LEVELS).index
        if len(common) > 1:
            kept_levels = [level for level in levels.cat.categories if level in common]
            levels_by_column[name] = levels.cat.set_categories(kept_levels)
    return levels_by_column


def summarize_levels(
    evaluation_set: EvaluationSet, model: str, levels: Levels
) -> Iterator[dict[str, object]]:
    """Yield a row of subgroups.csv for each level. `levels` is indexed by image.

    An eye or a patient with images in several levels counts in each, with those images only.
    """
    target, image_rows = evaluation_set.target, evaluation_set.select_images(model)
    row_levels = levels.reindex(image_rows["image_id"]).set_axis(image_rows.index)
    counts, rates = {}, {}
    for level, level_rows in image_rows.groupby(row_levels, observed=True):
        rows = aggregate_to_unit(level_rows, evaluation_set.analysis_unit, target)
        repeats = len(level_rows) / level_rows["image_id"].nunique()
        counts[level] = count_units(rows, target, repeats)
        rates[level] = estimate_referral_rates(rows, target)
    known_levels = [level for level in rates if level != UNKNOWN_LEVEL]
    p_values = {
        f"{rate}_p": compute_homogeneity_p([rates[level][rate] for level in known_levels])
        for rate in RATES
    }
    for level, level_rates in rates.items():
        record: dict[str, object] = {"model": model, "value": level, **counts[level], **p_values}
        for name, estimate in level_rates.items():
            record |= estimate.to_columns(name)
        yield evaluation_set.get_key_columns() | record


def compute_homogeneity_p(estimates: Sequence[Estimate]) -> float:
    """Test that rates are equal, on their effective sample sizes (Rao and Scott, 1992).

    The test is Pearson's chi-squared, or Fisher's exact test where an expected count is small.
    """
    from scipy import stats

    defined = [estimate for estimate in estimates if not np.isnan(estimate.effective_size)]
    if len(defined) < 2:
        return np.nan
    values = np.array([estimate.value for estimate in defined])
    sizes = np.array([estimate.effective_size for estimate in defined])
    if np.ptp(values) == 0:
        return 1.0
    table = np.array([values * sizes, (1 - values) * sizes])
    if stats.contingency.expected_freq(table).min() >= _MIN_EXPECTED_COUNT:
        return float(stats.chi2_contingency(table, correction=False).pvalue)
    counts = table.round().astype(int)
    counts = counts[:, counts.any(axis=0)]
    if counts.shape[1] < 2 or not counts.any(axis=1).all():
        return 1.0
    method = None if counts.shape[1] == 2 else stats.MonteCarloMethod(rng=np.random.default_rng(0))
    return float(stats.fisher_exact(counts, method=method).pvalue)


def _assign_levels(texts: "pd.Series[str]", bands: Sequence[float]) -> Levels:
    """Cut numbers at `bands`, or in thirds if they have many values. An empty cell gets NaN."""
    numbers = _parse_numbers(texts)
    is_numeric = (numbers.notna() | (texts == "")).all()
    if not bands and is_numeric and numbers.nunique() > _MAX_LEVELS:
        bands = sorted(set(numbers.quantile([1 / 3, 2 / 3], interpolation="higher")))
    if bands:
        inner_labels = [f"{start:g} to under {end:g}" for start, end in pairwise(bands)]
        labels = [f"under {bands[0]:g}", *inner_labels, f"{bands[-1]:g} or more"]
        edges = [-np.inf, *bands, np.inf]
        return pd.cut(numbers, edges, right=False, labels=labels)
    values = set(texts) - {""}
    if is_numeric:
        ordered = sorted(values, key=lambda text: (float(text.replace(",", ".")), text))
    else:
        ordered = sorted(values, key=_build_natural_sort_key)
    return texts.where(texts != "").astype(pd.CategoricalDtype(ordered))


def _parse_numbers(texts: "pd.Series[str]") -> "pd.Series[float]":
    return pd.to_numeric(texts.str.replace(",", "."), errors="coerce")


def _build_natural_sort_key(text: str) -> tuple[str, str]:
    """Sort `site 2` before `site 10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text.casefold()), text
