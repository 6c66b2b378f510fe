"""A trunk with a dense head, and the losses that train it."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from fundusflow.classifiers.base import State
from fundusflow.classifiers.dense import build_dense_state
from fundusflow.networks.pooling import pool_features
from fundusflow.networks.trunk import BackboneModule, compute_blank_maps
from fundusflow.training.settings import Finetuning


class TrainableNetwork(nn.Module):
    """A backbone, its pooling, and the dense layers that are trained on top of it."""

    def __init__(self, job: Finetuning, weights: Path | None) -> None:
        super().__init__()
        self.trunk = BackboneModule(job.network, weights)
        self.pooling = job.pooling
        self.loss_name = job.training.loss
        self.output_count = 1 if self.loss_name == "regression" else len(job.target.classes)
        width = pool_features(
            compute_blank_maps(self.trunk, job.network), self.pooling, torch
        ).shape[1]
        layers: list[nn.Module] = []
        for hidden_width in job.training.hidden:
            layers += [nn.Linear(width, hidden_width), nn.ReLU()]
            width = hidden_width
        layers += [nn.Dropout(job.training.dropout), nn.Linear(width, self.output_count)]
        self.head = nn.Sequential(*layers)

    def extract_features(self, images: Tensor) -> Tensor:
        """Return the pooled fp32 feature vector of each image."""
        maps = [values.float() for values in self.trunk(images)]
        features: Tensor = pool_features(maps, self.pooling, torch)
        return features

    def forward(self, images: Tensor) -> Tensor:
        """Return the fp32 logits of each image, or its grade under the regression loss."""
        outputs: Tensor = self.head(self.extract_features(images))
        return outputs.float()

    def compute_loss(self, outputs: Tensor, truth: Tensor, grade: Tensor) -> Tensor:
        """Return the mean loss against the classes in `truth`, or against `grade` in regression."""
        if self.loss_name == "regression":
            return functional.smooth_l1_loss(outputs[:, 0], grade.float())
        if self.loss_name == "cross_entropy":
            return functional.cross_entropy(outputs, truth)
        one_hot = functional.one_hot(truth, self.output_count).float()
        return functional.binary_cross_entropy_with_logits(outputs, one_hot)

    def export_head_state(self) -> State:
        """Return the dense layers as the arrays that a model directory stores."""
        layers = [layer for layer in self.head if isinstance(layer, nn.Linear)]
        weights = [layer.weight.detach().cpu().numpy().T.copy() for layer in layers]
        biases = [layer.bias.detach().cpu().numpy() for layer in layers]
        return build_dense_state(weights, biases, "relu")
