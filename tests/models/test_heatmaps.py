"""With real pretrained weights: do heat maps find the lesions that were painted?"""

import cv2
import numpy as np

from fundusflow.classifiers.base import TrainingSet
from fundusflow.fitting.fit import fit_head
from fundusflow.fitting.settings import Classifier
from fundusflow.images.filters import preprocess_image
from fundusflow.images.outline import Outline
from fundusflow.models.heatmap import GRID_SIZE, compute_evidence_map, compute_regional_features
from fundusflow.networks.convert import convert_backbone
from fundusflow.networks.pooling import pool_features
from fundusflow.networks.runtime import CpuBackbone
from fundusflow.networks.settings import PRETRAINED, Network
from fundusflow.networks.weights import fetch_weights
from fundusflow.scoring.metrics import compute_auc
from fundusflow.scoring.targets import TARGETS
from helpers import draw_test_eye

SIZE = 448
POOLING = ["mean", "top"]
CIRCLE = Outline(radius_x=0.44, radius_y=0.44)


def test_heat_maps_find_painted_lesions(tmp_path):
    network = Network(architecture=PRETRAINED["mobilenet_v2"][0], size=SIZE, stages=[3])
    fetch_weights(network, None, None, weights := tmp_path / "w.safetensors")
    convert_backbone(network, weights, tmp_path / "n.onnx")
    trunk = CpuBackbone(tmp_path / "n.onnx", 1)
    grades = np.array([0, 2, 0, 3, 1, 4] * 8)
    square = np.s_[:, 56:392]

    def compute_feature_maps(seed, grade):
        return trunk(
            preprocess_image(draw_test_eye(seed, grade, 336).pixels[square], CIRCLE, "graham", SIZE)
        )

    features = np.concatenate(
        [
            pool_features(compute_feature_maps(seed, grade), POOLING)
            for seed, grade in enumerate(grades)
        ]
    )

    def measure_localisation(labels):
        train = TrainingSet(features, labels, labels, np.arange(48), labels >= 0, TARGETS["grade"])
        head = fit_head(Classifier(name="ordinal"), train, 0)[0]
        areas = []
        inside = CIRCLE.draw_mask(GRID_SIZE, GRID_SIZE, inset=0.03) > 0
        for seed in range(100, 106):
            heat = compute_evidence_map(
                head, compute_regional_features(compute_feature_maps(seed, 2), POOLING), CIRCLE
            )
            painted = cv2.resize(
                draw_test_eye(seed, 2, 336).lesions[square],
                (GRID_SIZE, GRID_SIZE),
                interpolation=cv2.INTER_AREA,
            )
            areas.append(compute_auc(painted[inside] > 20, heat[inside])[0])
        return np.mean(areas)

    assert measure_localisation(grades) > 0.9
    assert measure_localisation(4 - grades) < 0.5
