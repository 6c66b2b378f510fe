"""Whom `predict` clears: on its own cameras, on unseen ones, and after `adapt`.

    python -m benchmarks.clinic MODEL DEEPDRID IDRID PARAGUAY

MODEL is any `mobilenet_v2+svm` model directory. Only its backbone is used: the SVM and the OOD
detector are fitted again on one half of each dataset, and every figure comes from the other half.
"""

import argparse
import shutil
import tempfile
from functools import partial
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from benchmarks.clinic_data import (
    DAMAGE_KINDS,
    damage_photograph,
    list_photographs,
    write_altered_copies,
)
from fundusflow.classifiers.base import TrainingSet
from fundusflow.common.errors import UserError
from fundusflow.fitting.fit import fit_head
from fundusflow.fitting.settings import Classifier
from fundusflow.images.locations import LocationReader
from fundusflow.model_directory.assembly import build_validation
from fundusflow.model_directory.metadata import OOD_DETECTOR_FILE, write_metadata
from fundusflow.model_directory.ood_detection import fit_ood_detector
from fundusflow.models import Model
from fundusflow.models.adaptation import adapt_model
from fundusflow.models.image_sources import ImageSource
from fundusflow.scoring.intervals import estimate_auc
from fundusflow.scoring.targets import TARGETS
from fundusflow.scoring.thresholds import ThresholdAim

TARGET = TARGETS["referable"]
UNSEEN_SHARES = (0.05, 0.25, 0.5, 1.0)
BATCH_SIZE = 100


class ModelFactory:
    """Builds models on one backbone, through which each photograph passes only once."""

    def __init__(self, template_directory, scratch_directory):
        self._template = Model(template_directory, threads=1)
        self._scratch_directory = scratch_directory
        self._extractions = {}

    def extract(self, source, reader=None, for_training=True):
        if source.name not in self._extractions:
            extraction = self._template.extractor.extract(
                source, LocationReader(), for_training=True
            )
            self._extractions[source.name] = extraction.drop_images()
        return self._extractions[source.name]

    def load_model(self, directory):
        model = Model(directory, threads=1)
        model.extractor.extract = self.extract
        return model

    def fit_model(self, rows):
        rows = rows[[bool(self.extract(ImageSource(path)).features) for path in rows["path"]]]
        extractions = [self.extract(ImageSource(path)) for path in rows["path"]]
        metadata = self._template.description
        (member,), (model_input,) = metadata.members, metadata.inputs
        features = np.stack([extraction.features[model_input] for extraction in extractions])
        grades = rows["grade"].to_numpy()
        groups = pd.factorize(rows["group"])[0]
        truth = TARGET.map_grades_to_classes(grades)
        is_original = np.ones(len(rows), bool)
        training_set = TrainingSet(features, truth, grades, groups, is_original, TARGET)
        head = fit_head(Classifier(name="svm"), training_set, 0)[0]
        head = head.with_threshold(TARGET, ThresholdAim(sensitivity=0.9))
        scores, held_out_truth = head.held_out
        auc = estimate_auc(held_out_truth > 0, scores, np.arange(len(scores))).value

        directory = self._scratch_directory / "+".join(rows["camera"].unique())
        shutil.copytree(self._template.directory, directory)
        head.save(directory / member.head)
        detector = fit_ood_detector(lambda row: extractions[row].appearance, groups)
        detector.save(directory / OOD_DETECTOR_FILE)
        write_metadata(
            directory,
            name=metadata.name,
            target=TARGET,
            cropping=metadata.cropping,
            members=[member.model_copy(update={"kind": head.kind})],
            validation=build_validation(auc, rows.assign(truth=truth), TARGET),
        )
        return self.load_model(directory)


def count_cleared_singly(model, paths):
    return sum(model.predict_image(path).refer is False for path in paths)


def count_cleared_in_batches(model, unseen_paths, familiar_paths, share, generator):
    """Count the cleared `unseen_paths` when they are `share` of each batch."""
    cleared_count = 0
    unseen_per_batch = round(share * BATCH_SIZE)
    for start in range(0, len(unseen_paths), unseen_per_batch):
        unseen = list(unseen_paths[start : start + unseen_per_batch])
        familiar = generator.choice(familiar_paths, BATCH_SIZE - unseen_per_batch, replace=False)
        grades = list(model.predict([*unseen, *familiar]))
        cleared_count += sum(grade.refer is False for grade in grades[: len(unseen)])
    return cleared_count


def measure_decisions(model, rows):
    referrals = [grade.refer for grade in model.predict(rows["path"])]
    is_cleared = np.array([refer is False for refer in referrals])
    is_referable = rows["grade"].to_numpy() >= 2
    return {
        "decided": np.mean([refer is not None for refer in referrals]),
        "referable cleared": is_cleared[is_referable].mean(),
        "healthy cleared": is_cleared[~is_referable].mean(),
    }


def measure_cameras(model, cameras, test_rows, severe_rows, generator):
    """Return one row of the main table, for a model that was trained on `cameras`."""
    familiar = test_rows[test_rows["camera"].isin(cameras)]
    is_seen = severe_rows["camera"].isin(cameras)
    row = measure_decisions(model, familiar) | {"photographs": len(familiar)}
    row["unseen severe"] = (~is_seen).sum()
    for version in ("path", "square"):
        paths = severe_rows.loc[~is_seen, version].tolist()
        row[f"{version}: cleared singly"] = count_cleared_singly(model, paths)
        row[f"{version}: most in a batch"] = max(
            count_cleared_in_batches(model, paths, familiar["path"], share, generator)
            for share in UNSEEN_SHARES
        )
    grades = model.predict(severe_rows.loc[~is_seen, "path"])
    row["below the threshold"] = sum((grade.margin or 0) < 0 for grade in grades)
    return row


def measure_damage(model, paths, directory, generator):
    """Count how many of 25 severe eyes are cleared after each kind of damage."""
    alterations = {
        kind: partial(damage_photograph, kind=kind, generator=generator) for kind in DAMAGE_KINDS
    }
    alterations["red-free"] = lambda pixels: pixels[..., 1]
    alterations["unaltered"] = lambda pixels: pixels
    counts = {}
    for kind, alter_pixels in alterations.items():
        sample = generator.choice(paths, 25, replace=False)
        copies = write_altered_copies(sample, directory / kind, alter_pixels)
        counts[kind] = count_cleared_singly(model, copies)
    return pd.Series(counts)


def measure_adaptation(factory, model, rows, directory, draw_count, generator):
    """Adapt on 80 photographs of whole patients, and test on the other `rows`."""
    directory.mkdir()
    results = []
    for draw in range(draw_count):
        group_sizes = rows["group"].value_counts()[generator.permutation(rows["group"].unique())]
        is_labelled = rows["group"].isin(group_sizes.index[group_sizes.cumsum() <= 80])
        labelled = rows[is_labelled]
        labels = labelled[["path", "grade"]].assign(patient=pd.factorize(labelled["group"])[0] + 1)
        labels.to_csv(directory / "labels.csv", index=False)
        output = directory / str(draw)
        try:
            adapt_model(model, labelled["path"], directory / "labels.csv", output, scale="0-4")
        except UserError as error:
            print(f"Refused: {str(error).splitlines()[0]}")
            continue
        results.append(measure_decisions(factory.load_model(output), rows[~is_labelled]))
    return pd.DataFrame(results).agg(["count", "mean", "min", "max"])


def print_table(title, table):
    print(f"{title}\n{table.round(3).to_string()}\n", flush=True)


def run_benchmark(options, scratch_directory):
    generator = np.random.default_rng(1)
    rows = list_photographs(options.deepdrid, options.idrid, options.paraguay)
    training_rows, test_rows = rows[~rows["is_test"]], rows[rows["is_test"]]
    severe_rows = test_rows[test_rows["grade"] >= 3]
    # At DeepDRiD's pixel size, a photograph's size and shape no longer give its camera away.
    resize_to_square = partial(cv2.resize, dsize=(512, 512), interpolation=cv2.INTER_AREA)
    squares = write_altered_copies(severe_rows["path"], scratch_directory / "512", resize_to_square)
    severe_rows = severe_rows.assign(square=squares)

    factory = ModelFactory(options.model, scratch_directory)
    names = list(rows["camera"].unique())
    models, results = {}, {}
    for cameras in [*combinations(names, 1), *combinations(names, 2)]:
        name = "+".join(cameras)
        models[name] = factory.fit_model(training_rows[training_rows["camera"].isin(cameras)])
        results[name] = measure_cameras(models[name], cameras, test_rows, severe_rows, generator)
    print_table("Cameras", pd.DataFrame(results))

    for source_name, other in (("DeepDRiD", "IDRiD"), ("IDRiD", "DeepDRiD")):
        paths = severe_rows.loc[severe_rows["camera"] == source_name, "path"]
        damage = measure_damage(
            models[source_name], paths, scratch_directory / f"damaged-{source_name}", generator
        )
        print_table(f"Damaged {source_name}: cleared, of 25", damage)
        other_rows = test_rows[test_rows["camera"] == other]
        directory = scratch_directory / f"adapted-{source_name}"
        table = measure_adaptation(
            factory, models[source_name], other_rows, directory, options.draws, generator
        )
        print_table(f"{source_name} adapted to {other}", table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("model", "deepdrid", "idrid", "paraguay"):
        parser.add_argument(argument, type=Path)
    parser.add_argument("--draws", type=int, default=10, help="samples of 80 labels to adapt on")
    with tempfile.TemporaryDirectory() as scratch:
        run_benchmark(parser.parse_args(), Path(scratch))
