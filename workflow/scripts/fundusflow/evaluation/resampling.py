"""The bootstrap: resample groups, in the same way for every model, fold and repeat."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fundusflow.common.arrays import Array
from fundusflow.evaluation.metric_tables import Predictions
from fundusflow.scoring.targets import Target

RESAMPLE_COUNT = 1000
_MAX_WEIGHTS_IN_MEMORY = 4_000_000


class GroupBootstrap:
    """Resamples of the groups in `rows`, in which every model predicts the same units.

    A group that is drawn twice counts twice in every fold that tests it. Results have one row for
    each of `models`, and one column for each resample.
    """

    def __init__(
        self, rows: pd.DataFrame, target: Target, resample_count: int = RESAMPLE_COUNT
    ) -> None:
        rows = rows.sort_values(["model", "fold", "image_id"])
        group_indices, groups = pd.factorize(rows["group"])
        self.models: list[str] = list(rows["model"].unique())
        self._rows, self._target = rows.assign(group_index=group_indices), target
        random = np.random.default_rng(0)
        self._draw_counts = np.empty((resample_count, len(groups)), np.uint8)
        for counts in self._draw_counts:
            drawn_groups = random.integers(len(groups), size=len(groups))
            counts[:] = np.bincount(drawn_groups, minlength=len(groups))

    def resample_metrics(self) -> dict[str, Array]:
        """Return every metric on the drawn groups, with all folds together."""
        predictions = self._split_by_model(self._rows)
        chunks: dict[str, list[Array]] = {}
        for weights in self._iterate_weights(self._rows, self._draw_counts):
            results = [model.compute_metrics(weights) for model in predictions]
            for metric in results[0]:
                chunk = np.array([result[metric] for result in results])
                chunks.setdefault(metric, []).append(chunk)
        return {metric: np.hstack(parts) for metric, parts in chunks.items()}

    def resample_folds(self, metric: str) -> Array:
        """Return a ranking metric on the drawn groups of each fold: models x folds x resamples."""
        folds = [
            self._resample_metric(metric, fold_rows, self._draw_counts)
            for _, fold_rows in self._rows.groupby("fold")
        ]
        return np.stack(folds, axis=1)

    def resample_out_of_bag(self, metric: str) -> Array:
        """Return a ranking metric on the groups that each resample did not draw."""
        return self._resample_metric(metric, self._rows, self._draw_counts == 0)

    def _resample_metric(self, metric: str, rows: pd.DataFrame, group_weights: Array) -> Array:
        predictions = self._split_by_model(rows)
        chunks = [
            np.array([model.compute_ranking_metric(metric, weights) for model in predictions])
            for weights in self._iterate_weights(rows, group_weights)
        ]
        return np.hstack(chunks)

    def _split_by_model(self, rows: pd.DataFrame) -> list[Predictions]:
        return [Predictions.from_rows(part, self._target) for _, part in rows.groupby("model")]

    def _iterate_weights(self, rows: pd.DataFrame, group_weights: Array) -> Iterator[Array]:
        """Yield the weights of one model's rows, for as many resamples at once as memory allows."""
        group_indices = rows.loc[rows["model"] == self.models[0], "group_index"].to_numpy()
        chunk_size = max(1, _MAX_WEIGHTS_IN_MEMORY // len(group_indices))
        for start in range(0, len(group_weights), chunk_size):
            yield np.asfortranarray(group_weights[start : start + chunk_size, group_indices], float)


def compute_variance(resampled_values: Array) -> float:
    """Return the variance of the resamples in which a metric is defined, or NaN."""
    defined_values = resampled_values[~np.isnan(resampled_values)]
    return float(defined_values.var(ddof=1)) if len(defined_values) > 1 else np.nan
