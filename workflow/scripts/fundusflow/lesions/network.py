"""The detector: a small U-Net on the evenly lit crop."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from fundusflow.lesions import KINDS

_CHANNEL_COUNTS = (32, 48, 80, 112, 128)
_INITIAL_LOGIT = -5.0
"""Few pixels belong to a lesion."""


class UNet(nn.Module):
    """Outputs logits for the lesions and, last, for the optic disc, which resembles an exudate."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(
                _build_convolution(inputs, outputs, kernel_size=4, stride=2),
                _build_convolution(outputs, outputs),
            )
            for inputs, outputs in pairwise((3, *_CHANNEL_COUNTS))
        )
        decoder_channels = list(pairwise(reversed(_CHANNEL_COUNTS)))
        self.narrow = nn.ModuleList(
            nn.Conv2d(inputs, outputs, kernel_size=1) for inputs, outputs in decoder_channels
        )
        self.up = nn.ModuleList(
            _build_convolution(outputs, outputs) for _, outputs in decoder_channels
        )
        self.logits = nn.Conv2d(_CHANNEL_COUNTS[0], len(KINDS) + 1, kernel_size=1)
        nn.init.constant_(self.logits.bias, _INITIAL_LOGIT)  # type: ignore[arg-type]

    def forward(self, values: Tensor) -> Tensor:
        """Map centred images to logits at half their resolution."""
        skips = []
        for stage in self.down:
            values = stage(values)
            skips.append(values)
        for narrow, up, skip in zip(self.narrow, self.up, reversed(skips[:-1]), strict=True):
            values = up(skip + functional.interpolate(narrow(values), skip.shape[2:]))
        logits: Tensor = self.logits(values)
        return logits


class Detector(UNet):
    """The U-Net with the part of timm's interface that a backbone needs."""

    def __init__(self) -> None:
        super().__init__()
        # `centre_images` cancels this mean, but half precision rounds small numbers less.
        self.pretrained_cfg = {"mean": (170 / 255, 105 / 255, 70 / 255), "std": (1 / 255,) * 3}

    def forward_features(self, images: Tensor) -> Tensor:
        """Return the logits of the lesions, without those of the optic disc."""
        logits: Tensor = self(centre_images(images))
        return logits[:, : len(KINDS)]


def centre_images(images: Tensor) -> Tensor:
    """Subtract each image's mean colour. An evenly lit image then resembles a Graham image."""
    return (images - images.mean((2, 3), keepdim=True)) / 16


def _build_convolution(
    inputs: int, outputs: int, kernel_size: int = 3, stride: int = 1
) -> nn.Sequential:
    padding = (kernel_size - 1) // 2
    convolution = nn.Conv2d(inputs, outputs, kernel_size, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
