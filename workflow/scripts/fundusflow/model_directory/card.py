"""The model card: what a model is, what it was trained on, and how it scored."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fundusflow import builtin
from fundusflow.evaluation.settings import HELD_OUT_TEST, OFFICIAL_TEST
from fundusflow.fitting.head import Head
from fundusflow.model_directory.markdown import escape_markdown, format_code
from fundusflow.model_directory.metadata import ModelMetadata
from fundusflow.networks.bundled import find_by_pooling
from fundusflow.scoring.baselines import BASELINES
from fundusflow.scoring.metrics import HEADLINE
from fundusflow.scoring.thresholds import ThresholdAim
from fundusflow.scoring.wording import (
    REFERRAL,
    describe_score,
    explain_metric,
    format_metric_title,
    get_referral_auc_name,
    list_shortfalls,
)


@dataclass(frozen=True)
class StudySummary:
    """The parts of a study that its model card reports."""

    name: str
    winner: str
    dataset_formats: Mapping[str, str]
    training_rows: pd.DataFrame
    is_single_split: bool
    """The study has one split, so the stored model is the one that was tested."""
    leaderboard: pd.DataFrame
    estimates: pd.DataFrame
    """The rows of estimates.csv, which start with the study's own test data."""
    excluded_image_count: int
    """The test images that the figures exclude, because a bundled backbone was trained on them."""
    threshold_aim: ThresholdAim
    hyperparameters: Mapping[str, Mapping[str, Any]]
    """For each member of the model, the values that its final fit used."""


def describe_unstorable_winner(winner: str) -> str:
    """Return the sentence that explains why the model directory does not hold `winner`."""
    return (
        f"The study's winner, {winner}, cannot be stored safely: it was imported, or its"
        " classifier could only be pickled."
    )


def format_model_card(metadata: ModelMetadata, heads: Sequence[Head], study: StudySummary) -> str:
    """Return the model card as Markdown."""
    lines = [
        f"# {format_code(metadata.name)}\n",
        f"Predicts {escape_markdown(metadata.target.title)} from one colour fundus photograph."
        f" {_describe_rank(metadata.name, study)} It was written by {metadata.written_by}, and is"
        " research software, not a medical device.\n",
        "    fundusflow predict THIS_DIRECTORY PHOTOGRAPHS -o grades.csv\n",
        _describe_clearing(metadata),
        "## Training data\n",
        _describe_training_data(metadata, study),
        "## Parts\n",
        *_describe_members(metadata, heads, study),
        *_describe_hyperparameters(study.hyperparameters),
        "## Measured results\n",
        *_describe_results(metadata, study),
    ]
    return "\n".join(lines) + "\n"


def _describe_rank(name: str, study: StudySummary) -> str:
    if name == study.winner:
        text = f"It won the study {format_code(study.name)}."
    else:
        reason = describe_unstorable_winner(format_code(study.winner))
        text = f"{reason} This is the best of {format_code(study.name)} that can."
    ranks = study.leaderboard.set_index("model")["borda_rank"]
    better_baselines = [baseline for baseline in BASELINES if ranks[baseline] < ranks[name]]
    if better_baselines:
        text += f" A baseline that reads no retina ranks above it: {', '.join(better_baselines)}."
    return text


def _describe_clearing(metadata: ModelMetadata) -> str:
    if failure := metadata.describe_validation_failure():
        return f"**This model clears nobody**, because {failure}.\n"
    return (
        "It clears only photographs that resemble its training photographs. On another camera it"
        " gives a score and a class, and it can refer, but it clears nobody until it is adapted.\n"
    )


def _describe_training_data(metadata: ModelMetadata, study: StudySummary) -> str:
    if metadata.name == builtin.NAME:
        return (
            "This is the pretrained grader. It was fitted on DeepDRiD, IDRiD and the Paraguay"
            " dataset, and its weights are CC BY-SA 4.0. The study's photographs gave only its"
            " camera check.\n"
        )
    rows = study.training_rows
    used_datasets = set(rows["dataset"])
    datasets = ", ".join(
        f"{format_code(dataset)} (format {format_code(format_name)})"
        for dataset, format_name in study.dataset_formats.items()
        if dataset in used_datasets
    )
    class_counts = ", ".join(
        f"{escape_markdown(class_name)} {(rows['truth'] == index).sum():,}"
        for index, class_name in enumerate(metadata.target.classes)
    )
    anonymous_count = (rows["patient"] == "").sum()
    if anonymous_count:
        return (
            f"{len(rows):,} images, from {datasets}: {class_counts}. {anonymous_count:,} have no"
            " patient id, so the study may have tested people it trained on.\n"
        )
    patient_count = rows["patient"].nunique()
    return f"{len(rows):,} images of {patient_count:,} patients, from {datasets}: {class_counts}.\n"


def _describe_members(
    metadata: ModelMetadata, heads: Sequence[Head], study: StudySummary
) -> Iterator[str]:
    for member, head in zip(metadata.members, heads, strict=True):
        inputs = " and ".join(
            f"`{model_input.preprocess}` images at {model_input.size} px"
            f" (tested in {model_input.precision} precision)"
            for model_input in member.inputs
        )
        threshold = head.state["threshold"]
        name = format_code(member.name)
        yield f"- {name} sees {inputs}, and refers from a score of {threshold:.3f}."
    notes = [f"The score is {escape_markdown(describe_score(metadata.target))}."]
    if all("held_out_scores" in head.state for head in heads):
        aim = study.threshold_aim.describe()
        notes.append(
            f"Thresholds aim for {aim}, as far as a classifier's scores allow, and were chosen"
            " inside the training data."
        )
    else:
        notes.append("Where no held-out images could set a threshold, it lies between two classes.")
    if metadata.ensemble:
        notes.append("The ensemble refers when at least half of its members do.")
    if any(model_input.trunk for model_input in metadata.inputs):
        notes.append("Any pretrained weights keep their publishers' licences.")
    for model_input in metadata.inputs:
        bundled = find_by_pooling(model_input.pooling)
        if bundled and bundled.credit not in notes:
            notes.append(bundled.credit)
    if kinds := sorted({head.kind for head in heads if head.spec.stores_training_features}):
        notes.append(
            f"Heads of kind {' and '.join(kinds)} hold feature vectors of training images."
        )
    yield f"\n{' '.join(notes)}\n"


def _describe_hyperparameters(hyperparameters: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    if not any(hyperparameters.values()):
        return
    yield "## Hyperparameters\n"
    yield "These are the values that the stored fit used, including those that tuning chose.\n"
    yield "| Model | Hyperparameter | Value |\n|---|---|---|"
    for member_name, values in hyperparameters.items():
        for key, value in values.items():
            cells = (member_name, key, value if isinstance(value, str) else json.dumps(value))
            yield f"| {' | '.join(map(escape_markdown, cells))} |"
    yield ""


def _describe_results(metadata: ModelMetadata, study: StudySummary) -> Iterator[str]:
    name, target = metadata.name, metadata.target
    columns = _select_estimates(study.estimates, name)
    yield _describe_test_design(metadata, study)
    for heading, metrics in columns.items():
        if reasons := list_shortfalls(metrics, target):
            yield f"**{heading} gave a poor result**: {'; '.join(reasons)}.\n"
    yield f"| Metric | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}"
    for metric in dict.fromkeys(
        [*REFERRAL, get_referral_auc_name(target), *HEADLINE, "calibration_error"]
    ):
        values = [metrics.get(metric, math.nan) for metrics in columns.values()]
        cells = ["" if math.isnan(value) else f"{value:.3f}" for value in values]
        yield f"| {format_metric_title(metric)} | {' | '.join(cells)} |"
    disease = escape_markdown(target.disease)
    note = (
        f"\nRates at the threshold are for the decision to refer ({disease})."
        f" The others are for the class that the model names, as is {explain_metric('qwk')}."
    )
    if len(target.classes) > 2:
        note += " Those rates, precision, F1 and the plain AUC are averages over the classes."
    yield note


def _select_estimates(estimates: pd.DataFrame, model_name: str) -> dict[str, dict[Any, Any]]:
    """Return a model's metrics on each set of test data, by the heading of its column."""
    headings = {
        estimates["dataset"].iloc[0]: "The study's test data",
        OFFICIAL_TEST: "The official test split",
        HELD_OUT_TEST: "The held-out test set",
    }
    columns = {}
    for dataset, rows in estimates[estimates["model"] == model_name].groupby("dataset", sort=False):
        heading = headings.get(dataset, f"External: {format_code(str(dataset))}")
        if (unit := rows["analysis_unit"].iloc[0]) != "image":
            heading += f", per {unit}"
        columns[heading] = dict(zip(rows["metric"], rows["value"], strict=True))
    return columns


def _describe_test_design(metadata: ModelMetadata, study: StudySummary) -> str:
    if study.is_single_split or metadata.name == builtin.NAME:
        text = "This is the very model that the study tested, and it never saw the test images."
    else:
        text = (
            "This model was fitted on all the training data, by the procedure that the study"
            " tested in each fold. The study's figures pool those folds."
        )
    if len(set(study.leaderboard["model"]) - set(BASELINES)) > 1:
        text += (
            " It was picked on the study's figures, which can flatter it; the report says how much."
        )
    if study.excluded_image_count:
        text += (
            f" The figures exclude {study.excluded_image_count:,} test images, because a bundled"
            " backbone was trained on them or on their patients."
        )
    return f"{text} Expect a drop on other cameras and populations.\n"
