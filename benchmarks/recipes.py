"""Each recipe from photographs to its report, against its networks alone in plain PyTorch.

The baseline is fp32 at batch 8 on ready tensors, scaled up from one batch to the passes that the
study makes. It decodes nothing, fits no classifier and writes no report.
"""

import torch

from benchmarks.inputs import write_dataset
from benchmarks.measure import Row, measure_best_time
from benchmarks.project import create_project
from fundusflow.config.load import load_config
from fundusflow.config.models import list_models
from fundusflow.networks.catalogue import resolve_backbone
from fundusflow.networks.trunk import BackboneModule

_SIZES = (100, 600)
_BATCH, _TESTED = 8, 0.2
_SHORT = {"split": {"holdout": _TESTED}, "training": {"epochs": 1, "balance": "none"}}
RECIPES = {
    "hybrid": {"backbones": ["densenet201"], "finetune": ["mobilenet_v2"]},
    "fuzzy": {"finetune": ["fuzzy_cnn"], "training": {"epochs": 5, "balance": "none"}},
    "small_cnn": {"training": {"epochs": 20}},
    "efficientnet_b3": {"finetune": [{"name": "efficientnet_b3", "size": 160}]},
    "graham_ablation": {"finetune": [{"name": "efficientnet_b0", "size": 160}]},
    "grader": {},
    "grader_light": {},
    "grader_gpu": {"finetune": [{"name": "dinov2_small", "size": 112}]},
}
"""Cut down to what two cores can train."""


def generate_rows(options):
    for recipe, changes in RECIPES.items():
        study = {"recipe": recipe, **_SHORT, **changes}
        seconds_per_image = _estimate_baseline_seconds(study)
        for count in _SIZES:
            with create_project(options) as project:
                write_dataset(project.directory / "data", count, (1072, 712), options.dataset)
                measurement = project.run(study)
            yield Row(
                f"`{recipe}`, {count:,} images",
                "s",
                *measurement,
                "PyTorch",
                seconds_per_image * count,
            )


def _estimate_baseline_seconds(settings):
    """Return the baseline's estimated seconds per image of the dataset."""
    config = {"datasets": {"d": {"format": "synthetic"}}, "studies": {"s": settings}}
    study = load_config(config).studies["s"]
    models = list_models(study).fitted.values()
    training = study.training
    views = 1 + study.augment.views * study.augment.alters
    frozen = {
        frozen_key: views if model.is_balanced else 1
        for model in models
        for frozen_key in model.frozen
    }
    seconds = sum(
        _time_network_pass(frozen_key[0]) * view_count
        for frozen_key, view_count in frozen.items()
        if frozen_key[0].has_weights
    )
    for backbone, _ in {model.trained for model in models} - {None}:
        steps = training.epochs * (1 - _TESTED) * (1 - training.validation)
        seconds += steps * _time_network_pass(backbone, is_training=True)
        seconds += _time_network_pass(backbone) * (4 if training.flips else 1)
    return seconds


def _time_network_pass(backbone, is_training=False):
    network = resolve_backbone(backbone)
    trunk = BackboneModule(network).train(is_training)
    images = 255 * torch.rand(_BATCH, network.size, network.size, 3)

    @torch.set_grad_enabled(is_training)
    def run_step():
        total = sum(maps.mean() for maps in trunk(images))
        if is_training:
            total.backward()

    return measure_best_time(run_step, 2) / _BATCH
