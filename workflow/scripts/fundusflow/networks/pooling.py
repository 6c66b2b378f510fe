"""Pool feature maps into one vector per image. The same code serves NumPy arrays and tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fundusflow.networks.bundled import BUNDLED_BACKBONES
from fundusflow.networks.settings import Pooling

_EXTREME_FRACTION = 0.01


def pool_features(maps: Sequence[Any], poolings: Sequence[Pooling], library: Any = np) -> Any:
    """Return batch x features from maps of batch x channel x row x column.

    `library` is the module `numpy` or `torch`. Stored heads depend on the order of the features:
    by map, then by pooling. A bundled backbone's pooling reads all maps, and counts as the first's.
    """
    parts = []
    for map_index, feature_map in enumerate(maps):
        for pooling in poolings:
            if pooling not in BUNDLED_BACKBONES:
                parts.append(_pool_map(feature_map, pooling, library))
            elif map_index == 0:
                parts.append(BUNDLED_BACKBONES[pooling].pool(maps, library))
    return library.concatenate(parts, axis=1)


def _pool_map(feature_map: Any, pooling: Pooling, library: Any) -> Any:
    batch_size, channel_count = feature_map.shape[:2]
    values = feature_map.reshape(batch_size, channel_count, -1)
    if pooling == "flatten":
        return values.reshape(batch_size, -1)
    if pooling == "mean":
        return values.mean(-1)
    if pooling == "std":
        deviations = values - values.mean(-1)[..., None]
        return library.sqrt((deviations**2).mean(-1) + 1e-12)
    if pooling == "max":
        return library.amax(values, -1)
    if pooling == "min":
        return library.amin(values, -1)
    ascending = np.sort(values) if library is np else values.sort().values
    count = max(1, round(_EXTREME_FRACTION * values.shape[-1]))
    extremes = ascending[..., -count:] if pooling == "top" else ascending[..., :count]
    return extremes.mean(-1)
