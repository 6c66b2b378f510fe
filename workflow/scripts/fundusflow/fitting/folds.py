"""The `fit` rule: fit a classifier on stored features in every fold, the final fold included."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fundusflow.classifiers.base import TrainingSet
from fundusflow.common.files import write_json
from fundusflow.common.parallel import map_in_threads
from fundusflow.fitting.fit import FittedHead, fit_head
from fundusflow.fitting.predictions import score_fold, split_by_role
from fundusflow.fitting.settings import FitSettings
from fundusflow.networks.feature_files import JoinedFeatures, join_features
from fundusflow.splits.balance import oversample_classes
from fundusflow.splits.folds import select_validation_rows
from fundusflow.splits.settings import format_fold_name
from fundusflow.tables.csv_files import read_table, write_table


def fit_folds(
    folds: Path,
    fitting: FitSettings,
    features: list[list[list[Path]]],
    embeddings: dict[int, Path],
    scores: Path,
    head: Path,
    details: Path,
    threads: int,
) -> None:
    """Fit and calibrate on each fold's training rows, and score its test rows.

    `features` lists the shards of each frozen backbone, for each view. `embeddings` has the
    features of a network that was trained in each fold. `head` receives the head of the final
    fold, or of the first fold if there is no final one.
    """
    split_table = read_table(folds)
    fold_numbers = sorted(set(split_table["fold"]))
    frozen_views = [JoinedFeatures(view_shards) for view_shards in features]

    def fit_and_score(fold: int) -> tuple[pd.DataFrame, dict[str, Any]]:
        views = frozen_views
        if embeddings:
            trained_features = JoinedFeatures([[embeddings[fold]]])
            views = [trained_features + view for view in frozen_views]
        train, test = split_by_role(split_table[split_table["fold"] == fold])
        fold_head, fold_details = _fit_fold(fitting, views, train)
        if fold == fold_numbers[0]:
            fold_head.save(head)
        format_rules = fold_head.spec.format_rules
        fold_details["rules"] = format_rules(fold_head.state) if format_rules else None
        test_features = join_features(views, test["sha256"].to_numpy(), test["view"].to_numpy())
        return score_fold(fitting.model, fold, fold_head, test, test_features), fold_details

    tables, details_by_fold = [], {}
    results = map_in_threads(fit_and_score, fold_numbers, threads, fitting.model)
    for fold, (table, fold_details) in zip(fold_numbers, results, strict=True):
        tables.append(table)
        details_by_fold[format_fold_name(fold)] = fold_details
    write_table(pd.concat(tables), scores)
    write_json(details, details_by_fold)


def _fit_fold(fitting: FitSettings, views: list[JoinedFeatures], train: pd.DataFrame) -> FittedHead:
    truth = train["truth"].to_numpy()
    if fitting.views:
        rows, view_of_row = oversample_classes(
            truth, fitting.views, np.random.default_rng(fitting.seed)
        )
    else:
        rows, view_of_row = np.arange(len(train)), train["view"].to_numpy()
    sampled = train.iloc[rows]
    group_indices, _ = pd.factorize(sampled["group"])
    training_set = TrainingSet(
        features=join_features(views, sampled["sha256"].to_numpy(), view_of_row),
        truth=truth[rows],
        grade=sampled["grade"].to_numpy(),
        group=group_indices,
        is_original=~pd.Index(rows).duplicated(),
        target=fitting.target,
        widths=views[0].widths,
    )
    is_unseen = None
    if fitting.validation:
        groups = train["group"].to_numpy()
        is_unseen = select_validation_rows(groups, truth, fitting.validation, fitting.seed)[rows]
    return fit_head(fitting.classifier, training_set, fitting.seed, is_unseen)
