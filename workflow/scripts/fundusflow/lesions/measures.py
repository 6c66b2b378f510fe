"""The `lesions` pooling: the count, area, confidence and location of each kind of lesion.

Like the other poolings, it serves NumPy arrays and tensors. Its thresholds are soft, so that
rounding in half precision cannot make a count jump.
"""

from typing import Any

import numpy as np

from fundusflow.common.arrays import Array

MEASURE_COUNT = 104
"""26 for each of the four kinds of lesion."""
_LOGIT_THRESHOLDS = (-3.0, -1.5, 0.0, 1.5)
_CELL_SIDE = 4
"""A small lesion fills one cell of the map, so the number of cells approximates a count."""
_REGIONS_PER_SIDE = 16
_CONFIDENCE_RANKS = [1, 2, 4, 8, 16, 32]
_RING_RADII = (0.33, 0.62, 0.85)
"""As fractions of the retina's radius."""


def measure_lesions(logits: Any, library: Any = np) -> Any:
    """Map batch x kind x row x column to batch x measures. Mirroring the eye changes nothing."""
    batch_size, kind_count = logits.shape[:2]
    cell_logits = _max_pool_to_grid(logits, logits.shape[-1] // _CELL_SIDE, library)
    region_logits = _max_pool_to_grid(logits, _REGIONS_PER_SIDE, library)
    counts = []
    for grid in (logits, cell_logits, region_logits):
        for threshold in _LOGIT_THRESHOLDS:
            counts.append(_apply_soft_threshold(grid, threshold, library).sum((2, 3))[..., None])

    detections = _apply_soft_threshold(cell_logits, 0, library)
    side = detections.shape[-1]
    quadrants = detections.reshape(batch_size, kind_count, 2, side // 2, 2, side // 2).sum((3, 5))
    counts.append(_sort_grid_values(quadrants, library))
    rings = library.asarray(_build_ring_masks(side), dtype=logits.dtype, device=logits.device)
    counts.append(detections.reshape(batch_size, kind_count, -1) @ rings)

    rank_indices = [-rank for rank in _CONFIDENCE_RANKS]
    top_logits = _sort_grid_values(region_logits, library)[..., rank_indices]
    parts = [library.log1p(count) for count in counts] + [library.tanh(top_logits / 4)]
    return library.concatenate(parts, axis=2).reshape(batch_size, -1)


def _apply_soft_threshold(logits: Any, threshold: float, library: Any) -> Any:
    return (1 + library.tanh(1.5 * (logits - threshold))) / 2


def _max_pool_to_grid(values: Any, grid_side: int, library: Any) -> Any:
    """Reduce rows, transpose, and repeat. That is ten times as fast as reducing columns."""
    for _ in range(2):
        values = values.reshape(*values.shape[:2], grid_side, -1, values.shape[-1])
        values = library.amax(values, 3).swapaxes(2, 3)
    return values


def _sort_grid_values(grid: Any, library: Any) -> Any:
    values = grid.reshape(*grid.shape[:2], -1)
    return np.sort(values) if library is np else values.sort().values


def _build_ring_masks(side: int) -> Array:
    """Return cells x rings, with a 1 for the ring that contains each cell."""
    coordinates = (np.arange(side) + 0.5) / side * 2 - 1
    distances = np.hypot(coordinates, coordinates[:, None]).ravel()
    return np.asarray(np.eye(len(_RING_RADII) + 1)[np.digitize(distances, _RING_RADII)])
