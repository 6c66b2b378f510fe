"""What a bundled backbone adds to a report: its training overlap, and its lesion outlines."""

from collections.abc import Iterator

from fundusflow.evaluation.training_overlap import IMAGES_EXCLUDED, read_seen_images
from fundusflow.images.codec import encode_jpeg
from fundusflow.images.crop import resize_image
from fundusflow.images.shard_archives import ShardReader, read_crop_records
from fundusflow.lesions import SIZE
from fundusflow.lesions.outlines import LEGEND, find_lesions
from fundusflow.networks.bundled import BUNDLED_BACKBONES
from fundusflow.networks.runtime import CpuBackbone
from fundusflow.report.page import Block, Gallery, Text
from fundusflow.report.results import Results

_PICTURE_COUNT = 6
_SET_DESCRIPTIONS = {
    "own": "this study's test images",
    "official": "the official test split",
    "held_out": "the held-out test set",
}


def warn_of_training_overlap(results: Results) -> Iterator[Block]:
    """Yield a notice for each set of test data that a bundled backbone was trained on."""
    for row in results.tables["training_overlap"].to_dict("records"):
        description = _SET_DESCRIPTIONS.get(row["kind"], f"the external dataset {row['dataset']}")
        cause = (
            f"The pretrained model {row['backbone']} was trained on {row['seen_count']:,.0f} of the"
            f" {row['image_count']:,.0f} photographs in {description}, or on their patients."
        )
        if row["action"] == IMAGES_EXCLUDED:
            effect = "The figures of every model exclude those photographs."
        elif row["kind"] == "own":
            effect = (
                "Too few photographs would remain without them, so these models are not ranked,"
                f" compared or stored: {row['models']}."
            )
        else:
            effect = (
                "Too few photographs would remain without them, so these models have no figures"
                f" there: {row['models']}."
            )
        yield Text(f"{cause} {effect} seen.csv lists the photographs.", "notice")


def build_outline_gallery(results: Results, detector_name: str | None) -> Iterator[Block]:
    """Yield outlines on test images of each class in turn, however well the detector did."""
    get_logits = BUNDLED_BACKBONES[detector_name].get_lesion_logits if detector_name else None
    if results.files.detector is None or get_logits is None:
        return
    sources = {source.name: source for source in results.sources if source.show_images}
    is_seen = results.tested_images["image_id"].isin(
        read_seen_images(results.files.seen)["image_id"]
    )
    rows = results.tested_images[
        results.tested_images["dataset"].isin(sources) & ~is_seen
    ].drop_duplicates("group")
    if rows.empty:
        return
    rows = rows.assign(turn=rows.groupby("truth").cumcount())
    rows = rows.sort_values(["turn", "truth"]).head(_PICTURE_COUNT).sort_values("truth")
    detector = CpuBackbone(results.files.detector, threads=1, fp32=True)
    detector_images = ShardReader(results.files.detector_images)
    pictures = []
    for row in rows.to_dict("records"):
        source = sources[row["dataset"]]
        lesions = find_lesions(get_logits(detector(detector_images.read_image(row["sha256"]))))
        crop_facts = read_crop_records(source.crops)
        is_whole = crop_facts["is_filtered"][crop_facts["sha256"] == row["sha256"].encode()].any()
        image = source.crop_reader.read_image(row["sha256"], "whole" if is_whole else "retina")
        label = f"{row['image_id']}, {results.target.classes[row['truth']]}. {lesions.sentence}"
        pictures.append(
            (encode_jpeg(lesions.draw_outlines(resize_image(image, SIZE, SIZE)), 85), label)
        )
    credits = "".join(sorted({sources[name].credit_line for name in set(rows["dataset"])}))
    caption = (
        f"What the detector finds, on test images of each class: {LEGEND}. It misses some lesions,"
        f" takes some reflections and scars for them, and does not look for new vessels.{credits}"
    )
    yield Gallery(caption, pictures, 300)
