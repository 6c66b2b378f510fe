"""Made-up studies with known predictions, as the files that the statistics read."""

import numpy as np
import pandas as pd

from fundusflow.datasets.manifest import QUALITY
from fundusflow.evaluation.settings import AnalysisSettings
from fundusflow.evaluation.study_analysis import AnalysisInputs, StudyAnalysis
from fundusflow.scoring.targets import TARGETS
from fundusflow.tables.csv_files import write_table


def draw_cohort(generator, patient_count, prevalence=0.4, target="referable"):
    """Each patient has one or two photographs of each eye, and eyes of similar grade."""
    patients = np.arange(patient_count).repeat(2)
    is_diseased = np.arange(patient_count) < max(1, round(prevalence * patient_count))
    grades = generator.permutation(is_diseased)[patients] * generator.integers(2, 5, len(patients))
    grades = (grades + generator.choice([-1, 0, 0, 0, 1], len(patients))).clip(0, 4)
    eyes = pd.DataFrame({"patient": patients, "eye": ["left", "right"] * patient_count})
    images = eyes.assign(grade=grades).loc[eyes.index.repeat(generator.integers(1, 3, len(eyes)))]
    names = "p" + images["patient"].astype(str).str.zfill(4)
    return images.assign(
        image_id=[f"i{index:05}" for index in range(len(images))],
        number=images["patient"],
        patient=names,
        group=names,
        truth=TARGETS[target].map_grades_to_classes(images["grade"].to_numpy()),
        dataset="clinic",
        role="train",
        width=512,
        height=512,
        brightness=100.0,
        **dict.fromkeys(QUALITY, 1.0),
        quality_fault="",
    ).reset_index(drop=True)


def assign_folds(cohort, fold_of_image):
    """Return splits.csv. `fold_of_image` has an array for each repeat, with -1 for never tested."""
    folds = []
    for numbers in fold_of_image:
        for number in sorted(set(numbers) - {-1}):
            role = np.where(np.asarray(numbers) == number, "test", "train")
            folds.append(cohort[["image_id", "group", "truth"]].assign(fold=len(folds), role=role))
    return pd.concat(folds)


def draw_predictions(generator, splits, model, noise, target="referable"):
    """Return a model whose evidence is the true class plus normal noise."""
    target, rows = TARGETS[target], splits[splits["role"] == "test"]
    classes = np.arange(len(target.classes))
    evidence = rows["truth"].to_numpy() + noise * generator.normal(size=len(rows))
    probabilities = np.exp(-((evidence.clip(-3, 7)[:, None] - classes) ** 2))
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    score = probabilities @ classes
    margin = score - (target.first_referred - 0.55)
    return rows[["fold", "image_id", "truth"]].assign(
        model=model,
        predicted=probabilities.argmax(axis=1),
        score=score,
        margin=margin,
        refer=1.0 * (margin >= 0),
        **{f"p{label}": probabilities[:, label] for label in classes},
    )


def write_study(directory, cohort, splits, predictions, target="referable", **settings):
    """Write a study's files, and return its analysis."""
    protocols = predictions.iloc[:0].assign(protocol="")
    tables = {"cohort": cohort.drop(columns="number"), "splits": splits}
    for name, table in (tables | {"predictions": predictions, "protocols": protocols}).items():
        write_table(table, directory / f"{name}.csv")
    settings = AnalysisSettings(dataset="clinic", target=target, **settings)
    return StudyAnalysis(AnalysisInputs.from_directory(directory), settings)


def write_cross_validation(directory, cohort, noise=0.5, target="referable", **settings):
    """Write a study of one model, `m`, in three folds. Return its analysis and predictions."""
    splits = assign_folds(cohort, [cohort["number"] % 3])
    predictions = draw_predictions(np.random.default_rng(1), splits, "m", noise, target)
    return write_study(directory, cohort, splits, predictions, target, **settings), predictions


def aggregate_directly(predictions, cohort, unit):
    """Return each unit's truth, score and decision, without the library."""
    rows = predictions.merge(cohort[["image_id", "patient", "eye"]])
    if unit != "image":
        by_eye = rows.groupby(["fold", "patient", "eye"])
        rows = by_eye.agg({"truth": "max", "score": "mean", "margin": "mean"})
    if unit == "patient":
        rows = rows.groupby(["fold", "patient"]).max()
    return rows.assign(refer=rows["margin"] >= 0)
