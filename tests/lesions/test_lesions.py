import numpy as np
import pytest
import torch

from drawn_retina import HAEMORRHAGES, draw_retina
from fundusflow import lesions
from fundusflow.common.errors import UserError
from fundusflow.images.filters import EVEN_COLOUR, apply_even_filter
from fundusflow.images.outline import Outline
from fundusflow.lesions.measures import measure_lesions
from fundusflow.lesions.outlines import COLOURS, find_lesions
from fundusflow.networks.catalogue import resolve_backbone
from fundusflow.networks.convert import convert_backbone
from fundusflow.networks.pooling import pool_features
from fundusflow.networks.runtime import CpuBackbone
from fundusflow.networks.settings import Backbone
from fundusflow.networks.trunk import BackboneModule
from fundusflow.networks.weights import fetch_weights


def build_logits(**positions):
    logits = np.full((1, 4, 256, 256), -9, np.float32)
    for channel, kind in enumerate(("microaneurysms", "haemorrhages", "hard", "soft")):
        for x, y in positions.get(kind, ()):
            logits[0, channel, y : y + 3, x : x + 3] = 6
    return logits


def test_even_filter_is_invariant_to_exposure_colour_shading_and_gamma():
    image = draw_retina(HAEMORRHAGES)
    shade = np.linspace(0.55, 1, 512)[:, None, None]
    other = np.uint8(255 * (image / 255) ** 0.75 * shade * (0.8, 1.1, 1.5))
    first, second = (
        apply_even_filter(pixels, Outline()).astype(float) for pixels in (image, other)
    )
    assert np.abs(first - second).mean() < 0.2 * np.abs(first - EVEN_COLOUR).mean()
    assert (first[0, 0] == EVEN_COLOUR).all()


@pytest.mark.parametrize("side", [8, 100, 224])
@pytest.mark.parametrize("level", [0, 255])
def test_even_filter_preserves_a_blank_image(side, level):
    evened = apply_even_filter(np.full((side, side, 3), level, np.uint8), Outline())
    assert np.abs(evened[side // 2, side // 2] - np.array(EVEN_COLOUR)).max() < 10


def test_measures_count_lesions_and_their_quadrants():
    measures = np.expm1(
        measure_lesions(build_logits(haemorrhages=[(20, 20), (100, 100), (200, 60)])).reshape(4, -1)
    )
    area, count, quadrants = measures[1, 2], measures[1, 6], measures[1, 12:16]
    assert (area, count, *quadrants) == pytest.approx((27, 3, 0, 0, 1, 2), abs=0.01)
    assert measures[[0, 2, 3], :20].max() < 0.01


def test_measures_are_mirror_invariant_and_equal_between_libraries():
    logits = np.random.default_rng(0).normal(-4, 2, (2, 4, 48, 48)).astype(np.float32)
    expected = pool_features([logits], ["lesions"])
    assert expected.dtype == np.float32
    assert np.allclose(pool_features([logits[..., ::-1]], ["lesions"]), expected, atol=1e-4)
    assert np.allclose(
        pool_features([torch.from_numpy(logits)], ["lesions"], torch), expected, atol=1e-4
    )


@pytest.mark.parametrize(
    ("positions", "sentence"),
    [
        ({}, "No lesions found."),
        (
            {"microaneurysms": [(9, 9)], "haemorrhages": [(50, 50)]},
            "1 microaneurysm, 1 haemorrhage.",
        ),
        ({"soft": [(9, 9)]}, "Soft exudates."),
        (
            {"haemorrhages": [(20, 20), (60, 60), (200, 20), (20, 200)], "hard": [(99, 99)]},
            "4 haemorrhages in three quadrants, hard exudates.",
        ),
    ],
)
def test_summary_sentence_describes_the_outlined_lesions(positions, sentence):
    assert find_lesions(build_logits(**positions)[0]).sentence == sentence


def test_outlines_enclose_lesions_at_any_size_without_modifying_the_input():
    image = np.zeros((300, 400, 3), np.uint8)
    drawn = find_lesions(build_logits(hard=[(191, 63)])[0]).draw_outlines(image)
    rows, columns = np.nonzero(drawn.any(axis=2))
    assert (columns.mean(), rows.mean()) == pytest.approx((300, 75), abs=1.5)
    assert drawn.max(axis=(0, 1)) == pytest.approx(COLOURS["hard exudate"], rel=0.2)
    assert not drawn[75, 300].any()
    assert not image.any()


def test_bundled_detector_is_a_backbone_and_detects_synthetic_lesions(tmp_path):
    backbone = Backbone.model_validate("lesions")
    network = resolve_backbone(backbone)
    weights = tmp_path / "weights.safetensors"
    assert (backbone.preprocess, backbone.pooling, network.size) == ("even", ("lesions",), 512)
    fetch_weights(network, None, None, weights)
    assert weights.stat().st_size <= 5e6
    convert_backbone(network, weights, tmp_path / "trunk.onnx")
    trunk = CpuBackbone(tmp_path / "trunk.onnx", 1)
    get_logits = backbone.bundled.get_lesion_logits

    healthy = find_lesions(get_logits(trunk(apply_even_filter(draw_retina(), Outline()))))
    assert not any(healthy.contours[kind] for kind in lesions.KINDS[1:])
    image = apply_even_filter(draw_retina(HAEMORRHAGES, [(330, 300)]), Outline())
    detected = find_lesions(get_logits(trunk(image)))
    assert detected.sentence.endswith("3 haemorrhages in three quadrants, hard exudates.")
    centres = sorted(
        (512 * contour.mean(axis=0)).tolist() for contour in detected.contours["haemorrhage"]
    )
    assert np.allclose(centres, sorted(HAEMORRHAGES), atol=4)
    with torch.no_grad():
        in_torch = pool_features(
            BackboneModule(network, weights).eval()(torch.tensor(image)[None]), ["lesions"], torch
        )
    assert np.abs(pool_features(trunk(image), ["lesions"]) - in_torch.numpy()).mean() < 0.02


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "lesions", "size": 300}, f"multiple of {lesions.SIZE_STEP}"),
        ({"name": "lesions", "stages": [1]}, "takes no `stages`"),
        ({"name": "resnet50", "pooling": "lesions"}, "Only the backbone `lesions`"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(UserError, match=message):
        resolve_backbone(Backbone.model_validate(settings))
