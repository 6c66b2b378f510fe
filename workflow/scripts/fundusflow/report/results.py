"""A study's finished tables, read once for all the sections of its report."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from fundusflow.common.files import read_json
from fundusflow.config.study import Study
from fundusflow.evaluation.ranking import get_winner
from fundusflow.evaluation.shape import SplitShape
from fundusflow.evaluation.table_files import read_statistics_table
from fundusflow.evaluation.training_overlap import read_excluded_image_ids
from fundusflow.fitting.head import Head
from fundusflow.jobs.job_records import JobRecord, collect_lineage
from fundusflow.model_directory.metadata import METADATA_FILE
from fundusflow.report.data_flow import ImageUsage
from fundusflow.report.files import StudyFiles
from fundusflow.report.set_results import SetResults
from fundusflow.report.sources import Source
from fundusflow.scoring.baselines import BASELINES
from fundusflow.scoring.targets import Target
from fundusflow.scoring.wording import get_referral_auc_name
from fundusflow.splits.settings import FINAL
from fundusflow.tables.csv_files import read_table

_COSTLY_RULES = ("features", "fit", "train")


@dataclass(frozen=True)
class Results:
    """Looks values up in a study's files. It computes no statistic."""

    study: Study
    sources: list[Source]
    files: StudyFiles

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables of the rule `statistics`, by name without the extension."""
        paths = (path for path in self.files.statistics if path.suffix == ".csv")
        return {path.stem: read_statistics_table(path) for path in paths}

    @cached_property
    def sets(self) -> list[SetResults]:
        """The study's own test data, followed by each set that the final models were tested on."""
        first_rows = self.tables["screening"].drop_duplicates("dataset").to_dict("records")
        return [
            SetResults(row["dataset"], row["kind"], row["analysis_unit"], self.target, self.tables)
            for row in first_rows
        ]

    @property
    def own_set(self) -> SetResults:
        """The test data on which the models were ranked."""
        return self.sets[0]

    @cached_property
    def external_clearance(self) -> pd.DataFrame:
        """How many photographs of each external dataset the shipped model would clear."""
        path = self.files.external_clearance
        return read_statistics_table(path) if path else pd.DataFrame(columns=["dataset"])

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The rows of predictions.csv, without the images that the statistics exclude."""
        rows = read_table(self.files.predictions)
        (overlap_path,) = (
            path for path in self.files.statistics if path.stem == "training_overlap"
        )
        return rows[~rows["image_id"].isin(read_excluded_image_ids(self.files.seen, overlap_path))]

    @cached_property
    def cohort(self) -> pd.DataFrame:
        """The rows of cohort.csv."""
        return read_table(self.files.cohort)

    @cached_property
    def splits(self) -> pd.DataFrame:
        """The rows of splits.csv."""
        return read_table(self.files.splits)

    @cached_property
    def use(self) -> ImageUsage:
        """The tables that say what became of each usable image."""
        return ImageUsage(self.cohort, read_table(self.files.left_out), self.splits)

    @cached_property
    def own_images(self) -> pd.DataFrame:
        """The cohort's images that are not external."""
        return self.cohort[self.cohort["role"] != "external"]

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """The leaderboard, indexed by model."""
        return self.tables["leaderboard"].set_index("model", drop=False).rename_axis(None)

    @cached_property
    def shape(self) -> SplitShape:
        """The numbers of folds and repeats."""
        return SplitShape.from_splits(self.splits)

    @cached_property
    def histories(self) -> pd.DataFrame:
        """The networks' epochs, in the folds that were tested."""
        tables = [read_table(path, text=("model",)) for path in self.files.histories]
        return pd.concat(tables).query(f"fold != {FINAL}") if tables else pd.DataFrame()

    @cached_property
    def fits(self) -> dict[str, dict[str, Any]]:
        """The values `chosen` and any fuzzy `rules`, by classifier's model and fold."""
        return {name: read_json(path) for name, path in self.files.details.items()}

    @cached_property
    def jobs(self) -> dict[str, list[JobRecord]]:
        """The records of each model's feature, fit and training jobs."""
        return {
            name: [job for job in collect_lineage(files).values() if job["rule"] in _COSTLY_RULES]
            for name, files in self.files.scores.items()
        }

    @cached_property
    def winner(self) -> str:
        """The best model that is not a baseline."""
        return get_winner(self.leaderboard)

    @cached_property
    def contenders(self) -> list[str]:
        """The models that are not baselines, from the best."""
        return [model for model in self.leaderboard.index if model not in BASELINES]

    @cached_property
    def fitted(self) -> list[str]:
        """The contenders that were not imported, and so can be run on other images."""
        return [model for model in self.contenders if model not in self.study.imported]

    @cached_property
    def shipped(self) -> str | None:
        """The model in the model directory: the winner, or else the best that can be stored."""
        return self._model_metadata.get("name")

    @cached_property
    def shipped_thresholds(self) -> list[float]:
        """The threshold of each member of the shipped model."""
        heads = (self.files.model / member["head"] for member in self._model_metadata["members"])
        return [float(Head.load_fitted(path).state["threshold"]) for path in heads]

    @cached_property
    def winner_rows(self) -> pd.DataFrame:
        """The winner's predictions, with a row for each image and repeat."""
        return self.select_rows(self.winner)

    @cached_property
    def tested_images(self) -> pd.DataFrame:
        """The cohort's rows for `winner_rows`, in its order."""
        return self.cohort.set_index("image_id").loc[self.winner_rows["image_id"]].reset_index()

    @property
    def image_count(self) -> int:
        """The number of the study's own images that were tested."""
        return self.winner_rows["image_id"].nunique()

    @property
    def is_public(self) -> bool:
        """Whether every dataset allows the report to show values that could identify someone."""
        return all(source.show_images for source in self.sources)

    @property
    def target(self) -> Target:
        """What the study predicts."""
        return self.study.target

    @property
    def metric(self) -> str:
        """The ranking metric."""
        return self.study.ranking.metric

    @property
    def auc(self) -> str:
        """The name of the AUC for the decision to refer."""
        return get_referral_auc_name(self.target)

    @property
    def fold_count(self) -> int:
        """The number of folds, of all repeats together."""
        return self.shape.fold_count

    def find_set(self, kind: str) -> SetResults | None:
        """Return the first set of test data of a `kind`, such as `official`, if there is one."""
        return next((test_set for test_set in self.sets if test_set.kind == kind), None)

    def select_rows(self, model: str) -> pd.DataFrame:
        """Return a model's rows of predictions.csv."""
        return self.predictions[self.predictions["model"] == model].reset_index(drop=True)

    def get_thresholds(self, model: str) -> "pd.Series[float]":
        """Return the threshold in each fold, for a model that is not an ensemble."""
        rows = self.select_rows(model)
        return (rows["score"] - rows["margin"]).groupby(rows["fold"]).first().round(9)

    def get_metric(self, model: str, metric: str) -> float:
        """Return a pooled metric on the study's own test data."""
        return float(self.leaderboard[metric][model])

    def get_fold_statistic(self, statistic: str, metric: str) -> "pd.Series[float]":
        """Return a column of fold_summary.csv, such as `mean`, indexed by model."""
        summary = self.tables["fold_summary"]
        return summary[summary["metric"] == metric].set_index("model")[statistic]

    @cached_property
    def _model_metadata(self) -> dict[str, Any]:
        path = self.files.model / METADATA_FILE
        return dict(read_json(path)) if path.is_file() else {}
