"""A study's predictions, divided into its sets of test data, with what its tables share."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import pandas as pd

from fundusflow.common.errors import UserError, format_first_items
from fundusflow.evaluation import training_overlap
from fundusflow.evaluation.evaluation_set import EvaluationSet, SetKind
from fundusflow.evaluation.leaderboard import StudyRanking
from fundusflow.evaluation.selection import select_in_stages
from fundusflow.evaluation.settings import HELD_OUT_TEST, OFFICIAL_TEST, AnalysisSettings
from fundusflow.evaluation.shape import FIXED_MODELS, SplitShape
from fundusflow.evaluation.units import check_unit_is_known, choose_unit, join_image_metadata
from fundusflow.scoring.baselines import BASELINES
from fundusflow.tables.csv_files import read_table


@dataclass(frozen=True)
class AnalysisInputs:
    """The files that a study's statistics are computed from."""

    predictions: Path
    protocols: Path
    splits: Path
    cohort: Path
    external: Path | None = None
    held_out_predictions: Path | None = None
    held_out_cohort: Path | None = None
    seen: Path | None = None

    @classmethod
    def from_directory(cls, study_directory: Path) -> Self:
        """Find the files in a finished study's directory."""

        def find_optional(name: str) -> Path | None:
            path = study_directory / f"{name}.csv"
            return path if path.is_file() else None

        return cls(
            predictions=study_directory / "predictions.csv",
            protocols=study_directory / "protocols.csv",
            splits=study_directory / "splits.csv",
            cohort=study_directory / "cohort.csv",
            external=find_optional("external"),
            held_out_predictions=find_optional("held_out_predictions"),
            held_out_cohort=find_optional("held_out_cohort"),
            seen=find_optional("seen"),
        )


@dataclass(frozen=True)
class ScreenedSet:
    """A set's predictions, after excluding what overlaps a bundled backbone's training data."""

    name: str
    kind: SetKind
    predictions: pd.DataFrame
    overlaps: list[training_overlap.BackboneOverlap]


@dataclass(frozen=True)
class StudyAnalysis:
    """Reads each input once, and computes each shared result once."""

    inputs: AnalysisInputs
    settings: AnalysisSettings

    @cached_property
    def cohort(self) -> pd.DataFrame:
        """The rows of cohort.csv, with those of the held-out test set if it was tested."""
        paths = [self.inputs.cohort, self.inputs.held_out_cohort]
        tables = [read_table(path) for path in paths if path]
        return pd.concat(tables, ignore_index=True).fillna("") if tables[1:] else tables[0]

    @cached_property
    def splits(self) -> pd.DataFrame:
        """The rows of splits.csv."""
        return read_table(self.inputs.splits)

    @cached_property
    def protocols(self) -> pd.DataFrame:
        """The rows of protocols.csv."""
        return read_table(self.inputs.protocols)

    @cached_property
    def seen(self) -> pd.DataFrame:
        """The rows of seen.csv."""
        return training_overlap.read_seen_images(self.inputs.seen)

    @cached_property
    def screened_sets(self) -> list[ScreenedSet]:
        """The study's own test data, followed by each set that the final models were tested on."""
        own_data = self._screen_set(
            self.settings.dataset, "own", read_table(self.inputs.predictions)
        )
        sets = [own_data]

        def add_set(name: str, kind: SetKind, predictions: pd.DataFrame) -> None:
            ranked_rows = training_overlap.drop_excluded_models(predictions, own_data.overlaps)
            sets.append(self._screen_set(name, kind, ranked_rows))

        official = self.protocols[self.protocols["protocol"] == "official"]
        if len(official):
            add_set(OFFICIAL_TEST, "official", official)
        if self.inputs.held_out_predictions:
            add_set(HELD_OUT_TEST, "held_out", read_table(self.inputs.held_out_predictions))
        if self.inputs.external:
            for name, predictions in read_table(self.inputs.external).groupby("dataset"):
                add_set(str(name), "external", predictions)
        return sets

    @cached_property
    def own_set(self) -> EvaluationSet:
        """The study's own test data, on which its models are ranked."""
        own_data = self.screened_sets[0]
        if own_data.overlaps and not _has_contender(own_data.predictions):
            raise UserError(_describe_total_overlap(own_data.overlaps))
        reference = self.settings.reference
        if own_data.overlaps and reference and reference not in set(own_data.predictions["model"]):
            raise UserError(
                f"reference: {reference} cannot be compared, because its backbone was trained on"
                " most of the test images, which seen.csv lists. Choose another model."
            )
        check_unit_is_known(self.select_images(own_data.predictions), self.settings.analysis_unit)
        shape = SplitShape.from_splits(self.splits)
        return self._build_set(own_data.name, own_data.kind, own_data.predictions, shape)

    @cached_property
    def evaluation_sets(self) -> list[EvaluationSet]:
        """`own_set`, followed by each other set on which a ranked model can be scored."""
        sets = [self.own_set]
        for screened in self.screened_sets[1:]:
            if _has_contender(screened.predictions):
                sets.append(self._build_set(screened.name, screened.kind, screened.predictions))
        return sets

    @cached_property
    def screened_protocols(self) -> pd.DataFrame:
        """The rows of protocols.csv, with the same exclusions as `own_set`."""
        overlaps = self.screened_sets[0].overlaps
        return training_overlap.apply_exclusions(self.protocols, overlaps)

    @cached_property
    def ranking(self) -> StudyRanking:
        """The ranking of the models on `own_set`."""
        return StudyRanking(self.own_set, self.settings.ranking)

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """Every model with its cluster, rank and pooled metrics, from the best."""
        return self.ranking.rank()

    @cached_property
    def selection(self) -> pd.DataFrame:
        """The hybrids' selection in stages."""
        settings, ranked_models = self.settings, self.own_set.rows_by_model
        hybrids = {name: parts for name, parts in settings.hybrids.items() if name in ranked_models}
        networks = [name for name in settings.networks if name in ranked_models]
        return select_in_stages(self.ranking.rank, hybrids, networks)

    def list_models(self, evaluation_set: EvaluationSet) -> list[str]:
        """Return the models that were tested on a set, in the order of the leaderboard."""
        return [name for name in self.leaderboard["model"] if name in evaluation_set.rows_by_model]

    def list_contenders(self, evaluation_set: EvaluationSet) -> list[str]:
        """Return `list_models` without the baselines."""
        return [name for name in self.list_models(evaluation_set) if name not in BASELINES]

    def select_images(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """Return the cohort's rows for the images in `predictions`."""
        return self.cohort[self.cohort["image_id"].isin(predictions["image_id"].unique())]

    def _screen_set(self, name: str, kind: SetKind, predictions: pd.DataFrame) -> ScreenedSet:
        backbones_by_model = self.settings.bundled_backbones
        overlaps = training_overlap.find_overlaps(predictions, self.seen, backbones_by_model)
        remaining_rows = training_overlap.apply_exclusions(predictions, overlaps)
        return ScreenedSet(name, kind, remaining_rows, overlaps)

    def _build_set(
        self, name: str, kind: SetKind, predictions: pd.DataFrame, shape: SplitShape = FIXED_MODELS
    ) -> EvaluationSet:
        image_rows = join_image_metadata(predictions, self.cohort)
        return EvaluationSet(
            name=name,
            kind=kind,
            target=self.settings.target,
            image_rows=image_rows,
            analysis_unit=choose_unit(image_rows, self.settings.analysis_unit),
            shape=shape,
        )


def _has_contender(predictions: pd.DataFrame) -> bool:
    return not predictions["model"].isin(BASELINES).all()


def _describe_total_overlap(overlaps: list[training_overlap.BackboneOverlap]) -> str:
    causes = [
        f"`{overlap.backbone}` was trained on {len(overlap.seen_image_ids):,} of the"
        f" {overlap.image_count:,} test images or on their patients, which excludes"
        f" {format_first_items(overlap.models)}"
        for overlap in overlaps
        if overlap.action == training_overlap.MODELS_EXCLUDED
    ]
    return (
        f"No model can be ranked on these images: {'; '.join(causes)}. seen.csv lists the images."
        " Use a dataset that the backbone was not trained on, or add another backbone."
    )
