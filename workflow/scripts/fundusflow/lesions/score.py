"""Score the detector on IDRiD's test outlines: `python -m fundusflow.lesions.score DIRECTORY`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import safetensors.torch
import torch
from sklearn.metrics import average_precision_score

from fundusflow.images.codec import decode_jpeg, encode_jpeg
from fundusflow.images.crop import resize_image
from fundusflow.images.filters import apply_even_filter
from fundusflow.lesions import KINDS, SIZE, WEIGHTS
from fundusflow.lesions.network import Detector
from fundusflow.lesions.train import idrid
from fundusflow.lesions.train.cameras import simulate_camera


@torch.no_grad()
def compute_average_precisions(
    detector: Detector, photographs: Sequence[idrid.Photograph], simulate: bool
) -> dict[str, float]:
    """Return each kind's average precision, over all pixels of the detector's input."""
    random = np.random.default_rng(0)
    logit_maps, truth_masks = [], []
    for photograph in photographs:
        assert photograph.masks is not None
        retina, outline = resize_image(photograph.crop.retina, SIZE, SIZE), photograph.crop.outline
        retina = simulate_camera(retina, outline, random) if simulate else retina
        image = torch.from_numpy(decode_jpeg(encode_jpeg(apply_even_filter(retina, outline))))
        logits = detector.forward_features(image.movedim(2, 0)[None].float())[0]
        logit_maps.append([cv2.resize(channel, (SIZE, SIZE)) for channel in logits.numpy()])
        masks = np.moveaxis(photograph.masks, 2, 0)
        truth_masks.append([resize_image(mask, SIZE, SIZE) > 127 for mask in masks])
    scores, truth = np.stack(logit_maps, axis=1), np.stack(truth_masks, axis=1)
    return {
        kind: float(average_precision_score(truth[index].ravel(), scores[index].ravel()))
        for index, kind in enumerate(KINDS)
    }


def main() -> None:
    """Print the scores on the original photographs, and through simulated cameras."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("segmentation", type=Path, help="IDRiD's directory `A. Segmentation`")
    parser.add_argument("--weights", type=Path, default=WEIGHTS)
    arguments = parser.parse_args()
    detector = Detector().eval()
    detector.load_state_dict(safetensors.torch.load_file(arguments.weights))
    photographs = idrid.read_outlined_photographs(arguments.segmentation, idrid.TESTING)
    for title, simulate in (("As taken", False), ("Simulated cameras", True)):
        scores = compute_average_precisions(detector, photographs, simulate)
        print(f"{title}: {', '.join(f'{kind} {area:.3f}' for kind, area in scores.items())}")


if __name__ == "__main__":
    main()
