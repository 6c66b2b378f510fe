"""The short names of backbones, and a backbone's settings."""

from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, Field

from fundusflow.common.errors import format_unknown_name
from fundusflow.common.settings import Name, OneOrMore, Settings
from fundusflow.images.settings import Preprocess
from fundusflow.networks.bundled import BUNDLED_BACKBONES, BundledBackbone

_DEFAULT_GFLOP = 9.0


class NamedNetwork(NamedTuple):
    """The network that a short name stands for."""

    architecture: str
    size: int
    gflop_at_224: float = _DEFAULT_GFLOP
    """The approximate cost of one image of 224 x 224 pixels, from which time limits follow."""


PRETRAINED = {
    "vgg16": NamedNetwork("vgg16.tv_in1k", size=224, gflop_at_224=31),
    "vgg19": NamedNetwork("vgg19.tv_in1k", size=224, gflop_at_224=39),
    "resnet50": NamedNetwork("resnet50.a1_in1k", size=224),
    "densenet121": NamedNetwork("densenet121.ra_in1k", size=224),
    "densenet201": NamedNetwork("densenet201.tv_in1k", size=224),
    "mobilenet_v2": NamedNetwork("mobilenetv2_100.ra_in1k", size=224, gflop_at_224=1),
    "inception_v3": NamedNetwork("inception_v3.tf_in1k", size=299),
    "inception_resnet_v2": NamedNetwork("inception_resnet_v2.tf_in1k", size=299),
    "xception": NamedNetwork("legacy_xception.tf_in1k", size=299),
    "efficientnet_b0": NamedNetwork("efficientnet_b0.ra_in1k", size=224, gflop_at_224=1.5),
    "efficientnet_b3": NamedNetwork("efficientnet_b3.ra2_in1k", size=300, gflop_at_224=3),
    "dinov2_small": NamedNetwork("vit_small_patch14_dinov2.lvd142m", size=224, gflop_at_224=15),
    "dinov2_base": NamedNetwork("vit_base_patch14_dinov2.lvd142m", size=224, gflop_at_224=52),
}
PRETRAINED_ARCHITECTURES = frozenset(network.architecture for network in PRETRAINED.values())
FROM_SCRATCH = {
    "small_cnn": NamedNetwork("small_cnn", size=150, gflop_at_224=0.4),
    "fuzzy_cnn": NamedNetwork("fuzzy_cnn", size=256, gflop_at_224=0.3),
}
PIXELS = "pixels"
"""The backbone without a network: its features are the pixels."""
PIXELS_SIZE = 32

_GENERAL_POOLINGS = ("mean", "max", "min", "std", "top", "bottom", "flatten")
_FLATTENED_BY_DEFAULT = (PIXELS, "small_cnn")
_CHECKPOINT_SUFFIXES = (".safetensors", ".pt", ".pth", ".bin", ".ckpt", ".pth.tar")


def _check_pooling(name: str) -> str:
    valid_names = [*_GENERAL_POOLINGS, *BUNDLED_BACKBONES]
    if name not in valid_names:
        raise ValueError(format_unknown_name("pooling", name, valid_names))
    return name


def _expand_to_three_channels(values: tuple[float, ...]) -> tuple[float, ...]:
    if len(values) not in (1, 3):
        raise ValueError("give one number, or three for red, green and blue")
    if not all(0 <= value <= 1 for value in values):
        raise ValueError("give it for pixels from 0 to 1: divide values up to 255 by 255")
    return values if len(values) == 3 else values * 3


Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["fp32", "bf16", "mixed", "int8"]
"""`mixed` is a GPU's 16-bit type. `int8` occurs only in model directories written by 0.3.0."""
Pooling = Annotated[str, AfterValidator(_check_pooling)]
_Channels = Annotated[tuple[float, ...], OneOrMore, AfterValidator(_expand_to_three_channels)]


class Backbone(Settings):
    """An entry of a study's `backbones` or `finetune`."""

    name: str
    """A short name, any timm name, `FILE.py:FUNCTION`, a bundled backbone such as `lesions`, or
    `pixels`; for `finetune` also `small_cnn` or `fuzzy_cnn`. A bare name stands for `{name: ...}`,
    and `folder/NAME.pth` sets `weights` too.
    """
    weights: Annotated[Path, AfterValidator(Path.expanduser)] | None = None
    """A local checkpoint (safetensors, .pth or .pt) to use instead of downloading."""
    mean: _Channels | None = None
    """The value subtracted from pixels that run from 0 to 1: one number, or three for red, green
    and blue. The default is the network's own."""
    std: _Channels | None = None
    """The value by which the pixels are then divided."""
    size: int | None = Field(None, ge=8, le=2048)
    """The side of the input in pixels. The default is the network's own."""
    stages: Annotated[tuple[int, ...], OneOrMore] = ()
    """The stages or blocks to take features from, counted from 0, or from the end if negative.
    The default is the network's last feature map."""
    pooling: Annotated[tuple[Pooling, ...], OneOrMore, Field(min_length=1)] = ("mean",)
    """How each feature map becomes a vector: `mean`, `max`, `min`, `std`, `flatten`, or `top` and
    `bottom`, which average the most extreme 1% of positions. `pixels` and `small_cnn` default to
    `flatten`. A bundled backbone defaults to its own pooling, which has the backbone's name."""
    preprocess: Preprocess | None = None
    """The images that this backbone receives. The default is the study's, or for a bundled
    backbone the images that it was trained on."""
    label: Name | None = None
    """Its name in results, if a study uses one network in two ways."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Expand a bare name or checkpoint path, and add the defaults that depend on the name."""
        if isinstance(value, str):
            if value.endswith(_CHECKPOINT_SUFFIXES):
                value = {"name": Path(value.removesuffix(".tar")).stem, "weights": value}
            else:
                value = {"name": value}
        if not isinstance(value, dict) or not isinstance(value.get("name"), str):
            return value
        if bundled := BUNDLED_BACKBONES.get(value["name"]):
            return {"pooling": bundled.name, "preprocess": bundled.preprocess} | value
        if value["name"] in _FLATTENED_BY_DEFAULT:
            return {"pooling": "flatten"} | value
        return value

    @property
    def title(self) -> str:
        """The backbone's name in results."""
        return self.label or (self.code.stem if self.code else self.name)

    @property
    def code(self) -> Path | None:
        """The file of `FILE.py:FUNCTION`, or None for any other name."""
        file_name, _, _ = self.name.rpartition(":")
        return Path(file_name).expanduser() if file_name.endswith(".py") else None

    @property
    def files(self) -> list[Path]:
        """The user's files that the backbone reads."""
        return [path for path in (self.weights, self.code) if path]

    @property
    def has_weights(self) -> bool:
        """Whether the backbone starts from stored weights."""
        return self.name != PIXELS and self.name not in FROM_SCRATCH

    @property
    def bundled(self) -> BundledBackbone | None:
        """The backbone's specification, if it comes with the package."""
        return BUNDLED_BACKBONES.get(self.name)

    @property
    def local_weights_path(self) -> Path | None:
        """The user's checkpoint, or else the bundled one, or None."""
        return self.weights or (self.bundled.weights_path if self.bundled else None)

    @property
    def needs_download(self) -> bool:
        """Whether the weights come from where timm publishes them."""
        return self.has_weights and not self.files and not self.bundled


class Network(Settings):
    """A backbone as jobs receive it, with its architecture and size resolved."""

    architecture: str
    """A full timm name, one of our own networks, or `STEM.FUNCTION` if `source` builds it."""
    size: int
    stages: tuple[int, ...] = ()
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    """`mean` and `std` are the architecture's own unless set."""
    source: str | None = None
    """The text of the user's Python file. It must never be written to a model directory."""

    @property
    def gflop_at_224(self) -> float:
        """The approximate cost of one image of 224 x 224 pixels."""
        if bundled := BUNDLED_BACKBONES.get(self.architecture):
            return bundled.gflop_at_224
        for named in (*PRETRAINED.values(), *FROM_SCRATCH.values()):
            if named.architecture == self.architecture:
                return named.gflop_at_224
        return _DEFAULT_GFLOP
