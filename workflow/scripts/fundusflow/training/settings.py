"""How networks are trained."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from fundusflow.common.settings import Settings
from fundusflow.images.settings import Augment
from fundusflow.networks.settings import Network, Pooling, Precision
from fundusflow.scoring.targets import Target


class Training(Settings):
    """The hyperparameters of end-to-end training."""

    epochs: int = Field(10, ge=1)
    """The most passes over the training part."""
    batch_size: int = Field(32, ge=2)
    """Images per step. A GPU with too little memory splits them into micro-batches."""
    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    """`adam`, `adamw`, or `sgd` with momentum 0.9."""
    learning_rate: float = Field(1e-4, gt=0)
    """The rate at the start, or at the peak of `cosine`."""
    weight_decay: float = Field(0.0, ge=0)
    """The L2 penalty; decoupled under `adamw`."""
    schedule: Literal["constant", "plateau", "cosine"] = "constant"
    """`plateau` halves the rate after three epochs with no better validation loss; `cosine` warms
    up over the first tenth, then falls to zero."""
    layer_decay: float = Field(1.0, gt=0, le=1)
    """Each layer's rate as a share of the next one's, so that early layers change least. Below 1,
    biases, norms and embeddings also have no weight decay."""
    average: float = Field(0.0, ge=0, le=1)
    """Validate and test a moving average of the weights, which looks back over about this share
    of all steps."""
    flips: bool = False
    """Test and predict on the mean of each image's four mirror images, at four times the cost.
    The validation after each epoch does not use them."""
    loss: Literal["cross_entropy", "binary_cross_entropy", "regression"] = "cross_entropy"
    """`binary_cross_entropy` trains a sigmoid per class; `regression` one number for the grade,
    with fitted cut-offs."""
    hidden: tuple[PositiveInt, ...] = ()
    """The widths of the dense ReLU layers before the output."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """Dropout before the output layer."""
    balance: Literal["none", "oversample"] | PositiveInt = "none"
    """Resample each epoch: `oversample` to the largest class, or a number of images per class."""
    validation: float = Field(0.1, ge=0, le=0.5)
    """The share of the training part, by group, held out for stopping and calibration."""
    patience: PositiveInt | None = None
    """Stop after this many epochs with no better validation loss."""
    keep: Literal["best", "last"] = "best"
    """The epoch whose weights are tested: that of the best validation loss, or the last."""
    cpu_threads: PositiveInt = 1
    """Threads per job when training on a CPU. The count changes the rounding, so it is a setting;
    folds run side by side on the other cores."""

    @model_validator(mode="after")
    def _check_validation_is_set(self) -> Self:
        dependent_settings = {
            "keep: best": self.keep == "best",
            "patience": self.patience is not None,
            "schedule: plateau": self.schedule == "plateau",
            "loss: regression": self.loss == "regression",
        }
        for setting, is_set in dependent_settings.items():
            if is_set and not self.validation:
                raise ValueError(f"`{setting}` needs `validation` above 0")
        return self


class Finetuning(Settings):
    """All that determines a trained network, beside its rows, images and starting weights."""

    model: str
    network: Network
    pooling: tuple[Pooling, ...]
    training: Training
    augment: Augment
    target: Target
    seed: int
    precision: Precision
