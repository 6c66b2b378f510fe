"""Score each column of the label table, and the images' size and look, as a predictor of referral.

Each predictor is fitted on a fold's training rows and tested on the same rows as the models.
"""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fundusflow.common.arrays import Array
from fundusflow.scoring.intervals import (
    Estimate,
    compute_group_variance,
    count_groups_in_rarer_class,
    estimate_auc,
    estimate_from_variance,
)
from fundusflow.scoring.targets import Target

CONFOUNDER_COLUMNS = [
    *("column", "kind", "value_count", "auc", "auc_low", "auc_high", "model", "model_auc"),
    *("model_auc_within", "model_auc_within_low", "model_auc_within_high", "is_near_model"),
]
MIN_NEAR_AUC = 0.65
NEAR_SHARE = 2 / 3
"""A predictor is near the model if it has this share of the model's gain in AUC over 0.5."""
_NOT_PREDICTORS = re.compile(
    "image_id|path|sha256|group|patient|patient_source|grade|truth|role|width|height|brightness"
    "|quality_(diameter|light|glare|visible|detail|contrast|sharpness|noise|fault)"
)
_LOOK_COLUMNS = [
    "brightness",
    "quality_diameter",
    "quality_light",
    "quality_glare",
    "quality_visible",
    "quality_sharpness",
]
"""The other quality measures (detail, contrast and noise) respond to lesions."""
_MAX_NUMERIC_VALUES = 20
_MAX_BINS = 10
_MIN_BIN_SIZE = 20
_PRIOR_ROW_COUNT = 4
"""Each value's rate of referral is shrunk towards the overall rate, as if by this many rows."""


@dataclass(frozen=True)
class _Fold:
    """Indices into the cohort, and the positions of the test rows among the model's rows."""

    training_indices: Array
    test_indices: Array
    row_positions: Array


@dataclass(frozen=True)
class _Predictor:
    """A candidate confounder, with its score and its value for each of the model's rows."""

    name: str
    kind: str
    scores: Array
    values: Array


def score_confounders(
    model_rows: pd.DataFrame,
    cohort: pd.DataFrame,
    splits: pd.DataFrame,
    target: Target,
    aggregate_rows: Callable[[pd.DataFrame], pd.DataFrame],
    ignored_columns: Collection[str] = (),
) -> pd.DataFrame:
    """Return the rows of confounders.csv, from the highest AUC.

    `model_rows` are one model's predictions by image, with each image's `group`. `aggregate_rows`
    converts such rows to the unit of analysis.
    """
    images = cohort[cohort["image_id"].isin(splits["image_id"])].reset_index(drop=True)
    folds = _index_folds(images, splits, model_rows)
    unit_rows = aggregate_rows(model_rows)
    is_positive = unit_rows["truth"].to_numpy() >= target.first_referred
    groups, model_scores = pd.factorize(unit_rows["group"])[0], unit_rows["score"].to_numpy()
    model_auc = estimate_auc(is_positive, model_scores, groups).value
    # An eye or a patient takes the value of the image that represents it.
    unit_positions = _index_by_fold(model_rows).get_indexer(_index_by_fold(unit_rows))

    records = []
    for predictor in _fit_predictors(images, folds, target, ignored_columns):
        values = predictor.values[unit_positions]
        if values.min() == values.max():
            continue
        unit_scores = aggregate_rows(model_rows.assign(score=predictor.scores))["score"].to_numpy()
        # Within folds: pooling would break a column's many ties by fold, and lower its AUC.
        auc = estimate_stratified_auc(
            is_positive, unit_scores, unit_rows["fold"].to_numpy(), groups
        )
        auc_within = estimate_stratified_auc(is_positive, model_scores, values, groups)
        near_auc = max(MIN_NEAR_AUC, 0.5 + NEAR_SHARE * (model_auc - 0.5))
        records.append(
            {
                "column": predictor.name,
                "kind": predictor.kind,
                "value_count": len(np.unique(values)),
                **auc.to_columns("auc"),
                "model": model_rows["model"].iloc[0],
                "model_auc": model_auc,
                **auc_within.to_columns("model_auc_within"),
                "is_near_model": int(auc.value >= near_auc and auc.low > 0.5),
            }
        )
    table = pd.DataFrame(records, columns=CONFOUNDER_COLUMNS)
    return table.sort_values("auc", ascending=False, kind="stable", ignore_index=True)


def estimate_stratified_auc(
    is_positive: Array, scores: Array, strata: Array, groups: Array
) -> Estimate:
    """Estimate the AUC from pairs within the same stratum only.

    The strata's AUCs are averaged with van Elteren's weights, `positives * negatives / rows`. The
    estimate is undefined if no stratum has both classes.
    """
    rows = pd.DataFrame({"is_positive": is_positive, "score": scores, "stratum": strata})
    is_comparable = (rows.groupby("stratum")["is_positive"].transform("nunique") == 2).to_numpy()
    if not is_comparable.any() or np.isnan(scores).any():
        return Estimate()
    rows, is_positive, groups = (
        rows[is_comparable],
        is_positive[is_comparable],
        groups[is_comparable],
    )
    by_stratum = rows.groupby("stratum")["score"]
    by_class = rows.groupby(["stratum", "is_positive"])["score"]
    stratum_sizes = by_stratum.transform("size")
    other_class_sizes = stratum_sizes - by_class.transform("size")
    share_below = (by_stratum.rank() - by_class.rank()) / other_class_sizes
    placements = share_below.where(is_positive, 1 - share_below)
    # Over either class of a stratum, these weights add up to the stratum's van Elteren weight.
    weights = other_class_sizes / stratum_sizes
    weights /= weights[is_positive].sum()
    auc = float(np.clip((weights * placements)[is_positive].sum(), 0, 1))
    variance = compute_group_variance((weights * (placements - auc)).to_numpy(), groups)
    return estimate_from_variance(auc, variance, count_groups_in_rarer_class(is_positive, groups))


def _index_by_fold(rows: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(rows[["fold", "image_id"]])


def _index_folds(
    images: pd.DataFrame, splits: pd.DataFrame, model_rows: pd.DataFrame
) -> list[_Fold]:
    image_ids = pd.Index(images["image_id"])
    folds = []
    for fold, training_rows in splits[splits["role"] == "train"].groupby("fold"):
        row_positions = np.flatnonzero(model_rows["fold"] == fold)
        folds.append(
            _Fold(
                training_indices=image_ids.get_indexer(pd.Index(training_rows["image_id"])),
                test_indices=image_ids.get_indexer(
                    pd.Index(model_rows["image_id"].iloc[row_positions])
                ),
                row_positions=row_positions,
            )
        )
    return folds


def _fit_predictors(
    images: pd.DataFrame, folds: list[_Fold], target: Target, ignored_columns: Collection[str]
) -> Iterator[_Predictor]:
    """Yield each candidate that has more than one value."""
    is_positive = images["truth"].to_numpy() >= target.first_referred
    candidates = [
        ("image size", "image", _encode_sizes(images)),
        ("image brightness", "image", _bin_numbers(images["brightness"])),
    ]
    for column in images.columns:
        if not _NOT_PREDICTORS.fullmatch(column) and column not in ignored_columns:
            candidates.append((column, "table", _encode_cells(images[column])))
    for name, kind, codes in candidates:
        if codes.max() > codes.min():
            scores = [_predict_from_values(codes, is_positive, fold) for fold in folds]
            values = [codes[fold.test_indices] for fold in folds]
            yield _Predictor(name, kind, _join_folds(scores, folds), _join_folds(values, folds))

    measures = images[_LOOK_COLUMNS].to_numpy(float)
    scores = [_predict_from_measures(measures, is_positive, fold) for fold in folds]
    look_scores = _join_folds(scores, folds)
    yield _Predictor("image look", "image", look_scores, _bin_numbers(pd.Series(look_scores)))


def _join_folds(fold_values: list[Array], folds: list[_Fold]) -> Array:
    """Concatenate the folds' values, in the order of the model's rows."""
    row_positions = np.concatenate([fold.row_positions for fold in folds])
    return np.concatenate(fold_values)[np.argsort(row_positions)]


def _predict_from_values(codes: Array, is_positive: Array, fold: _Fold) -> Array:
    """Return each test image's excess rate of referral among training images of the same value."""
    training_codes, labels = codes[fold.training_indices], is_positive[fold.training_indices]
    code_count = codes.max() + 1
    excess = np.bincount(training_codes, labels - labels.mean(), code_count)
    rates = excess / (np.bincount(training_codes, minlength=code_count) + _PRIOR_ROW_COUNT)
    return np.asarray(rates[codes[fold.test_indices]])


def _predict_from_measures(measures: Array, is_positive: Array, fold: _Fold) -> Array:
    """Return the test images' scores from a logistic regression on `measures`."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    labels = is_positive[fold.training_indices]
    if labels.all() or not labels.any():
        return np.zeros(len(fold.test_indices))
    model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
    model.fit(measures[fold.training_indices], labels)
    # Rounded, so that another processor's last digits do not change ties or bins.
    return np.asarray(model.decision_function(measures[fold.test_indices]).round(6))


def _encode_sizes(images: pd.DataFrame) -> Array:
    sizes = pd.factorize(images["width"].astype(str) + "x" + images["height"].astype(str))[0]
    if sizes.max() < _MAX_NUMERIC_VALUES:
        return sizes
    return _bin_numbers(images["width"] * images["height"])


def _encode_cells(cells: "pd.Series[str]") -> Array:
    """Return a code for each cell. Many distinct numbers or ISO dates are cut into bins."""
    texts = cells.fillna("").astype(str).str.strip().str.casefold()
    if texts.nunique() > _MAX_NUMERIC_VALUES:
        numbers = pd.to_numeric(texts.str.replace(",", "."), errors="coerce")
        dates = pd.to_datetime(texts.str[:10], format="%Y-%m-%d", errors="coerce")
        for ordered_values in (numbers, dates.rank()):
            # A few cells such as "unknown" do not make a column of numbers categorical.
            if texts[ordered_values.isna()].nunique() < ordered_values.nunique():
                return _bin_numbers(ordered_values)
    return pd.factorize(texts)[0]


def _bin_numbers(numbers: "pd.Series[float]") -> Array:
    """Return each number's quantile bin. Missing values get a bin of their own."""
    bin_count = int(np.clip(len(numbers) // _MIN_BIN_SIZE, 2, _MAX_BINS))
    bins = np.ceil(numbers.rank(pct=True) * bin_count)
    return np.asarray(pd.Series(bins).fillna(0), int)
