"""The detector's training loop, and the files that it writes."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

from fundusflow.common.arrays import Array
from fundusflow.datasets.known_photographs import build_matcher, build_record
from fundusflow.images.crop import crop_photograph
from fundusflow.images.settings import Cropping
from fundusflow.images.signatures import compute_signature
from fundusflow.lesions import CREDIT, SIZE
from fundusflow.lesions.network import UNet
from fundusflow.lesions.train import idrid
from fundusflow.lesions.train.patches import Batch, generate_batches

LEARNING_RATE = 4e-3
_HEALTHY_PHOTOGRAPH_COUNT = 24
_WARMUP_STEP_COUNT = 50


def read_training_photographs(segmentation: Path, grading: Path) -> list[idrid.Photograph]:
    """Read the training photographs, except any that a test split contains under another name."""
    test_paths = idrid.list_photographs(segmentation, idrid.TESTING)
    test_paths += idrid.list_photographs(grading, idrid.TESTING)
    is_test_photograph = build_matcher(_compute_records(test_paths))
    candidates = idrid.read_outlined_photographs(segmentation, idrid.TRAINING)
    candidates += idrid.read_healthy_photographs(grading, _HEALTHY_PHOTOGRAPH_COUNT)
    return [
        photograph
        for photograph in candidates
        if not is_test_photograph(
            compute_signature(photograph.crop.retina, photograph.crop.outline)
        )
    ]


def train_detector(
    photographs: Sequence[idrid.Photograph], step_count: int, uses_bf16: bool = False, seed: int = 0
) -> UNet:
    """Train from random weights: the inner kernels with Muon, and the rest with AdamW."""
    torch.manual_seed(seed)
    network = UNet()
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]
    kernels = [parameter for parameter in network.parameters() if parameter.ndim == 4][1:-1]
    kernel_ids = {id(kernel) for kernel in kernels}
    others = [parameter for parameter in network.parameters() if id(parameter) not in kernel_ids]
    matrices = [_view_as_matrix(kernel.detach()) for kernel in kernels]  # Muon takes only matrices.
    optimizers = [
        torch.optim.Muon(matrices, LEARNING_RATE, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, LEARNING_RATE, weight_decay=0, fused=True),
    ]
    batches = islice(generate_batches(photographs, np.random.default_rng(seed)), step_count)
    for step, batch in enumerate(tqdm(batches, total=step_count, disable=None)):
        with torch.autocast("cpu", enabled=uses_bf16):
            logits = network(batch.images)
        network.zero_grad()
        _compute_loss(logits.float(), batch).backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for matrix, kernel in zip(matrices, kernels, strict=True):
            assert kernel.grad is not None
            matrix.grad = _view_as_matrix(kernel.grad)
        rate_factor = min((step + 1) / _WARMUP_STEP_COUNT, 1 - step / step_count)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * rate_factor
            optimizer.step()
    return network.eval()


def save_weights(network: UNet, path: Path) -> None:
    """Write the weights in half precision, with their credit."""
    tensors = network.state_dict()
    for name, tensor in tensors.items():
        if tensor.is_floating_point():
            tensors[name] = tensor.half().contiguous()
    safetensors.torch.save_file(tensors, path, {"credit": CREDIT})


def save_records(photograph_paths: Sequence[Path], path: Path) -> None:
    """Write the records that recognise the photographs, with their names and credit."""
    names = " ".join(photograph_path.stem for photograph_path in photograph_paths)
    tensors = {"records": torch.from_numpy(_compute_records(photograph_paths))}
    safetensors.torch.save_file(tensors, path, {"credit": CREDIT, "photographs": names})


def _compute_records(paths: Sequence[Path]) -> Array:
    crops = (crop_photograph(path.read_bytes(), SIZE, Cropping().max_pixels) for path in paths)
    return np.stack([build_record(crop.retina) for crop in crops])


def _view_as_matrix(kernel: Tensor) -> Tensor:
    return kernel.movedim(1, 3).view(len(kernel), -1)


def _compute_loss(logits: Tensor, batch: Batch) -> Tensor:
    """Add cross-entropy to a Dice loss over the batch, which gives rare lesions equal weight."""
    logits, masks = logits.contiguous(), batch.masks.contiguous()
    is_labelled = torch.ones(*masks.shape[:2], 1, 1)
    is_labelled[~batch.has_disc, -1] = 0
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, masks, is_labelled)
    probabilities = logits.sigmoid() * is_labelled
    axes = (0, 2, 3)
    overlap = (probabilities * masks).sum(axes)
    dice = (2 * overlap + 1) / ((probabilities**2 + masks**2).sum(axes) + 1)
    return 10 * cross_entropy + 1 - dice[:-1].mean()  # The last channel is the optic disc.
