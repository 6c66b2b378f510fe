"""Resolve a backbone's settings to a network, and reject before any job what cannot work."""

import tokenize
from pathlib import Path

from fundusflow.common.errors import UserError, format_unknown_name
from fundusflow.networks.bundled import BUNDLED_BACKBONES
from fundusflow.networks.settings import (
    FROM_SCRATCH,
    PIXELS,
    PIXELS_SIZE,
    PRETRAINED,
    Backbone,
    NamedNetwork,
    Network,
)

_DEFAULT_SIZE = 224


def resolve_backbone(backbone: Backbone) -> Network:
    """Return the network that `backbone` describes, or raise UserError.

    This imports torch, except for a known name with default `stages` and `weights`, so callers
    cache the result.
    """
    _check_settings(backbone)
    named = _look_up_name(backbone)
    network = Network(
        architecture=named.architecture,
        size=backbone.size or named.size,
        stages=backbone.stages,
        mean=backbone.mean,
        std=backbone.std,
        source=_read_source(backbone.code) if backbone.code else None,
    )
    is_known = backbone.name in PRETRAINED or backbone.bundled or not backbone.has_weights
    if not is_known or backbone.stages or backbone.weights:
        from fundusflow.networks.convert import check_convertible

        check_convertible(network, backbone.weights)
    return network


def _check_settings(backbone: Backbone) -> None:
    bundled = backbone.bundled
    has_fixed_scaling = backbone.name == PIXELS or bundled is not None
    is_applicable = {
        "weights": backbone.has_weights,
        "stages": backbone.has_weights and not backbone.code and not bundled,
        "mean": not has_fixed_scaling,
        "std": not has_fixed_scaling,
    }
    for key, applies in is_applicable.items():
        if getattr(backbone, key) and not applies:
            raise UserError(f"{backbone.name} takes no `{key}`.")
    for pooling in backbone.pooling:
        if pooling in BUNDLED_BACKBONES and pooling != backbone.name:
            raise UserError(f"Only the backbone `{pooling}` takes `pooling: {pooling}`.")
    if bundled and backbone.size and backbone.size % bundled.size_step:
        raise UserError(
            f"The `size` of {bundled.name} must be a multiple of {bundled.size_step};"
            f" got {backbone.size}."
        )
    if backbone.std and not all(backbone.std):
        raise UserError("`std` must be above 0.")
    if backbone.name.endswith(".py"):
        raise UserError(f"Name the function that builds the network: `{backbone.name}:build`.")
    for path in backbone.files:
        if not path.is_file():
            key = "weights" if path == backbone.weights else "name"
            raise UserError(f"{path.absolute()} does not exist. Correct the backbone's `{key}`.")


def _look_up_name(backbone: Backbone) -> NamedNetwork:
    name = backbone.name
    if named := PRETRAINED.get(name) or FROM_SCRATCH.get(name):
        return named
    if backbone.bundled:
        return NamedNetwork(name, size=backbone.bundled.size)
    if name == PIXELS:
        return NamedNetwork(name, size=PIXELS_SIZE)
    if backbone.code:
        _, _, function_name = name.rpartition(":")
        return NamedNetwork(f"{backbone.code.stem}.{function_name}", size=_DEFAULT_SIZE)
    return _look_up_in_timm(backbone)


def _look_up_in_timm(backbone: Backbone) -> NamedNetwork:
    import timm

    name = backbone.name
    try:
        published = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # The architecture exists, but not with this tag.
        published = None
    if published is None:
        valid_names = [*PRETRAINED, *FROM_SCRATCH, PIXELS, *BUNDLED_BACKBONES]
        valid_names += [*timm.list_models(), *timm.list_pretrained()]
        hint = " `name` is the architecture that `weights` is for." if backbone.weights else ""
        raise UserError(format_unknown_name("backbone", name, valid_names) + hint)
    if not (backbone.weights or published.has_weights):
        raise UserError(f"timm publishes no weights for '{name}'. Give a file under `weights`.")
    tag = f".{published.tag}" if published.tag else ""
    return NamedNetwork(f"{published.architecture}{tag}", size=published.input_size[-1])


def _read_source(path: Path) -> str:
    try:
        with tokenize.open(path) as file:
            return file.read()
    except (SyntaxError, UnicodeDecodeError):
        raise UserError(f"{path} is not Python text. Save it as UTF-8.") from None
