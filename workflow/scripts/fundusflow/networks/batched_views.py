"""Augmented views of a whole batch on its device, equal to those of `images.views` to rounding.

torch has no Lanczos resampling, and OpenCV's on four threads is several times slower than a GPU
computes features.
"""

import torch
from torch import Tensor
from torch.nn import functional

_LOBE_COUNT = 4
_TAP_COUNT = 2 * _LOBE_COUNT


def apply_views(images: Tensor, transforms: Tensor, gains: Tensor) -> Tensor:
    """Warp square 8-bit images (batch x side x side x RGB), and scale their colours.

    `transforms` (batch x 2 x 3) and `gains` (batch x 3) are as `images.views` draws them. Outside
    its border, an image has the colour of its top left pixel.
    """
    image_count, side, _, channel_count = images.shape
    grid = functional.affine_grid(transforms, [image_count, 1, side, side], align_corners=False)
    source_x, source_y = (((grid + 1) * side - 1) / 2).unbind(-1)
    left, column_weights = _compute_taps(source_x, side)
    top, row_weights = _compute_taps(source_y, side)

    padded_side = side + 2 * _TAP_COUNT
    padded = images[:, :1, :1].repeat(1, padded_side, padded_side, 1)
    padded[:, _TAP_COUNT:-_TAP_COUNT, _TAP_COUNT:-_TAP_COUNT] = images
    row_windows = padded.unfold(2, _TAP_COUNT, 1)

    image_index = torch.arange(image_count, device=images.device)[:, None, None]
    warped = grid.new_zeros(image_count, side, side, channel_count)
    for row in range(_TAP_COUNT):
        taps = row_windows[image_index, top + row, left]
        warped.addcmul_((taps * column_weights[..., None, :]).sum(-1), row_weights[..., row, None])
    scaled = warped.round_().clamp_(0, 255) * gains[:, None, None, :]
    return scaled.round_().clamp_(0, 255).to(torch.uint8)


def _compute_taps(coordinates: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """Return each coordinate's first tap in the padded image, and the weights of its taps."""
    first_tap = coordinates.floor() - (_LOBE_COUNT - 1)
    offsets = torch.arange(_TAP_COUNT, device=coordinates.device)
    distances = (coordinates - first_tap)[..., None] - offsets
    weights = torch.sinc(distances) * torch.sinc(distances / _LOBE_COUNT)
    # At either limit, all taps lie in the padding.
    padded_index = (first_tap.long() + _TAP_COUNT).clamp_(0, side + _TAP_COUNT)
    return padded_index, weights / weights.sum(-1, keepdim=True)
