"""replication.csv: each value that the recipe's paper published, with this study's value."""

from functools import cache, cached_property

import numpy as np
import pandas as pd

from fundusflow.evaluation.curves import tabulate_confusion
from fundusflow.evaluation.evaluation_set import EvaluationSet
from fundusflow.evaluation.leaderboard import CLUSTER_COLUMNS
from fundusflow.evaluation.metric_tables import Predictions, summarize_folds
from fundusflow.evaluation.published import PublishedValue
from fundusflow.evaluation.study_analysis import StudyAnalysis
from fundusflow.scoring.intervals import Estimate

_COLUMNS = [*PublishedValue._fields, "measured", "low", "high", "published_dataset", "dataset"]
_CONFUSION_CELLS = ("true_negatives", "false_positives", "false_negatives", "true_positives")
"""In the order of the rows of a two-class confusion table."""


def tabulate_replication(analysis: StudyAnalysis) -> pd.DataFrame:
    """Return the paper's values. `measured` is empty where the study has no such value."""
    settings, measurements, records = analysis.settings, _Measurements(analysis), []
    datasets = {"published_dataset": settings.paper.data, "dataset": settings.dataset}
    for table in settings.paper.tables:
        for value in table.list_values():
            records.append(value._asdict() | measurements.measure(value) | datasets)
    numeric_columns = dict.fromkeys(["published", "measured", "low", "high"], float)
    return pd.DataFrame(records, columns=_COLUMNS).astype(numeric_columns)


def tabulate_stage_clusters(analysis: StudyAnalysis) -> pd.DataFrame:
    """Return the Scott-Knott clusters of each stage of selection.csv, under two designs."""
    records = []
    for stage_name, stage in analysis.selection.groupby("stage_name", sort=False):
        clusters = analysis.ranking.tabulate_clusters(list(stage["model"]))
        records += clusters.assign(stage_name=stage_name).to_dict("records")
    return pd.DataFrame(records, columns=["stage_name", *CLUSTER_COLUMNS])


class _Measurements:
    """Finds the study's counterpart of a published value."""

    def __init__(self, analysis: StudyAnalysis) -> None:
        self._analysis = analysis
        self._estimate_metrics = cache(_estimate_metrics_and_counts)

    def measure(self, value: PublishedValue) -> dict[str, float]:
        """Return the column `measured`, with `low` and `high` if it has an interval."""
        own_set = self._analysis.own_set
        if value.statistic == "stage":
            return self._get_stage_value(value)
        if value.statistic.startswith("fold_"):
            return self._get_fold_statistic(value)
        # The study's predictions do not cover its training images.
        sets = {"pooled": own_set, "official": self._official_set, "training": None}
        evaluation_set = sets[value.statistic]
        if evaluation_set is None or value.model not in evaluation_set.rows_by_model:
            return {}
        estimate = self._estimate_metrics(evaluation_set, value.model).get(value.metric)
        if estimate is None:
            return {}
        return {"measured": estimate.value, "low": estimate.low, "high": estimate.high}

    def _get_stage_value(self, value: PublishedValue) -> dict[str, float]:
        selection = self._analysis.selection
        is_match = (selection["stage_name"] == value.stage_name) & (
            selection["model"] == value.model
        )
        matches = selection.loc[is_match, value.metric].dropna()
        return {"measured": float(matches.iloc[0])} if len(matches) else {}

    def _get_fold_statistic(self, value: PublishedValue) -> dict[str, float]:
        column = value.statistic.removeprefix("fold_")
        if column != "mean" and self._analysis.own_set.shape.fold_count == 1:
            return {}
        return {"measured": self._fold_summary[column].get((value.model, value.metric), np.nan)}

    @cached_property
    def _fold_summary(self) -> pd.DataFrame:
        summary = summarize_folds(self._analysis.own_set.fold_metrics)
        return summary.set_index(["model", "metric"])

    @cached_property
    def _official_set(self) -> EvaluationSet | None:
        for evaluation_set in self._analysis.evaluation_sets:
            if evaluation_set.kind == "official":
                return evaluation_set
        # Under `split: official`, the study's own test data is the official test split.
        tested_images = self._analysis.select_images(self._analysis.own_set.image_rows)
        return self._analysis.own_set if (tested_images["role"] == "test").all() else None


def _estimate_metrics_and_counts(evaluation_set: EvaluationSet, model: str) -> dict[str, Estimate]:
    estimates = evaluation_set.estimate_metrics(model)
    predictions = Predictions.from_rows(evaluation_set.rows_by_model[model], evaluation_set.target)
    counts = tabulate_confusion(predictions)["count"]
    if len(counts) == len(_CONFUSION_CELLS):
        for name, count in zip(_CONFUSION_CELLS, counts, strict=True):
            estimates[name] = Estimate(value=count, low=np.nan, high=np.nan)
    return estimates
