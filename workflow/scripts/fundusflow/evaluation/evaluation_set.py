"""A set of test data with every model's predictions on it, at one unit of analysis."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import pandas as pd

from fundusflow.common.arrays import Array
from fundusflow.evaluation.estimates import estimate_metrics
from fundusflow.evaluation.metric_tables import compute_metrics_by
from fundusflow.evaluation.resampling import RESAMPLE_COUNT, GroupBootstrap
from fundusflow.evaluation.settings import AnalysisUnit
from fundusflow.evaluation.shape import FIXED_MODELS, SplitShape
from fundusflow.evaluation.units import aggregate_to_unit
from fundusflow.scoring.intervals import Estimate
from fundusflow.scoring.targets import Target

SetKind = Literal["own", "official", "external", "held_out"]


@dataclass(frozen=True, eq=False)
class EvaluationSet:
    """The study's own folds, an official test split, an external dataset or the held-out set."""

    name: str
    kind: SetKind
    target: Target
    image_rows: pd.DataFrame
    """The predictions for each image, after `join_image_metadata`."""
    analysis_unit: AnalysisUnit = "image"
    shape: SplitShape = FIXED_MODELS
    resample_count: int = RESAMPLE_COUNT

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The predictions for each unit of analysis."""
        return aggregate_to_unit(self.image_rows, self.analysis_unit, self.target)

    @cached_property
    def rows_by_model(self) -> dict[str, pd.DataFrame]:
        """Each model's part of `rows`, in the order of the models' names."""
        return {str(model): rows for model, rows in self.rows.groupby("model")}

    @cached_property
    def fold_metrics(self) -> pd.DataFrame:
        """Every metric, by model and fold."""
        return compute_metrics_by(self.rows, ["model", "fold"], self.target)

    @cached_property
    def pooled_metrics(self) -> pd.DataFrame:
        """Every metric with all folds together, indexed by model."""
        return compute_metrics_by(self.rows, ["model"], self.target).set_index("model")

    @cached_property
    def bootstrap(self) -> GroupBootstrap:
        """The resamples that all models share."""
        return GroupBootstrap(self.rows, self.target, self.resample_count)

    @cached_property
    def resampled_metrics(self) -> dict[str, dict[str, Array]]:
        """The pooled values in each resample, by model and metric."""
        resampled = self.bootstrap.resample_metrics()
        return {
            model: {metric: values[index] for metric, values in resampled.items()}
            for index, model in enumerate(self.bootstrap.models)
        }

    def estimate_metrics(self, model: str) -> dict[str, Estimate]:
        """Return every pooled metric of `model` with its interval."""
        rows = self.rows_by_model[model]
        return estimate_metrics(rows, self.target, self.resampled_metrics[model])

    def select_images(self, model: str) -> pd.DataFrame:
        """Return the predictions of `model` for each image."""
        return self.image_rows[self.image_rows["model"] == model]

    def get_key_columns(self) -> dict[str, str]:
        """Return the columns that identify this set in a table."""
        return {"dataset": self.name, "analysis_unit": self.analysis_unit}
