"""The settings of cropping and of augmentation."""

from typing import Any, Literal

from pydantic import Field, PositiveFloat

from fundusflow.common.settings import Settings

Preprocess = Literal["graham", "even", "crop", "median", "none"]


class Cropping(Settings):
    """How photographs are decoded and cropped."""

    size: int = Field(512, ge=64, le=2048)
    """The side of the stored crops, in pixels. Raise it for networks with a larger input."""
    max_pixels: int = Field(100_000_000, ge=1)
    """A photograph with more pixels than this is excluded before it is decoded."""


class Augment(Settings):
    """The random transformations that augment the training images."""

    views: int = Field(1, ge=0, le=20)
    """The number of augmented copies of each image that frozen backbones use to balance the
    classes. Trained networks instead augment half of every batch."""
    rotation: tuple[float, float] = (0, 0)
    """The minimum and maximum rotation, in degrees, in either direction."""
    shift: float = Field(0, ge=0, le=0.5)
    """The maximum shift, as a fraction of the side."""
    scale: tuple[PositiveFloat, PositiveFloat] = (1, 1)
    """The minimum and maximum zoom factor. A factor above 1 crops the image."""
    flip: bool = False
    """Whether to flip images at random, horizontally and vertically."""
    jitter: float = Field(0, ge=0, le=0.5)
    """The maximum relative change in brightness. Each colour also changes by up to half of it."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Convert the shorthand `none` to zero views."""
        return {"views": 0} if value in ("none", None, False) else value

    @property
    def alters(self) -> bool:
        """Whether any transformation is enabled."""
        return self.model_copy(update={"views": 1}).model_dump() != Augment().model_dump()
