"""How a step changes the weights: the optimiser, the learning rates and the moving average."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from timm.models import group_parameters
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from fundusflow.training.model import TrainableNetwork
from fundusflow.training.settings import Training

_DEFAULT_LAYER_COUNT = 12
_PLATEAU_EPOCHS = 3
_WARM_UP_FRACTION = 0.1


class _GroupKey(NamedTuple):
    layers_below_top: int
    has_weight_decay: bool


def create_optimizer(
    model: TrainableNetwork, settings: Training, uses_scaler: bool
) -> torch.optim.Optimizer:
    """Create the optimiser. Each parameter group's `lr_scale` multiplies the scheduled rate."""
    groups = _create_parameter_groups(model, settings)
    if settings.optimizer == "sgd":
        # If the scaler skips fused SGD's first step, the momentum is left uninitialised.
        return torch.optim.SGD(
            groups, momentum=0.9, weight_decay=settings.weight_decay, fused=not uses_scaler
        )
    optimizer_class = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
    return optimizer_class(groups, weight_decay=settings.weight_decay, fused=True)


def _create_parameter_groups(model: TrainableNetwork, settings: Training) -> list[dict[str, Any]]:
    if settings.layer_decay == 1:
        return [{"params": list(model.parameters()), "lr_scale": 1.0}]
    body = model.trunk.body
    depths = _assign_layer_depths(body)
    top_depth = max(depths.values())
    exempt_names = body.no_weight_decay() if hasattr(body, "no_weight_decay") else ()
    groups: dict[_GroupKey, list[Tensor]] = defaultdict(list)
    for name, parameter in body.named_parameters():
        has_weight_decay = parameter.ndim > 1 and name not in exempt_names
        groups[_GroupKey(top_depth - depths[name], has_weight_decay)].append(parameter)
    for parameter in model.head.parameters():
        groups[_GroupKey(layers_below_top=0, has_weight_decay=parameter.ndim > 1)].append(parameter)
    return [
        {
            "params": parameters,
            "lr_scale": settings.layer_decay**key.layers_below_top,
            "weight_decay": settings.weight_decay if key.has_weight_decay else 0.0,
        }
        for key, parameters in groups.items()
    ]


def _assign_layer_depths(body: Any) -> dict[str, int]:
    """Use timm's layer map, or else divide the parameters evenly in their order."""
    if hasattr(body, "group_matcher"):
        return dict(group_parameters(body, body.group_matcher(coarse=False), reverse=True))
    names = [name for name, _ in body.named_parameters()]
    return {name: index * _DEFAULT_LAYER_COUNT // len(names) for index, name in enumerate(names)}


def compute_learning_rate(
    settings: Training, completed_fraction: float, stale_epoch_counts: Sequence[int]
) -> float:
    """Return the scheduled rate after `completed_fraction` of all steps.

    `stale_epoch_counts` has, for each finished epoch, the epochs since the best validation loss.
    """
    factor = 1.0
    if settings.schedule == "plateau":
        for count in stale_epoch_counts:
            if count > 0 and count % _PLATEAU_EPOCHS == 0:
                factor /= 2
    elif settings.schedule == "cosine" and completed_fraction < _WARM_UP_FRACTION:
        factor = completed_fraction / _WARM_UP_FRACTION
    elif settings.schedule == "cosine":
        decayed_fraction = (completed_fraction - _WARM_UP_FRACTION) / (1 - _WARM_UP_FRACTION)
        factor = (1 + math.cos(math.pi * decayed_fraction)) / 2
    return settings.learning_rate * factor


def update_moving_average(average: nn.Module, model: nn.Module, window_steps: float) -> None:
    """Move `average` towards `model` by 1 / `window_steps`, batch norm statistics included."""
    update = get_ema_multi_avg_fn(decay=1 - 1 / max(1, window_steps))  # type: ignore[no-untyped-call]
    update(_list_float_tensors(average), _list_float_tensors(model), None)


def _list_float_tensors(module: nn.Module) -> list[Tensor]:
    tensors = (*module.parameters(), *module.buffers())
    return [tensor for tensor in tensors if tensor.is_floating_point()]
