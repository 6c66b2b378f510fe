"""The job that tests one model on a study's held-out test set."""

from dataclasses import dataclass
from typing import Self

from fundusflow.common.errors import UserError, format_unknown_name
from fundusflow.planning.job import Input
from fundusflow.planning.model_jobs import EmbedJob, FeaturesJob, ModelFitJob
from fundusflow.planning.split_jobs import CohortJob
from fundusflow.planning.study_jobs.base import HeadLoadingJob
from fundusflow.planning.study_plan import StudyPlan
from fundusflow.scoring.targets import Target
from fundusflow.scoring.thresholds import ThresholdAim


@dataclass(frozen=True, kw_only=True)
class HeldOutTestJob(HeadLoadingJob):
    """Score `test_model`, as it would be shipped, on the held-out patients."""

    rule = "held_out_test"
    step = "fitting.external:score_held_out"

    held_out: Input[CohortJob]
    heads: Input[dict[str, ModelFitJob]]
    features: Input[dict[str, list[list[EmbedJob] | list[FeaturesJob]]]]
    test_model: str
    ensembles: dict[str, tuple[str, list[str]]]
    target: Target
    threshold_aim: ThresholdAim

    @classmethod
    def create(cls, study: StudyPlan) -> Self | None:
        """Return the job, or None unless `test_model` is set."""
        test_model, models = study.settings.test_model, study.models
        if test_model is None:
            return None
        ensembles, members = {}, [test_model]
        if test_model in models.ensembles:
            ensembles = {test_model: models.ensembles[test_model]}
            _, members = models.ensembles[test_model]
        elif test_model not in models.fitted:
            problem = format_unknown_name(
                "fitted model", test_model, [*models.fitted, *models.ensembles]
            )
            raise UserError(f"test_model: {problem}")
        return cls(
            study=study,
            held_out=study.splits.cohort,
            heads={name: study.heads[name] for name in members},
            features={
                name: study.planner.plan_shipped_features(
                    models.fitted[name], study.splits, study.own_crops
                )
                for name in members
            },
            test_model=test_model,
            ensembles=ensembles,
            target=study.settings.target,
            threshold_aim=study.settings.threshold_aim,
        )
