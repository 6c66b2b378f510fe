"""The two published networks that start from random weights."""

from collections.abc import Callable

from torch import Tensor, nn


class Convolutions(nn.Sequential):
    """Layers with the part of timm's interface that a backbone needs."""

    def __init__(self, layers: list[nn.Module], mean: float, std: float) -> None:
        super().__init__(*layers)
        self.pretrained_cfg = {"mean": (mean,) * 3, "std": (std,) * 3}

    def forward_features(self, images: Tensor) -> Tensor:
        """Return the last feature map."""
        maps: Tensor = self(images)
        return maps


def build_small_cnn() -> Convolutions:
    """Build three blocks of one convolution and a pooling."""
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 16), (16, 32), (32, 64)):
        # Pooling before the ReLU gives the same values from a quarter of the work.
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(inplace=True)]
    return Convolutions(layers, mean=0, std=1)


def build_fuzzy_cnn() -> Convolutions:
    """Build two blocks of three convolutions. Batch norm allows a learning rate of 0.1."""
    layers: list[nn.Module] = []
    inputs = 3
    for outputs, first_stride in ((16, 2), (32, 2)):
        for stride in (first_stride, 1, 1):
            convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
            inputs = outputs
        layers.append(nn.MaxPool2d(2))
    return Convolutions(layers, mean=0.5, std=0.25)


SCRATCH_NETWORKS: dict[str, Callable[[], Convolutions]] = {
    "small_cnn": build_small_cnn,
    "fuzzy_cnn": build_fuzzy_cnn,
}
