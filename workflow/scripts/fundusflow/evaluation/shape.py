"""What the statistics need to know of a study's splits, whichever way they were made."""

from dataclasses import dataclass
from typing import Self

import pandas as pd


@dataclass(frozen=True)
class SplitShape:
    """The sizes of a study's folds, as the corrections for shared training data need them."""

    test_ratio: float
    """A fold's mean test size divided by its mean training size."""
    fold_count: int
    """The folds of all repeats together."""
    repeats: float = 1
    """How often a test image is tested, on average."""

    @classmethod
    def from_splits(cls, splits: pd.DataFrame) -> Self:
        """Measure the table splits.csv."""
        tested_ids = splits.loc[splits["role"] == "test", "image_id"]
        return cls(
            test_ratio=len(tested_ids) / int((splits["role"] == "train").sum()),
            fold_count=splits["fold"].nunique(),
            repeats=len(tested_ids) / tested_ids.nunique(),
        )

    @classmethod
    def from_cross_validation(cls, fold_count: int, repeats: int = 1) -> Self:
        """Describe cross-validation with equal folds. `fold_count` includes all repeats."""
        return cls(1 / max(fold_count / repeats - 1, 1), fold_count, repeats)

    @property
    def variance_inflation(self) -> float:
        """Nadeau and Bengio's factor on a bootstrap variance, for the choice of training images.

        The bootstrap misses that choice, because it leaves the fitted models as they are.
        """
        return 1 + self.test_ratio * self.fold_count / self.repeats


FIXED_MODELS = SplitShape(test_ratio=0, fold_count=1)
"""The shape of a test of finished models, such as an external one, where no training varies."""
