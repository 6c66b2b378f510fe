"""Backbones whose weights come with the package. To add one, add an entry at the end of this file.

Planning a run imports this module, so torch and OpenCV are imported only inside functions.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fundusflow import lesions
from fundusflow.common.arrays import Array
from fundusflow.images.settings import Preprocess
from fundusflow.lesions import measures

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True, kw_only=True)
class BundledBackbone:
    """Everything that other packages need to know about a backbone that the package ships."""

    name: str
    """Its name in a config, and the name of its pooling, by which a model directory knows it."""
    weights_path: Path
    """A safetensors file with the keys of the network's `state_dict`."""
    build_network: Callable[[], "nn.Module"]
    """Return an untrained network that has timm's `pretrained_cfg` (with `mean` and `std`) and
    `forward_features`, which returns one output or a list of outputs."""
    preprocess: Preprocess
    """The images that it was trained on. They replace the study's `preprocess`."""
    size: int
    size_step: int
    """Any other `size` must be a multiple of this."""
    pool: Callable[[Sequence[Any], Any], Any]
    """Turn all its outputs into batch x `feature_count`, given the module `numpy` or `torch`."""
    feature_count: int
    gflop_at_224: float
    """The approximate cost of one image of 224 x 224 pixels, from which time limits follow."""
    training_records_path: Path
    """A safetensors file whose `records` recognise the photographs that it was trained on."""
    training_data: str
    """The datasets that it was trained on, as a methods section names them."""
    citation_topics: tuple[str, ...]
    """The topics under which the report's references list those datasets."""
    credit: str
    """The licence and attribution that a model card must carry."""
    get_lesion_logits: Callable[[Sequence[Array]], Array] | None = None
    """Return `lesions.KINDS` x rows x columns from one image's outputs, to draw outlines from."""


def find_by_pooling(poolings: Iterable[str]) -> BundledBackbone | None:
    """Return the bundled backbone whose own pooling is among `poolings`, if there is one."""
    for pooling in poolings:
        if pooling in BUNDLED_BACKBONES:
            return BUNDLED_BACKBONES[pooling]
    return None


def _build_lesion_detector() -> "nn.Module":
    from fundusflow.lesions.network import Detector

    return Detector()


_BACKBONES = [
    BundledBackbone(
        name="lesions",
        weights_path=lesions.WEIGHTS,
        build_network=_build_lesion_detector,
        preprocess="even",
        size=lesions.SIZE,
        size_step=lesions.SIZE_STEP,
        pool=lambda maps, library: measures.measure_lesions(maps[0], library),
        feature_count=measures.MEASURE_COUNT,
        gflop_at_224=1.5,
        training_records_path=lesions.TRAINED_ON,
        training_data="IDRiD",
        citation_topics=("idrid",),
        credit=lesions.CREDIT,
        get_lesion_logits=lambda maps: maps[0][0],
    ),
]
BUNDLED_BACKBONES = {backbone.name: backbone for backbone in _BACKBONES}
