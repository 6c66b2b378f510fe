"""Write the tables of a small study directly, without images, fits or Snakemake."""

import hashlib

import numpy as np
import pandas as pd

from fundusflow.common.files import compute_sha256
from fundusflow.provenance.record import Provenance
from fundusflow.tables.csv_files import write_table

FOLD_COUNT = 3


def make_cohort(patient_count=30, first_patient=0):
    patients = np.repeat(np.arange(first_patient, first_patient + patient_count), 2)
    eyes = ["left", "right"] * patient_count
    image_ids = [f"scan{patient:03}{eye}" for patient, eye in zip(patients, eyes, strict=True)]
    return pd.DataFrame(
        {
            "image_id": image_ids,
            "path": [f"{image_id}.jpg" for image_id in image_ids],
            "patient": [f"d/mrn{patient:03}" for patient in patients],
            "eye": eyes,
            "sha256": [hashlib.sha256(image_id.encode()).hexdigest() for image_id in image_ids],
            "group": [f"scan{patient:03}left" for patient in patients],
            "grade": 3 * (patients % 2),
            "truth": patients % 2,
            "quality_fault": "",
            "dataset": "d",
            "role": "train",
        }
    )


def assign_folds(cohort):
    return pd.factorize(cohort["group"])[0] % FOLD_COUNT


def make_predictions(cohort, seeds, threshold=0.5, signal=1.5):
    """Return noisy scores for each model in `seeds`, a mapping from its name to its seed."""
    tables = []
    for model, seed in seeds.items():
        noise = np.random.default_rng(seed).normal(size=len(cohort))
        score = 1 / (1 + np.exp(-signal * (2 * cohort["truth"] - 1) - noise))
        columns = {"predicted": (score > 0.5).astype(int), "score": score}
        columns |= {"refer": (score >= threshold).astype(float), "margin": score - threshold}
        columns |= {"p0": 1 - score, "p1": score}
        rows = cohort[["image_id", "truth"]].assign(model=model, fold=assign_folds(cohort))
        tables.append(rows.assign(**columns))
    return pd.concat(tables)


def write_run(directory, cohort, predictions, settings=None, **other_tables):
    """Write a study's tables and provenance. Models rank in the order of `predictions`."""
    directory.mkdir(parents=True, exist_ok=True)
    splits = pd.concat(
        cohort.assign(fold=fold, role=np.where(assign_folds(cohort) == fold, "test", "train"))
        for fold in range(FOLD_COUNT)
    )
    leaderboard = pd.DataFrame({"model": predictions["model"].unique(), "auc": 0.8})
    tables = {"cohort": cohort, "predictions": predictions, "leaderboard": leaderboard}
    tables["splits"] = splits[["image_id", "group", "fold", "role", "truth", "sha256"]]
    files = {}
    for name, table in (tables | other_tables).items():
        write_table(table, directory / f"{name}.csv")
        files[f"studies/{directory.name}/{name}.csv"] = compute_sha256(directory / f"{name}.csv")
    study = {"target": "referable", "dataset": ["d"], "ranking": {"metric": "accuracy"}}
    provenance = Provenance(
        study=directory.name,
        code={"version": "1.0", "sha256": "code"},
        settings={"study": study | (settings or {})},
        files=files,
    )
    provenance.write(directory / "provenance.json")
    return provenance
