"""Rank models: Scott-Knott clusters first, then a Borda count within each cluster."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from fundusflow.common.arrays import Array
from fundusflow.evaluation.scott_knott import (
    TOLERANCE,
    ErrorTerm,
    SplitTest,
    build_bootstrap_test,
    build_fold_test,
    cluster_models,
    estimate_error_term,
)
from fundusflow.evaluation.settings import Ranking
from fundusflow.evaluation.shape import SplitShape
from fundusflow.scoring.baselines import BASELINES


class RankResult(NamedTuple):
    """The outcome of ranking. `clusters` and `points` are in the order of the models given."""

    order: Array
    """The models' indices, from the best."""
    clusters: Array
    """Infinite for a model whose metric is undefined."""
    points: Array


class Ranker:
    """The one rule that orders models, for the leaderboard and for each resample of it.

    Arrays have a row for each of `models`. `resampled` holds the bootstrap's resamples of the
    value that is clustered.
    """

    def __init__(
        self, models: Sequence[str], ranking: Ranking, shape: SplitShape, resampled: Array | None
    ) -> None:
        self.is_baseline = np.isin(models, BASELINES)
        self._ranking, self._shape = ranking, shape
        self._bootstrap_tests: list[SplitTest] = []
        if resampled is not None:
            test = build_bootstrap_test(resampled, shape.variance_inflation, ranking.alpha)
            self._bootstrap_tests.append(test)

    def rank(self, by_fold: Array, votes: Array, tie_break: Array) -> RankResult:
        """Cluster on `by_fold`, order each cluster by the columns of `votes`, then `tie_break`."""
        by_fold = by_fold[:, ~np.isnan(by_fold).all(axis=0)]
        clusters = np.full(len(by_fold), np.inf)
        for number, members in enumerate(self._find_clusters(by_fold), start=1):
            clusters[members] = number
        points = count_borda_points(votes, clusters)
        return RankResult(np.lexsort((-tie_break.round(12), -points, clusters)), clusters, points)

    def _find_clusters(self, by_fold: Array) -> list[Array]:
        fold_count = by_fold.shape[1]
        # Folds that test the same patients again hide the luck in the choice of patients.
        is_repeated = self._shape.repeats > 1 and self._ranking.design == "corrected"
        bootstrap_tests = self._bootstrap_tests if fold_count == 1 or is_repeated else []
        if not fold_count or (fold_count == 1 and not bootstrap_tests):
            return []
        means = by_fold.mean(axis=1)
        contenders = np.flatnonzero(~np.isnan(means) & ~self.is_baseline)
        tests = list(bootstrap_tests)
        if fold_count > 1 and len(contenders) > 1:
            error = self._estimate_error_term(by_fold[contenders])
            tests.insert(0, build_fold_test(error, self._ranking.alpha))
        clusters = cluster_models(means, contenders, tests) if len(contenders) else []

        # Baselines have no say in those clusters. Each joins the nearest, unless it stands apart.
        members = list(clusters)
        for baseline in np.flatnonzero(~np.isnan(means) & self.is_baseline):
            index = self._find_cluster_to_join(int(baseline), clusters, by_fold, bootstrap_tests)
            if index is None:
                clusters.append(np.array([baseline]))
                members.append(np.array([baseline]))
            else:
                members[index] = np.append(members[index], baseline)
        return sorted(members, key=lambda models: -means[models[0]])

    def _find_cluster_to_join(
        self, baseline: int, clusters: list[Array], by_fold: Array, tests: list[SplitTest]
    ) -> int | None:
        """Return the index of the nearest cluster, or None if `baseline` stands apart from it."""
        if not clusters:
            return None
        means = by_fold.mean(axis=1)
        gaps_by_cluster = [means[models] - means[baseline] for models in clusters]
        index = int(np.argmin([np.abs(gaps).min() for gaps in gaps_by_cluster]))
        gaps = gaps_by_cluster[index]
        is_outside = gaps.min() > TOLERANCE or gaps.max() < -TOLERANCE
        pair = np.array([clusters[index][np.abs(gaps).argmin()], baseline])
        return None if is_outside and self._is_pair_different(pair, by_fold, tests) else index

    def _is_pair_different(self, pair: Array, by_fold: Array, tests: list[SplitTest]) -> bool:
        means = by_fold[pair].mean(axis=1)
        if by_fold.shape[1] > 1:
            error = self._estimate_error_term(by_fold[pair])
            quantile = stdtrit(error.degrees_of_freedom, 1 - self._ranking.alpha / 2)
            if abs(means[0] - means[1]) <= quantile * np.sqrt(2 * error.variance):
                return False
        return all(test(pair, means) for test in tests)

    def _estimate_error_term(self, scores: Array) -> ErrorTerm:
        test_ratio = self._shape.test_ratio
        if not self._bootstrap_tests:
            # With no bootstrap to check them, repeats are not trusted to shrink the error.
            test_ratio += (self._shape.repeats - 1) / self._shape.fold_count
        return estimate_error_term(scores, self._ranking.design, test_ratio)


def count_borda_points(votes: Array, clusters: Array) -> Array:
    """Return each model's points from `votes`, which is models x metrics.

    Each metric gives 1 point to the worst of a cluster's m models, and m to the best. Ties share
    their points, and an undefined value counts as the worst.
    """
    votes = np.where(np.isnan(votes), -np.inf, votes.round(12))
    wins = (votes[:, None] > votes).sum(axis=2) + (votes[:, None] == votes).sum(axis=2) / 2
    in_same_cluster = clusters[:, None] == clusters
    return np.asarray((wins * in_same_cluster).sum(axis=1) + votes.shape[1] / 2)


def rank_models(
    by_fold: pd.DataFrame,
    metrics: pd.DataFrame,
    ranking: Ranking,
    shape: SplitShape,
    resampled: Array | None = None,
) -> pd.DataFrame:
    """Return `model`, `cluster`, `borda_rank`, the `metrics` and `points`, from the best model.

    `by_fold` holds the ranking metric in a column for each fold, and `metrics` the values that
    vote. Both are indexed by model, in the order of the rows of `resampled`. Ranks continue from
    one cluster to the next. Equal totals share a rank, and no rank is skipped.
    """
    result = Ranker(list(metrics.index), ranking, shape, resampled).rank(
        by_fold=by_fold.to_numpy(float),
        votes=metrics[list(ranking.borda)].to_numpy(float),
        tie_break=metrics[ranking.metric].to_numpy(float),
    )
    ordered = pd.DataFrame({"cluster": result.clusters, "points": result.points}, metrics.index)
    ordered = ordered.iloc[result.order]
    ranks = {
        "cluster": ordered["cluster"].replace(np.inf, np.nan).astype("Int64"),
        "borda_rank": (~ordered.duplicated()).cumsum(),
    }
    return pd.DataFrame(ranks).join(metrics).join(ordered["points"]).reset_index()


def rank_fold_means(
    fold_metrics: pd.DataFrame, ranking: Ranking, shape: SplitShape
) -> pd.DataFrame:
    """Rank a table of `model`, `fold` and metrics, for which there are no predictions to pool."""
    means = fold_metrics.drop(columns="fold").groupby("model").mean()
    by_fold = fold_metrics.pivot(index="model", columns="fold", values=ranking.metric)
    return rank_models(by_fold, means, ranking, shape)


def get_winner(leaderboard: pd.DataFrame) -> str:
    """Return the best model that is not a baseline."""
    return next(str(model) for model in leaderboard["model"] if model not in BASELINES)
