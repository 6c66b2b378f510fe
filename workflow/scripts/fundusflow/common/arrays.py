"""Type aliases and helpers for the arrays that pass between stages."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Pixels: TypeAlias = NDArray[np.uint8]
"""An image of shape (height, width, 3), in RGB order."""


def split_row_blocks(rows: Array, size: int) -> list[Array]:
    """Split `rows` into views of at most `size` rows, to bound the memory used on each block."""
    return np.split(rows, range(size, len(rows), size))
