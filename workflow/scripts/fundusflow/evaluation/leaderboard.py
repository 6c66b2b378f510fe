"""Rank a study's models on its own test data, and measure how the choice flatters the winner."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from fundusflow.common.arrays import Array
from fundusflow.evaluation.evaluation_set import EvaluationSet
from fundusflow.evaluation.metric_tables import can_average_folds
from fundusflow.evaluation.ranking import Ranker, rank_models
from fundusflow.evaluation.scott_knott import estimate_error_term
from fundusflow.evaluation.settings import Design, Ranking
from fundusflow.scoring.baselines import BASELINES
from fundusflow.scoring.metrics import compute_defined_mean

CLUSTER_COLUMNS = ["design", "model", "cluster", "fold_mean", "standard_error"]


class StudyRanking:
    """Scott-Knott clusters on the folds' values, and Borda ranks on the pooled values.

    If most folds cannot have the ranking metric, all of them together count as one fold.
    """

    def __init__(self, evaluation_set: EvaluationSet, ranking: Ranking) -> None:
        self._set, self._ranking = evaluation_set, ranking
        fold_metrics, metric = evaluation_set.fold_metrics, ranking.metric
        self._uses_folds = can_average_folds(fold_metrics, metric)
        if self._uses_folds:
            self._by_fold = fold_metrics.pivot(index="model", columns="fold", values=metric)
        else:
            self._by_fold = evaluation_set.pooled_metrics[[metric]]

    def rank(self, models: Sequence[str] = (), design: Design | None = None) -> pd.DataFrame:
        """Return the leaderboard of `models`, or of all. `design` overrides the setting."""
        ranking = self._ranking.model_copy(update={"design": design or self._ranking.design})
        is_ranked = self._by_fold.index.isin(models or self._by_fold.index)
        return rank_models(
            by_fold=self._by_fold[is_ranked],
            metrics=self._set.pooled_metrics[is_ranked],
            ranking=ranking,
            shape=self._set.shape,
            resampled=self._resampled_means[is_ranked],
        )

    def tabulate_clusters(self, models: Sequence[str] = ()) -> pd.DataFrame:
        """Return the fold means of `models`, or of all, clustered under two designs."""
        is_ranked = self._by_fold.index.isin(models or self._by_fold.index)
        by_fold = self._by_fold[is_ranked].dropna(axis=1, how="all").dropna()
        if by_fold.shape[1] < 2:
            return pd.DataFrame(columns=CLUSTER_COLUMNS)
        contenders = by_fold[~by_fold.index.isin(BASELINES)].to_numpy()
        other_design: Design = "corrected" if self._ranking.design == "oneway" else "oneway"
        tables = []
        for design in (self._ranking.design, other_design):
            variance = np.nan
            if len(contenders) > 1:
                variance, _ = estimate_error_term(contenders, design, self._set.shape.test_ratio)
            table = self.rank(models, design).dropna(subset="cluster")
            table = table.assign(
                design=design,
                fold_mean=table["model"].map(by_fold.mean(axis=1)),
                standard_error=np.sqrt(variance),
            )
            tables.append(table[CLUSTER_COLUMNS])
        return pd.concat(tables)

    def find_resampled_winners(self) -> Array:
        """Return the index of the winner in each resample, by the leaderboard's own rule."""
        ranker = Ranker(
            self._set.bootstrap.models, self._ranking, self._set.shape, self._resampled_means
        )
        votes = np.stack([self._get_resampled(name) for name in self._ranking.borda], axis=1)
        pooled = self._get_resampled(self._ranking.metric)
        winners = []
        for index in range(self._set.resample_count):
            order = ranker.rank(
                by_fold=self._resampled_folds[..., index],
                votes=votes[..., index],
                tie_break=pooled[..., index],
            ).order
            winners.append(order[~ranker.is_baseline[order]][0])
        return np.array(winners)

    def estimate_corrected_metric(self) -> float:
        """Return what the winner is expected to score on new groups (Tsamardinos et al., 2018).

        Each resample ranks the models on the groups that it drew, and scores its winner on the
        other groups.
        """
        winners = self.find_resampled_winners()
        out_of_bag = self._set.bootstrap.resample_out_of_bag(self._ranking.metric)
        return float(compute_defined_mean(out_of_bag[winners, np.arange(len(winners))], axis=0))

    def _get_resampled(self, metric: str) -> Array:
        return np.array([metrics[metric] for metrics in self._set.resampled_metrics.values()])

    @cached_property
    def _resampled_folds(self) -> Array:
        """The ranking metric, as models x folds x resamples."""
        if self._by_fold.shape[1] == 1:
            return self._get_resampled(self._ranking.metric)[:, None]
        return self._set.bootstrap.resample_folds(self._ranking.metric)

    @cached_property
    def _resampled_means(self) -> Array:
        return compute_defined_mean(self._resampled_folds, axis=1)
