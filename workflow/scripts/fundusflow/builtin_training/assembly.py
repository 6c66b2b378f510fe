"""Write the files of the package `fundusflow.builtin`."""

from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy

from fundusflow import builtin
from fundusflow.builtin_training import left_out
from fundusflow.builtin_training.card import format_builtin_card
from fundusflow.builtin_training.photographs import DATASET_TITLES, Photographs
from fundusflow.datasets.known_photographs import build_record
from fundusflow.fitting.head import Head
from fundusflow.images.settings import Cropping
from fundusflow.images.shard_archives import ShardReader
from fundusflow.model_directory import metadata
from fundusflow.model_directory.assembly import build_validation
from fundusflow.model_directory.ood_detection import StoredCrops, fit_ood_detector
from fundusflow.networks.bundled import BUNDLED_BACKBONES
from fundusflow.networks.catalogue import resolve_backbone
from fundusflow.networks.convert import convert_backbone
from fundusflow.networks.settings import Backbone

_TRUNK_FILE = "trunk.onnx"
_HEAD_FILE = "head-0.safetensors"


def write_builtin(photographs: Photographs, output_directory: Path) -> None:
    """Write the model directory, the head's rows and the records of the photographs."""
    table = photographs.table
    rows = {
        "features": np.ascontiguousarray(photographs.features, np.float16),
        "grades": table["grade"].to_numpy(np.uint8),
        "cameras": table["dataset"].map(list(DATASET_TITLES).index).to_numpy(np.uint8),
    }
    model_directory = output_directory / builtin.MODEL_DIRECTORY.name
    model_directory.mkdir(parents=True, exist_ok=True)
    safetensors.numpy.save_file(rows, output_directory / builtin.HEAD_ROWS.name)
    crops = ShardReader(photographs.shards)
    records = np.stack(
        [build_record(crops.read_image(sha256, "retina")) for sha256 in table["sha256"]]
    )
    safetensors.numpy.save_file({"records": records}, output_directory / builtin.TRAINED_ON.name)
    head = left_out.fit_builtin_head(rows)
    _write_model(photographs, head, left_out.measure_left_out_cameras(rows), model_directory)


def _write_model(
    photographs: Photographs, head: Head, metrics: pd.DataFrame, directory: Path
) -> None:
    table, spec = photographs.table, BUNDLED_BACKBONES[builtin.BACKBONE]
    network = resolve_backbone(Backbone.model_validate(spec.name))
    convert_backbone(network, spec.weights_path, directory / _TRUNK_FILE)
    head.save(directory / _HEAD_FILE)
    crops = StoredCrops(photographs.shards)
    detector = fit_ood_detector(
        lambda row: crops.measure(table["sha256"][row], for_training=True),
        table["group"].to_numpy(),
    )
    detector.save(directory / metadata.OOD_DETECTOR_FILE)
    model_input = metadata.ModelInput(
        preprocess=spec.preprocess,
        size=spec.size,
        pooling=(spec.name,),
        trunk=_TRUNK_FILE,
        precision="fp32",
    )
    member = metadata.Member(
        name=builtin.NAME, inputs=(model_input,), kind=head.kind, head=_HEAD_FILE
    )
    tested_rows = table.assign(truth=table["grade"])
    metadata.write_metadata(
        directory,
        name=builtin.NAME,
        target=left_out.TARGET,
        cropping=Cropping(),
        members=[member],
        sensitivity=left_out.THRESHOLD_AIM.sensitivity,
        validation=build_validation(metrics["auc"].min(), tested_rows, left_out.TARGET),
        may_clear_unfamiliar=left_out.allows_clearing_unfamiliar(metrics),
    )
    card = format_builtin_card(metrics, threshold=float(head.state["threshold"]))
    (directory / metadata.CARD_FILE).write_text(card, "utf-8")
