"""The settings of one study."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from fundusflow import builtin
from fundusflow.common.settings import Name, OneOrMore, Settings
from fundusflow.config.target import resolve_target
from fundusflow.evaluation.settings import AnalysisUnit, Ranking, Subgroup
from fundusflow.fitting.settings import Classifier, ImportedModel
from fundusflow.fuzzy.settings import Fuzzy
from fundusflow.images.settings import Augment, Preprocess
from fundusflow.networks.settings import FROM_SCRATCH, PIXELS, Backbone
from fundusflow.scoring.targets import TARGETS, Target
from fundusflow.scoring.thresholds import ThresholdAim
from fundusflow.splits.settings import Flaw, Split
from fundusflow.training.settings import Training

Names = Annotated[tuple[str, ...], OneOrMore]
Backbones = Annotated[tuple[Backbone, ...], OneOrMore]


class Ensemble(Settings):
    """A model that combines the predictions of other models."""

    method: Literal["average", "vote"] = "average"
    """Average the members' probabilities, or take a majority vote."""
    members: Names = ()
    """Models of the study, as named in results. By default, all that rest on a pretrained
    backbone, other than fuzzy systems."""


class Grader(Settings):
    """One classifier on the concatenated features of several backbones."""

    backbones: Annotated[tuple[Backbone, ...], OneOrMore, Field(min_length=1)]
    """Frozen backbones whose features are joined."""
    finetuned: bool = False
    """Also join the features of the first network under `finetune`, as trained in each fold."""
    classifier: Classifier = Classifier(name="ordinal")
    """The head on the joined features."""


class Study(Settings):
    """A comparison of models on one cohort, with one target and one split."""

    recipe: str = "hybrid"
    """`hybrid`, `fuzzy`, `small_cnn`, `efficientnet_b3`, `graham_ablation`, `grader`,
    `grader_light` or `grader_gpu`. It supplies every key that the study leaves out."""
    dataset: Annotated[Names, Field(min_length=1)]
    """The dataset, or a list of them to pool. Needless if there is only one."""
    target: Annotated[Target, BeforeValidator(resolve_target)] = TARGETS["referable"]
    """`referable` (grade 2 or more; the default), `any_dr` (1 or more), `grade` (0 to 4), or
    classes of your own."""
    preprocess: Annotated[tuple[Preprocess, ...], OneOrMore, Field(min_length=1)] = ("graham",)
    """`graham`, `even` (one lighting, colour and contrast for all), `crop`, `median` (crop, then a
    median filter) or `none` (resize only). A list runs every model on each, as `MODEL@PREPROCESS`,
    and compares them in pairs."""
    split: Split = Split(folds=5)
    """How images are split; the same for every model."""
    test_model: str | None = None
    """The one model or ensemble to test on the patients that `split.test_fraction` holds out. Set
    it only when you have finished comparing models."""
    backbones: Backbones = ()
    """Frozen backbones, each paired with every classifier. In a `hybrid` study, naming your own
    also drops the recipe's `finetune` list."""
    classifiers: Annotated[tuple[Classifier, ...], OneOrMore] = ()
    """Classifiers for the frozen backbones."""
    finetune: Backbones = ()
    """Networks trained end to end, written like `backbones`."""
    training: Training = Training()
    """How those networks are trained."""
    augment: Augment = Augment(views=0)
    """Alterations of training images, or `none`."""
    fuzzy: Fuzzy = Fuzzy()
    """The fuzzy systems' rules and tuning."""
    grader: Grader | None = None
    """One model, named `grader`, on the joined features of several backbones."""
    baselines: Annotated[tuple[Literal["builtin"], ...], OneOrMore] = ()
    """`[builtin]` adds the pretrained grader, which is scored without being fitted on the study."""
    ensembles: Annotated[dict[Name, Ensemble], BeforeValidator(lambda value: value or {})] = {}  # noqa: RUF012
    """Ensembles by name."""
    imported: dict[Name, ImportedModel] = {}  # noqa: RUF012
    """Predictions made elsewhere, by the name under which to rank them beside the study's own."""
    reference: str | None = None
    """A model to compare each of the others with, in comparisons.csv."""
    learning_curve: Annotated[tuple[Annotated[float, Field(gt=0, le=1)], ...], OneOrMore] = ()
    """Shares of the training patients on which every model is fitted again."""
    ranking: Ranking = Ranking()
    """How models are clustered and ranked."""
    analysis_unit: AnalysisUnit = "image"
    """What every metric, interval, ranking and comparison counts: `image`, `eye` or `patient`."""
    prevalence: float | None = Field(None, gt=0, lt=1)
    """The share of diseased in the population, for predictive values, referrals per 1,000 and the
    decision curve. By default, that of the test data."""
    subgroups: Annotated[tuple[Subgroup, ...], OneOrMore] = ()
    """Columns of the label table by which to break the results down, as in
    `[camera, {age: [40, 60]}]`. By default, every column with a few common values."""
    readers: Names = ()
    """Columns of the label table that hold people's grades, to compare with the reference and with
    the best model."""
    sensitivity: float = Field(0.9, gt=0, lt=1)
    """The sensitivity that referral thresholds aim for, inside the training data."""
    enough_specificity: float | None = Field(None, gt=0, lt=1)
    """Where that leaves a higher specificity than this, the threshold is lowered until it does
    not, as a margin for milder disease and other cameras. The `grader` recipes set 0.9."""
    specificity: float | None = Field(None, gt=0, lt=1)
    """The specificity that referral thresholds aim for instead. `sensitivity` and
    `enough_specificity` then have no effect."""
    external: Names = ()
    """Datasets on which every model is scored as it would be shipped, thresholds included."""
    leakage_audit: bool | str = False
    """A model to rerun under flawed protocols, or `true` for the study's first."""
    leakage_protocols: Annotated[tuple[Flaw, ...], OneOrMore, Field(min_length=1)] = (
        "folds_by_image",
        "oversample_first",
        "augment_first",
    )
    """The protocols of that audit. `augmented_oversample_first` fills the smaller classes with
    augmented copies before the split. `resample_first` draws equal classes before the split, which
    leave `training.balance` images of each to train on. A recipe adds its paper's protocol."""
    seed: int = Field(0, ge=0, lt=2**31)
    """The seed of classifiers, networks and balancing."""

    @property
    def baseline_backbones(self) -> tuple[Backbone, ...]:
        """The frozen backbones that `baselines` need."""
        return (Backbone.model_validate(builtin.BACKBONE),) if self.baselines else ()

    @property
    def threshold_aim(self) -> ThresholdAim:
        """The operating point that referral thresholds are chosen for."""
        return ThresholdAim(
            sensitivity=self.sensitivity,
            enough_specificity=self.enough_specificity,
            specificity=self.specificity,
        )

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.backbones and not self.classifiers:
            raise ValueError("`backbones` need `classifiers`, such as [svm]")
        if not (self.backbones or self.finetune or self.grader or self.baselines):
            raise ValueError("the study has no model. Add `backbones` or `finetune`")
        if self.baselines and self.target.column:
            raise ValueError("`baselines` give DR grades, so they take no `target.column`")
        for key in ("backbones", "classifiers", "finetune", "preprocess", "dataset", "external"):
            if title := _find_repeated_title(getattr(self, key)):
                fix = "Remove one" if isinstance(getattr(self, key)[0], str) else "Label one"
                raise ValueError(f"`{key}` names {title} twice. {fix}")
        frozen = (*self.backbones, *(self.grader.backbones if self.grader else ()))
        for backbone in frozen:
            if backbone.name in FROM_SCRATCH:
                raise ValueError(f"{backbone.name} has no weights yet. List it under `finetune`")
        if any(backbone.name == PIXELS for backbone in self.finetune):
            raise ValueError("`pixels` is no network. List it under `backbones`")
        if (
            self.grader
            and self.grader.finetuned
            and not (self.finetune and self.training.validation)
        ):
            raise ValueError(
                "`grader.finetuned` needs `finetune`, and `training.validation` above 0"
            )
        if self.split.by == "dataset" and len(self.dataset) < 2:
            raise ValueError("`split: {by: dataset}` needs two or more under `dataset`")
        if self.test_model and not self.split.test_fraction:
            raise ValueError("`test_model` needs a held-out test set. Set `split.test_fraction`")
        if self.leakage_audit and not (self.split.folds or self.split.holdout):
            raise ValueError("`leakage_audit` needs `split.folds` or `split.holdout`")
        resamples = self.leakage_audit and "resample_first" in self.leakage_protocols
        if resamples and not isinstance(self.training.balance, int):
            raise ValueError(
                "`resample_first` needs a number under `training.balance`. Set one, or set"
                " `leakage_protocols` without it"
            )
        for name in self.external:
            if name in self.dataset:
                raise ValueError(f"{name} is trained on, so it cannot be `external` too")
        return self


def _find_repeated_title(items: tuple[Any, ...]) -> str | None:
    counts = Counter(item if isinstance(item, str) else item.title for item in items)
    return next((title for title, count in counts.items() if count > 1), None)
