"""From full-size JPEGs to the report of sixteen hybrids, against the plain script."""

import numpy as np
import pandas as pd

from benchmarks import plain_script
from benchmarks.inputs import FULL_SIZE, write_dataset
from benchmarks.measure import Row, time_call
from benchmarks.project import create_project
from fundusflow.networks.feature_files import read_features
from fundusflow.networks.settings import PRETRAINED

BACKBONES = ["mobilenet_v2", "resnet50", "densenet201", "vgg16"]


def generate_rows(options):
    count = options.images or 516
    with create_project(options) as project:
        write_dataset(project.directory / "data", count, FULL_SIZE, options.dataset)
        measurement = project.run({"backbones": BACKBONES, "augment": "none"})
        study = project.directory / "results" / "studies" / "s"
        tested = pd.read_csv(study / "splits.csv").query("role == 'test'")
        baseline, aucs = _run_baseline(project.directory, tested, options.sample or count)
        leaderboard = pd.read_csv(study / "leaderboard.csv")
        mean_auc = leaderboard.loc[
            leaderboard["model"].str.contains("+", regex=False), "auc"
        ].mean()
        name = "plain script"
        note = f"mean AUC {mean_auc:.3f} against {np.mean(aucs):.3f}"
        if options.sample:
            name, note = f"{name}, scaled from {options.sample}", ""
        yield Row(
            f"{count:,} full-size JPEGs to a report", "s", *measurement, name, baseline, note=note
        )
        stages = project.summarize_stages()
        other_seconds = measurement[0] - sum(stages[rule][0] for rule in ("crop", "features"))
        yield Row(
            "Outside `crop` and `features`",
            "s",
            other_seconds,
            None,
            note=f"{other_seconds / measurement[0]:.0%}",
        )
        for rule, (seconds, peak) in stages.items():
            if seconds > measurement[0] / 50:
                yield Row(f"Of which `{rule}`, summed over its jobs", "s", seconds, peak)


def _run_baseline(directory, tested, sample):
    """With a sample, the time per image is scaled up, and the classifiers get our features."""
    paths = [directory / "data" / f"{image}.jpg" for image in tested["image_id"][:sample]]
    load_seconds, models = time_call(
        lambda: [plain_script.load_model(PRETRAINED[n][0]) for n in BACKBONES]
    )
    feature_seconds, features = time_call(lambda: plain_script.extract_features(paths, models))
    if len(paths) < len(tested):
        patterns = (f"results/features/**/{PRETRAINED[name][0]}-*/*.npz" for name in BACKBONES)
        stores = (read_features(directory.glob(pattern)) for pattern in patterns)
        features = [np.stack([store[sha] for sha in tested["sha256"]]) for store in stores]
    fit_seconds, aucs = time_call(
        lambda: plain_script.compute_aucs(features, tested["truth"], tested["fold"])
    )
    return load_seconds + feature_seconds * len(tested) / len(paths) + fit_seconds, aucs
