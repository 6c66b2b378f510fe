import hashlib
import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from fundusflow.datasets.duplicates import MIN_SIMILARITY, find_duplicates
from fundusflow.datasets.groups import compute_photograph_keys
from fundusflow.datasets.known_photographs import build_record, find_known_photographs
from fundusflow.images.crop_shard import crop_shard
from fundusflow.images.outline import Outline
from fundusflow.images.registration import register_keypoints
from fundusflow.images.settings import Cropping
from fundusflow.images.shard_archives import ShardReader
from fundusflow.images.signatures import compute_signature
from fundusflow.images.vessels import compute_similarity, extract_vessel_pattern
from fundusflow.tables.csv_files import read_table
from helpers import draw_test_eye, write_file

SMOOTH = Image.Resampling.BILINEAR


def draw_image(seed):
    return Image.fromarray(draw_test_eye(seed, seed % 3, 240).pixels)


def apply_graham_filter(image):
    detail = np.asarray(image, int) - np.asarray(image.filter(ImageFilter.GaussianBlur(6)))
    return Image.fromarray((4 * detail + 128).clip(0, 255).astype(np.uint8))


def rotate_with_reflection(image):
    padded = Image.fromarray(np.pad(image, ((120, 120), (160, 160), (0, 0)), "reflect"))
    return padded.rotate(30, SMOOTH).crop((160, 120, 480, 360))


ALTERATIONS = {
    "mirrored": ImageOps.mirror,
    "turned": lambda image: image.rotate(137, SMOOTH),
    "turned, with reflected fill": rotate_with_reflection,
    "zoomed past the rim": lambda image: image.crop((60, 24, 260, 216)).resize((400, 384)),
    "cut off centre": lambda image: image.crop((0, 40, 230, 240)),
    "darkened": lambda image: ImageEnhance.Brightness(image).enhance(0.5),
    "grey": ImageOps.grayscale,
    "filtered and turned": lambda image: apply_graham_filter(image).rotate(
        -50, SMOOTH, fillcolor="grey"
    ),
    "squashed": lambda image: image.resize((160, 224)),
    "squashed and turned": lambda image: image.resize((224, 224)).rotate(45, SMOOTH),
    "all at once": lambda image: ImageEnhance.Brightness(
        ImageOps.flip(image).rotate(200, SMOOTH, translate=(15, -10)).crop((30, 15, 290, 225))
    ).enhance(1.2),
}


def crop_images(directory, images):
    """Return a pack of the images' crops, and their checksums."""
    sources = {}
    for index, image in enumerate(images):
        image.save(buffer := io.BytesIO(), "JPEG", quality=75)
        path = write_file(directory / f"{index}.jpg", buffer.getvalue())
        sources[hashlib.sha256(buffer.getvalue()).hexdigest()] = str(path)
    crop_shard(sources, Cropping(), directory / "part-0.zip", 1)
    return directory / "part-0.zip", list(sources)


def compute_groups(directory, images):
    pack, checksums = crop_images(directory, images)
    find_duplicates([pack], directory / "pairs.csv", 1)
    return compute_photograph_keys(checksums, read_table(directory / "pairs.csv"))


@pytest.mark.parametrize("name", ALTERATIONS)
def test_altered_copy_is_grouped_only_with_its_original(tmp_path, name):
    originals = [draw_image(seed) for seed in range(4)]
    groups = compute_groups(tmp_path, [*originals, *map(ALTERATIONS[name], originals)])
    assert groups[:4] == groups[4:]
    assert len(set(groups)) == 4


def test_grouping_is_independent_of_thread_count_and_other_images(tmp_path):
    copies = [
        draw_image(seed).rotate(turn, SMOOTH) for seed in (0, 1) for turn in range(0, 360, 12)
    ]
    groups = compute_groups(tmp_path, copies)
    assert groups == [groups[0]] * 30 + [groups[30]] * 30
    assert groups[0] != groups[30]
    others, _ = crop_images(tmp_path / "more", [draw_image(seed) for seed in range(2, 20)])
    pack, pairs, again = (tmp_path / name for name in ("part-0.zip", "pairs.csv", "again.csv"))
    find_duplicates([pack], again, 3)
    assert again.read_text() == pairs.read_text()
    find_duplicates([pack, others], again, 1)
    checksums = ShardReader([pack, others]).list_checksums()
    assert len({*compute_photograph_keys(checksums, read_table(again))}) == 2 + 18


def test_shared_camera_artefacts_cause_no_false_duplicates(tmp_path):
    images = [draw_image(seed) for seed in range(12)]
    for image in images:
        draw = ImageDraw.Draw(image)
        draw.text((90, 45), "OD 2019-04", "white", font_size=24)
        draw.text((120, 165), "#7 K&", "black", font_size=24)
    first, second = (np.asarray(image.crop((40, 0, 280, 240))) for image in images[:2])
    inlier_count, mapping = register_keypoints(
        compute_signature(first, Outline()), compute_signature(second, Outline())
    )
    assert inlier_count >= 3  # The keypoints alone would be fooled.
    assert (
        compute_similarity(extract_vessel_pattern(first), extract_vessel_pattern(second), mapping)
        < MIN_SIMILARITY / 2
    )
    assert len(set(compute_groups(tmp_path, images))) == 12


@pytest.mark.parametrize("seed", range(5))
def test_registration_recovers_the_mapping(seed):
    generator = np.random.default_rng(seed)
    angle = generator.uniform(0, 2 * np.pi)
    zoom = generator.uniform(0.85, 1.2)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = zoom * turn * [1, (-1) ** seed]
    back = np.column_stack([linear, 120 - linear @ [120, 120] + generator.uniform(-15, 15, 2)])
    image = draw_image(seed).crop((40, 0, 280, 240))
    copy = image.transform(image.size, Image.Transform.AFFINE, back.ravel(), SMOOTH)
    _, mapping = register_keypoints(
        *(compute_signature(np.asarray(view), Outline()) for view in (copy, image))
    )
    assert mapping[:2] == pytest.approx(back / [1, 1, 240], abs=0.02)


@pytest.mark.parametrize("colours", [["black"], ["red"], ["red", "orange", "black"]])
def test_images_with_no_detail_have_no_duplicates(tmp_path, colours):
    groups = compute_groups(tmp_path, [Image.new("RGB", (64, 64), colour) for colour in colours])
    assert len(set(groups)) == len(colours)


def test_image_records_match_resized_photographs(tmp_path):
    crops = [np.asarray(draw_image(seed).crop((40, 0, 280, 240))) for seed in range(3)]
    records = np.stack([build_record(crop) for crop in [*crops, np.zeros_like(crops[0])]])
    assert (records.shape, records.dtype) == ((4, 4256), np.uint8)
    pack, checksums = crop_images(
        tmp_path, [draw_image(seed).resize((480, 360)) for seed in range(10)]
    )
    assert find_known_photographs(records, [pack]) == sorted(checksums[:3])


@pytest.mark.parametrize("margin", [0, 50])
def test_borders_of_filtered_photographs_cause_no_false_duplicates(margin):
    disc = Image.new("L", (200, 200))
    ImageDraw.Draw(disc).ellipse((5, 5, 195, 195), 255)
    patterns = []
    for seed in range(4):
        frame = Image.new("RGB", (200 + 2 * margin,) * 2)
        frame.paste(draw_image(seed).crop((60, 20, 260, 220)), (margin, margin), disc)
        patterns.append(extract_vessel_pattern(np.asarray(apply_graham_filter(frame))))
    assert compute_similarity(patterns[0], patterns[0], np.eye(3)) > 0.95
    assert max(compute_similarity(patterns[0], other, np.eye(3)) for other in patterns[1:]) < 0.4


def test_small_matching_region_does_not_confirm_a_duplicate():
    """Any two eyes look alike around the disc."""
    strip = np.hstack([np.asarray(draw_image(seed).crop((90, 50, 230, 190))) for seed in (0, 1)])

    def compare_shifted(shift):
        first, second = (extract_vessel_pattern(strip[:, left : left + 140]) for left in (0, shift))
        return compute_similarity(
            first, second, np.array([[1, 0, -shift / 140], [0, 1, 0], [0, 0, 1]])
        )

    assert compare_shifted(30) > MIN_SIMILARITY
    assert compare_shifted(80) == 0
