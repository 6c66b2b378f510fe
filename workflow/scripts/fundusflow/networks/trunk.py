"""A backbone as a torch module without its classifier, from 8-bit images to feature maps."""

import inspect
import math
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from fundusflow.common.errors import UserError
from fundusflow.networks.bundled import BUNDLED_BACKBONES
from fundusflow.networks.checkpoints import HEAD_PARTS, Adapter, load_tensors, read_tensors
from fundusflow.networks.scratch import SCRATCH_NETWORKS
from fundusflow.networks.settings import Network
from fundusflow.networks.user_code import build_from_source

_NO_SCALING = {"mean": (0.0, 0.0, 0.0), "std": (1.0, 1.0, 1.0)}
_FLIP_AXES = ((), (2,), (3,), (2, 3))


class BackboneModule(nn.Module):
    """Scales the pixels, runs the network, and returns its outputs in one common layout."""

    mean: Tensor
    std: Tensor
    flips = False
    """Outside training, average the maps of the image and of its three mirror images."""

    def __init__(self, network: Network, weights: Path | None = None) -> None:
        """Build `network` with `weights`, or else with random weights, to be trained."""
        super().__init__()
        self.stages = list(network.stages)
        self._is_user_defined = network.source is not None
        self.body, adapter = _build_body(network)
        if weights:
            _load_weights(self.body, adapter, weights, network)
        default_scaling = getattr(self.body, "pretrained_cfg", _NO_SCALING)
        for name, values in (("mean", network.mean), ("std", network.std)):
            per_channel = 255 * torch.tensor(values or default_scaling[name]).view(1, 3, 1, 1)
            self.register_buffer(name, per_channel, persistent=False)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Map batch x height x width x RGB, from 0 to 255, to batch x channel x row x column."""
        inputs = (images.permute(0, 3, 1, 2).float() - self.mean) / self.std
        if self.training or not self.flips:
            return self._compute_maps(inputs)
        flipped_inputs = torch.cat([_flip_axes(inputs, axes) for axes in _FLIP_AXES])
        return [_merge_flips(feature_map) for feature_map in self._compute_maps(flipped_inputs)]

    def _compute_maps(self, inputs: Tensor) -> list[Tensor]:
        if self.stages:
            maps = self.body.forward_intermediates(
                inputs, self.stages, norm=True, stop_early=True, intermediates_only=True
            )
            return list(maps)
        outputs = self.body(inputs) if self._is_user_defined else self.body.forward_features(inputs)
        if not isinstance(outputs, list | tuple):
            outputs = [outputs]
        return [self._reshape_to_map(output) for output in outputs]

    def _reshape_to_map(self, output: Tensor) -> Tensor:
        if output.ndim == 2:
            return output[:, :, None, None]
        if output.ndim == 3 and type(self.body).__name__.startswith("EfficientViM"):
            return output[..., None]  # Its tokens have their channels first.
        if output.ndim == 3:
            return _arrange_tokens(output, getattr(self.body, "num_prefix_tokens", 0))
        is_channels_last = getattr(self.body, "output_fmt", "") == "NHWC"
        return output.permute(0, 3, 1, 2) if is_channels_last else output


def compute_blank_maps(module: BackboneModule, network: Network) -> list[Tensor]:
    """Return the maps of a blank image. Raise UserError if the size or stages cannot work."""
    try:
        with torch.no_grad():
            return list(module.eval()(torch.zeros(1, network.size, network.size, 3)))
    except Exception as error:
        raise build_run_error(network, error) from None


def build_run_error(network: Network, error: Exception) -> UserError:
    """Return the error to show when `network` raised `error` as it was built or run."""
    stages = f" with stages {list(network.stages)}" if network.stages else ""
    return UserError(
        f"{network.architecture} cannot run at size {network.size}{stages}: {error}. Change the"
        " backbone's `size` or `stages`, or choose another."
    )


def _arrange_tokens(tokens: Tensor, prefix_token_count: int) -> Tensor:
    """Drop the class and register tokens, and arrange the patch tokens as a square map."""
    token_count = int(tokens.shape[1])
    side = math.isqrt(token_count - prefix_token_count)
    if token_count - side**2 > max(prefix_token_count, 1):
        raise ValueError(f"its {token_count} tokens are not a class token and a square of patches")
    return torch.unflatten(tokens[:, -(side**2) :].transpose(1, 2), 2, (side, side))


def _flip_axes(values: Tensor, axes: tuple[int, ...]) -> Tensor:
    return values.flip(axes) if axes else values


def _merge_flips(feature_map: Tensor) -> Tensor:
    """Return a map that pools to the mean of what each mirror image's map pools to.

    A plain mean would flatten the peaks that the head was trained on. So the values of each rank
    are averaged, and the plain mean only decides which position gets which rank.
    """
    chunks = feature_map.chunk(len(_FLIP_AXES))
    unflipped = [_flip_axes(chunk, axes) for chunk, axes in zip(chunks, _FLIP_AXES, strict=True)]
    views = torch.stack(unflipped).flatten(3)
    value_by_rank = views.sort().values.mean(0)
    position_by_rank = views.mean(0).argsort()
    merged = value_by_rank.scatter(2, position_by_rank, value_by_rank)
    return torch.unflatten(merged, 2, [int(side) for side in feature_map.shape[2:]])


def _build_body(network: Network) -> tuple[Any, Adapter | None]:
    name = network.architecture
    if network.source is not None:
        return build_from_source(network), None
    if name in BUNDLED_BACKBONES:
        return BUNDLED_BACKBONES[name].build_network(), None
    if name in SCRATCH_NETWORKS:
        return SCRATCH_NETWORKS[name](), None
    return _build_timm_body(network), _find_timm_adapter(name)


def _build_timm_body(network: Network) -> nn.Module:
    """Build a model without weights: timm's loader ignores missing keys once the head is gone."""
    options: dict[str, Any] = {"num_classes": 0}
    if timm.get_pretrained_cfg(network.architecture).fixed_input_size:
        options["img_size"] = network.size
    model = timm.create_model(network.architecture, pretrained=False, **options)
    classifier_layers = model.pretrained_cfg.get("classifier") or []
    if isinstance(classifier_layers, str):
        classifier_layers = [classifier_layers]
    head_names = {*HEAD_PARTS, *(layer.split(".")[0] for layer in classifier_layers)}
    for name in head_names & dict(model.named_children()).keys():
        delattr(model, name)
    body: nn.Module = model
    return body


def _find_timm_adapter(architecture: str) -> Adapter | None:
    """Return the `checkpoint_filter_fn` of the timm module that defines `architecture`, if any."""
    entrypoint = timm.models.model_entrypoint(timm.models.get_arch_name(architecture))
    filter_checkpoint = getattr(inspect.getmodule(entrypoint), "checkpoint_filter_fn", None)
    if filter_checkpoint and len(inspect.signature(filter_checkpoint).parameters) == 1:
        return lambda tensors, _: filter_checkpoint(tensors)
    return filter_checkpoint


def _load_weights(
    body: nn.Module, adapter: Adapter | None, weights: Path, network: Network
) -> None:
    device = torch.get_default_device()
    with torch.device("cpu"):
        tensors = {key: value.to(device) for key, value in read_tensors(weights).items()}
    try:
        mismatches = load_tensors(body, tensors, adapter)
    except Exception as error:  # timm's adapters fail in many ways on another network's keys.
        mismatches = [*load_tensors(body, tensors), f"{type(error).__name__}: {error}"]
    if mismatches:
        raise UserError(
            f"The weights in {weights} do not fit {network.architecture}. Keys:"
            f" {'; '.join(mismatches)}. Only the classifier head may differ. Set `name` to the"
            " architecture that they are for, or build it yourself with `name: FILE.py:FUNCTION`."
        )
