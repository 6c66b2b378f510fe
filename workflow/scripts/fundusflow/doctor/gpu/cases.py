"""What the GPU check runs: the recipes' networks, with seeded random weights, on drawn images."""

import hashlib
import tempfile
import zipfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from fundusflow.common.layout import RECIPES
from fundusflow.config.models import list_models
from fundusflow.config.recipes import apply_recipe
from fundusflow.config.study import Study
from fundusflow.datasets.drawing import draw_eye
from fundusflow.images.codec import encode_jpeg
from fundusflow.images.shard_archives import ShardReader
from fundusflow.networks.catalogue import resolve_backbone
from fundusflow.training.model import TrainableNetwork
from fundusflow.training.settings import Finetuning, Training

IMAGE_COUNT = 32
_GRADE_COUNT = 5
_CALIBRATION_IMAGE_COUNT = 8
_LAYER_SCALE = 0.3


@dataclass(frozen=True)
class Case:
    """A network as a recipe uses it. If it is frozen, `job.training` does not apply."""

    recipe: str
    job: Finetuning
    is_frozen: bool


def list_recipe_cases() -> list[Case]:
    """Return a case for each network that a recipe trains, and for each distinct frozen one."""
    cases: dict[object, Case] = {}
    for recipe in sorted(path.stem for path in RECIPES.glob("*.yaml")):
        study = Study.model_validate(apply_recipe({"recipe": recipe, "dataset": "drawn"}))
        frozen = [
            backbone for model in list_models(study).fitted.values() for backbone, _ in model.frozen
        ]
        for is_frozen, backbones in ((True, frozen), (False, study.finetune)):
            for backbone in dict.fromkeys(backbones):
                if is_frozen and not backbone.has_weights:
                    continue
                # Without class balancing, an epoch has as many steps as the check gives it rows.
                training = study.training.model_copy(update={"balance": "none"})
                job = Finetuning(
                    model=backbone.title,
                    network=resolve_backbone(backbone),
                    pooling=backbone.pooling,
                    training=Training() if is_frozen else training,
                    augment=study.augment,
                    target=study.target,
                    seed=0,
                    precision="mixed",
                )
                key = (job.network, job.pooling) if is_frozen else job
                cases.setdefault(key, Case(recipe=recipe, job=job, is_frozen=is_frozen))
    return list(cases.values())


class DrawnImages:
    """A shard archive of drawn fundus images, in a temporary directory."""

    def __init__(self, side: int) -> None:
        self._directory = tempfile.TemporaryDirectory()
        self.shard = Path(self._directory.name, "images.zip")
        self.checksums: list[str] = []
        random = np.random.default_rng(0)
        with zipfile.ZipFile(self.shard, "w") as archive:
            for index in range(IMAGE_COUNT):
                drawing = draw_eye(index % _GRADE_COUNT, "left", random, max(side, 96))
                jpeg = encode_jpeg(np.asarray(cv2.resize(drawing.pixels, (side, side)), np.uint8))
                self.checksums.append(hashlib.sha256(jpeg).hexdigest())
                archive.writestr(f"{self.checksums[-1]}.jpg", jpeg)
        self.load_image = ShardReader([self.shard]).read_image

    def load_batch(self, image_count: int) -> Tensor:
        """Return the first images as one tensor."""
        images = [self.load_image(checksum) for checksum in self.checksums[:image_count]]
        return torch.from_numpy(np.stack(images))

    def create_rows(self, job: Finetuning, row_count: int) -> pd.DataFrame:
        """Return labelled rows that cycle through the images."""
        indices = np.arange(row_count) % IMAGE_COUNT
        grades = indices % _GRADE_COUNT
        checksums = np.array(self.checksums)[indices]
        columns = {"sha256": checksums, "image_id": checksums, "group": indices, "view": 0}
        return pd.DataFrame(
            {**columns, "grade": grades, "truth": job.target.map_grades_to_classes(grades)}
        )


@cache
def draw_images(side: int) -> DrawnImages:
    """Return the same drawn images of `side` pixels on every call."""
    return DrawnImages(side)


@cache
def create_random_network(job: Finetuning, device: str) -> TrainableNetwork:
    """Return a shared network on the CPU, with seeded weights that use all of its layers.

    The usual initialisations switch residual branches off, and leave batch norm without
    statistics, so that activations vanish or overflow. Either would hide a faulty kernel.
    """
    torch.manual_seed(job.seed)
    model = TrainableNetwork(job, None)
    for name, parameter in model.named_parameters():
        if name.endswith(".gamma"):
            nn.init.constant_(parameter, _LAYER_SCALE)
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    if norms:
        momenta = [norm.momentum for norm in norms]
        for norm in norms:
            # With a zero bias, a deep random network amplifies rounding errors without limit.
            nn.init.ones_(norm.weight)
            nn.init.ones_(norm.bias)
            norm.momentum = 1.0
        images = draw_images(job.network.size).load_batch(_CALIBRATION_IMAGE_COUNT)
        with torch.no_grad():
            model.to(device).train().trunk(images.to(device))
        for norm, momentum in zip(norms, momenta, strict=True):
            norm.momentum = momentum
    return model.cpu().eval()
