"""How a study's images are split."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from fundusflow.common.settings import Settings

FINAL = -1
"""The fold that trains on all the training data, after cross-validation, to be shipped."""
MAX_FOLDS = 100

Flaw = Literal[
    "folds_by_image",
    "oversample_first",
    "augment_first",
    "augmented_oversample_first",
    "resample_first",
]
_KINDS = ("folds", "holdout", "official", "by", "file")


class Split(Settings):
    """The `split` block of a study."""

    folds: int | None = Field(None, ge=2, le=MAX_FOLDS)
    """Stratified folds by group. Five, unless another kind of split is set."""
    repeats: int = Field(1, ge=1, le=20)
    """How often the `folds` are drawn anew."""
    holdout: float | None = Field(None, gt=0, lt=1)
    """One stratified split by group, with this share for testing."""
    official: bool = False
    """The dataset's own split; `split: official` says the same. With `folds` too, models are
    ranked on folds of the training split, then scored on the test split if there is one."""
    by: str | None = None
    """`dataset`, or a column of the label table such as a site: each value is tested in turn, by
    models trained on the others."""
    file: Annotated[Path, AfterValidator(Path.expanduser)] | None = None
    """A table of `image_id` and the `fold` that tests it, or its `role` (train or test), or both.
    It is refused if a patient or a duplicate is on both sides."""
    test_fraction: float | None = Field(None, gt=0, lt=1)
    """The share of patients to keep out of the whole study, as a held-out test set for
    `test_model`. A patient's id alone decides who is in it. It goes with `folds` or `holdout`."""
    seed: int = Field(0, ge=0)
    """The seed of the split."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Expand the shorthand `official`, and default to five folds."""
        if isinstance(value, str):
            if value != "official":
                raise ValueError(f"'{value}' is no split. Write `official` or `{{folds: 5}}`.")
            return {"official": True}
        if isinstance(value, dict) and all(value.get(kind) in (None, False) for kind in _KINDS):
            return {**value, "folds": 5} if value.get("folds") is None else value
        return value

    @model_validator(mode="after")
    def _check_single_kind(self) -> Self:
        kinds = [kind for kind in _KINDS if getattr(self, kind)]
        if len(kinds) > 1 and kinds != ["folds", "official"]:
            raise ValueError(f"`{kinds[0]}` does not go with `{kinds[1]}`; keep one")
        if self.repeats > 1 and not self.folds:
            raise ValueError("`repeats` needs `folds`")
        if self.test_fraction and kinds not in (["folds"], ["holdout"]):
            raise ValueError(
                f"`test_fraction` does not go with `{kinds[-1]}`. Use `folds` or `holdout`"
            )
        return self

    @property
    def kind(self) -> str:
        """The key that selects the design, such as `folds` or `holdout`."""
        return next(kind for kind in _KINDS if getattr(self, kind))


def format_fold_name(fold: int) -> str:
    """Return a fold's name in paths: its number, or `final`."""
    return "final" if fold == FINAL else str(fold)
