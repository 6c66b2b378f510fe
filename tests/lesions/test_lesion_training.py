import cv2
import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

from drawn_retina import HAEMORRHAGES, draw_retina
from fundusflow.images.codec import encode_jpeg
from fundusflow.lesions.network import Detector
from fundusflow.lesions.train import idrid, patches, trainer


@pytest.fixture(scope="module")
def photographs(tmp_path_factory):
    """One photograph in IDRiD's layout: off centre, cut at the top, with an RGBA mask."""
    root = tmp_path_factory.mktemp("segmentation")
    mask = np.zeros((512, 512), np.uint8)
    for position in HAEMORRHAGES:
        cv2.ellipse(mask, (position, (15, 11), 30), 255, cv2.FILLED)
    image, mask = (
        cv2.copyMakeBorder(pixels[40:-30], 0, 0, 50, 130, cv2.BORDER_CONSTANT)
        for pixels in (draw_retina(HAEMORRHAGES), mask)
    )
    images = root / "1. Original Images" / idrid.TRAINING
    masks = root / "2. All Segmentation Groundtruths" / idrid.TRAINING / "2. Haemorrhages"
    for directory in (images, masks):
        directory.mkdir(parents=True)
    (images / "IDRiD_01.jpg").write_bytes(encode_jpeg(image))
    Image.fromarray(np.dstack([mask, 0 * mask, 0 * mask, mask | 255])).save(
        masks / "IDRiD_01_HE.tif"
    )
    return idrid.read_outlined_photographs(root, idrid.TRAINING)


def test_outlines_are_cropped_with_their_photograph(photographs):
    (photograph,) = photographs
    assert list(photograph.masks.any(axis=(0, 1))) == [False, True, False, False, False]
    green, mask = photograph.crop.retina[..., 1], photograph.masks[..., 1] > 127
    shifts = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1)]
    assert min(shifts, key=lambda by: green[np.roll(mask, by, (0, 1))].mean()) == (0, 0)


def test_patches_stay_aligned_with_their_masks(photographs):
    stream = patches.generate_batches(photographs, np.random.default_rng(0))
    darkness = np.zeros((3, 3))
    for _ in range(6):
        images, masks, _ = next(stream)
        green = torch.nn.functional.avg_pool2d(images[:, 1], 2)
        for y, x in np.ndindex(3, 3):
            darkness[y, x] -= (green * masks[:, 1].roll((y - 1, x - 1), (1, 2))).sum().item()
    assert darkness.argmax() == 4


def test_training_updates_every_layer_and_saves_loadable_weights(
    photographs, tmp_path, monkeypatch
):
    monkeypatch.setattr(patches, "BATCH_SIZE", 4)
    monkeypatch.setattr(trainer, "LEARNING_RATE", 0.5)
    trainer.save_weights(trainer.train_detector(photographs, 1), tmp_path / "weights")
    trained = safetensors.torch.load_file(tmp_path / "weights")
    torch.manual_seed(0)
    detector = Detector()
    for name, before in detector.named_parameters():
        assert not torch.equal(trained[name], before.half()), name
    detector.load_state_dict(trained)
