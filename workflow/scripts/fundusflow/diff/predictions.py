"""Compare the predictions of two runs on one set of test images."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from fundusflow.datasets.manifest import FAULT
from fundusflow.diff.inputs import pair_rows
from fundusflow.evaluation.differences import Difference, PairedTests
from fundusflow.evaluation.evaluation_set import EvaluationSet
from fundusflow.evaluation.settings import AnalysisUnit
from fundusflow.evaluation.shape import FIXED_MODELS, SplitShape
from fundusflow.evaluation.table_files import read_statistics_table
from fundusflow.evaluation.units import choose_unit, join_image_metadata
from fundusflow.provenance.record import Provenance, read_provenance
from fundusflow.provenance.scored_sets import STUDY, read_cohort, read_scored_sets
from fundusflow.scoring.baselines import BASELINES
from fundusflow.scoring.targets import Target
from fundusflow.scoring.wording import REFERRAL, get_referral_auc_name
from fundusflow.tables.csv_files import read_table

_COMPARED_COLUMNS = ("truth", "score", "predicted", "refer")


@dataclass(frozen=True)
class Run:
    """The files of a study, of an export, or of a run in a study's history."""

    directory: Path

    @cached_property
    def provenance(self) -> Provenance:
        """The run's provenance record."""
        return read_provenance(self.directory)

    @cached_property
    def target(self) -> Target:
        """What the run's models predict."""
        return Target.model_validate(self.provenance.settings["study"]["target"])

    @cached_property
    def cohort(self) -> pd.DataFrame:
        """The run's images."""
        cohort = read_cohort(self.directory)
        return cohort if FAULT in cohort else cohort.assign(**{FAULT: ""})  # Format 1 lacks it.

    @cached_property
    def scored_sets(self) -> dict[str, pd.DataFrame]:
        """The predictions on each set of test images, without the baselines'."""
        return {
            name: rows[~rows["model"].isin(BASELINES)].sort_values(["model", "fold"], kind="stable")
            for name, rows in read_scored_sets(self.directory).items()
        }

    @cached_property
    def shape(self) -> SplitShape:
        """The sizes of the run's folds."""
        return SplitShape.from_splits(read_table(self.directory / "splits.csv"))

    @cached_property
    def ranked_models(self) -> list[str]:
        """The models of the leaderboard from the best, without the baselines."""
        leaderboard = read_statistics_table(self.directory / "leaderboard.csv")
        return [model for model in leaderboard["model"] if model not in BASELINES]

    def select_predictions(self, set_name: str, model: str) -> pd.DataFrame:
        """Return one model's rows on one set of test images."""
        rows = self.scored_sets[set_name]
        return rows[rows["model"] == model]


@dataclass(frozen=True)
class MetricChange:
    """A metric's value in each run, and the second minus the first."""

    metric: str
    first_value: float
    second_value: float
    change: Difference
    """It has an interval only if the runs made different predictions for the same images."""


@dataclass(frozen=True)
class ModelChange:
    """How a model of the second run differs from a model of the first, on one set of images."""

    set_name: str
    first_model: str
    second_model: str
    analysis_unit: AnalysisUnit
    has_same_images: bool
    paired_count: int
    """The number of predictions that both runs made for the same photograph."""
    changed_decision_count: int
    """The paired predictions whose decision to refer differs."""
    changed_class_count: int
    moved_count: int
    """The paired predictions that were made in another fold."""
    max_score_change: float
    metric_changes: list[MetricChange]


def compare_model(
    first: Run, second: Run, set_name: str, first_model: str, second_model: str
) -> ModelChange:
    """Compare two models' predictions. Each is scored against the labels of its own run."""
    first_rows = first.select_predictions(set_name, first_model)
    second_rows = second.select_predictions(set_name, second_model)
    pairs = pair_rows(first_rows, second_rows, keys=["sha256"])
    has_same_images = len(pairs) == len(first_rows) == len(second_rows)
    first_images = _join_cohort(first_rows, first).assign(model="a")
    second_images = _join_cohort(second_rows, second).assign(model="b")
    requested_unit = second.provenance.settings["study"].get("analysis_unit", "image")
    unit = choose_unit(pd.concat([first_images, second_images]), requested_unit)

    def build_set(image_rows: pd.DataFrame) -> EvaluationSet:
        return EvaluationSet(
            name=set_name,
            kind="own" if set_name == STUDY else "external",
            target=second.target,
            image_rows=image_rows,
            analysis_unit=unit,
            shape=second.shape if set_name == STUDY else FIXED_MODELS,
        )

    first_values = build_set(first_images).pooled_metrics.iloc[0]
    second_values = build_set(second_images).pooled_metrics.iloc[0]
    paired_set = None
    is_changed = any(_count_changes(pairs, column) for column in _COMPARED_COLUMNS)
    if has_same_images and is_changed:
        paired_set = build_set(_stack_pairs(pairs, second_rows, second))
    ranking_metric = second.provenance.settings["study"]["ranking"]["metric"]
    metric_changes = []
    for metric in dict.fromkeys([ranking_metric, get_referral_auc_name(second.target), *REFERRAL]):
        first_value, second_value = float(first_values[metric]), float(second_values[metric])
        change = Difference(second_value - first_value)
        if paired_set:
            change = PairedTests(paired_set, metric).compare("b", reference="a")
        metric_changes.append(MetricChange(metric, first_value, second_value, change))
    score_changes = (pairs["score_a"] - pairs["score_b"]).abs().dropna().to_numpy()
    return ModelChange(
        set_name=set_name,
        first_model=first_model,
        second_model=second_model,
        analysis_unit=unit,
        has_same_images=has_same_images,
        paired_count=len(pairs),
        changed_decision_count=_count_changes(pairs, "refer"),
        changed_class_count=_count_changes(pairs, "predicted"),
        moved_count=_count_changes(pairs, "fold"),
        max_score_change=float(np.max(score_changes, initial=0)),
        metric_changes=metric_changes,
    )


def _join_cohort(rows: pd.DataFrame, run: Run) -> pd.DataFrame:
    return join_image_metadata(rows.drop(columns="patient"), run.cohort)


def _stack_pairs(pairs: pd.DataFrame, second_rows: pd.DataFrame, second: Run) -> pd.DataFrame:
    """Return the predictions as the models `a` and `b`, on the second run's ids and folds."""
    columns = second_rows.columns.drop("sha256")
    tables = []
    for side in ("a", "b"):
        names = {f"{column}_{side}": column for column in columns}
        rows = pairs.filter(items=list(names)).rename(columns=names)
        tables.append(rows.assign(model=side, image_id=pairs["image_id_b"], fold=pairs["fold_b"]))
    return _join_cohort(pd.concat(tables), second)


def _count_changes(pairs: pd.DataFrame, column: str) -> int:
    return int((pairs[f"{column}_a"].fillna(-1) != pairs[f"{column}_b"].fillna(-1)).sum())
