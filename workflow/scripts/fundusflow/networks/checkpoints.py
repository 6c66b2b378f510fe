"""Read checkpoints in the usual layouts, and load them only if they match a network in full."""

import argparse
import pickle
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from fundusflow.common.errors import UserError, format_first_items

Tensors = dict[str, Tensor]
Adapter = Callable[[Tensors, nn.Module], Tensors]
"""timm's function for an architecture: it renames its authors' keys, and resizes embeddings."""

HEAD_PARTS = ("pre_logits", "fc_norm", "attn_pool", "aux_head", "AuxLogits")
"""The modules, other than the classifier, that timm runs after the last feature map."""
_HEAD_KEY_PATTERN = re.compile(
    "|".join(HEAD_PARTS)
    + r"|(\w+_)?heads?(_dist)?|fc|classif(ier)?|last_linear|decoder\w*|mask_token"
)
_NESTING_KEYS = ("teacher", "state_dict", "model", "model_state_dict", "encoder", "net")
_WRAPPER_NAMES = ("module", "_orig_mod", "model", "backbone", "encoder")
_PATCH_KEY = "patch_embed.proj.weight"
_REBUILD_NUMPY_SCALAR = np.float64(0).__reduce__()[0]
_SAFE_GLOBALS: list[Any] = [
    argparse.Namespace,
    _REBUILD_NUMPY_SCALAR,
    (_REBUILD_NUMPY_SCALAR, "numpy.core.multiarray.scalar"),  # Its name in pickles from NumPy 1.
    np.dtype,
    np.dtypes.Float32DType,
    np.dtypes.Float64DType,
    np.dtypes.Int64DType,
]
"""Training scripts save their arguments and scores beside the tensors."""


def read_tensors(path: Path) -> Tensors:
    """Return the named tensors of a checkpoint, wherever it nests them. No pickled code is run."""
    content = _read_checkpoint(path)
    while isinstance(content, Mapping):
        nesting_keys = [key for key in _NESTING_KEYS if isinstance(content.get(key), Mapping)]
        if not nesting_keys:
            break
        content = content[nesting_keys[0]]
    entries = content if isinstance(content, Mapping) else {}
    tensors = {str(key): value for key, value in entries.items() if isinstance(value, Tensor)}
    if not tensors:
        raise UserError(
            f"{path} has no named tensors at its top level, or under {', '.join(_NESTING_KEYS)};"
            f" it holds {format_first_items(list(entries)) or type(content).__name__}. Save the"
            " network's state_dict."
        )
    return tensors


def write_tensors(tensors: Mapping[str, Tensor], path: Path) -> None:
    """Write a safetensors file. Tied weights are copied, since the format forbids shared memory."""
    save_file({key: value.detach().contiguous().clone() for key, value in tensors.items()}, path)


def load_tensors(model: nn.Module, tensors: Tensors, adapter: Adapter | None = None) -> list[str]:
    """Load `tensors` into a model without a head. Return a description of each kind of mismatch."""
    expected = model.state_dict()
    if tensors.keys() != expected.keys():
        tensors = _strip_wrapper_prefixes(tensors, model)
    # The adapter would silently resample the weights of another patch size.
    if adapter and _PATCH_KEY not in _find_wrong_shapes(tensors, expected):
        tensors = adapter(tensors, model)
    if "fc_norm.weight" in tensors and "norm.weight" not in tensors and "norm.weight" in expected:
        model.norm = nn.Identity()  # It was trained on the mean token, with the norm after that.
    wrong_shapes = _find_wrong_shapes(tensors, expected)
    loadable = {key: value for key, value in tensors.items() if key not in wrong_shapes}
    missing, unexpected = model.load_state_dict(loadable, strict=False)
    buffers = dict(model.named_buffers())
    keys_by_problem = {
        "missing": [key for key in missing if key not in wrong_shapes],
        "unexpected": [
            key for key in unexpected if not _is_head_key(key, model) and key not in buffers
        ],
        "of another shape": wrong_shapes,
    }
    return [
        f"{len(keys)} {problem} ({format_first_items(keys, 3)})"
        for problem, keys in keys_by_problem.items()
        if keys
    ]


def _read_checkpoint(path: Path) -> Any:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        with torch.serialization.safe_globals(_SAFE_GLOBALS):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged file fails in many ways.
        cause = "is not a complete checkpoint"
        match = re.search(r"GLOBAL (?P<name>\S+)", str(error))
        if isinstance(error, pickle.UnpicklingError) and match:
            cause = f"holds a {match['name']}, which could run code"
        raise UserError(
            f"{path} {cause}. Give a file as `torch.save(model.state_dict(), FILE)` writes it."
        ) from None


def _find_wrong_shapes(tensors: Tensors, expected: Tensors) -> list[str]:
    return [key for key in tensors if key in expected and tensors[key].shape != expected[key].shape]


def _is_head_key(key: str, model: nn.Module) -> bool:
    module_name, _, _ = key.partition(".")
    is_absent = getattr(model, module_name, None) is None
    return is_absent and _HEAD_KEY_PATTERN.fullmatch(module_name) is not None


def _strip_wrapper_prefixes(tensors: Tensors, model: nn.Module) -> Tensors:
    """Remove prefixes such as `module.`. A key that then collides is reported as unexpected."""
    wrappers = "|".join(name for name in _WRAPPER_NAMES if not hasattr(model, name))
    stripped: Tensors = {}
    for key, value in tensors.items():
        name = re.sub(rf"^(({wrappers})\.)+", "", key)
        if name in stripped and not _is_head_key(name, model):
            name = f"{key} twice"
        stripped[name] = value
    if "mask_token" in stripped:  # DINOv2's training code saves its blocks in chunks.
        chunk_prefix = re.compile(r"^blocks\.\d+\.(?=\d)")
        return {chunk_prefix.sub("blocks.", key): value for key, value in stripped.items()}
    return stripped
