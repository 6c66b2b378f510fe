"""The figures before and after adapting, and the adapted model's card."""

import math

import pandas as pd

from fundusflow.evaluation.evaluation_set import EvaluationSet
from fundusflow.fitting.head import PredictionColumns
from fundusflow.fitting.predictions import build_prediction_rows
from fundusflow.model_directory.markdown import escape_markdown, format_code
from fundusflow.model_directory.reading import read_card
from fundusflow.models.model import Model
from fundusflow.scoring.targets import Target
from fundusflow.scoring.wording import get_referral_auc_name

_HEADING = "## Adapted to local photographs"
_SEPARATOR = "\n---\n\n"


def estimate_figures(
    rows: pd.DataFrame, predictions: dict[str, PredictionColumns], target: Target
) -> pd.DataFrame:
    """Return every metric of each set of `predictions`, with a 95% interval over patients."""
    tables = [
        build_prediction_rows(name, rows, columns).assign(group=rows["group"].to_numpy())
        for name, columns in predictions.items()
    ]
    local_set = EvaluationSet(name="local", kind="own", target=target, image_rows=pd.concat(tables))
    figures = [
        (name, metric, estimate.value, estimate.low, estimate.high)
        for name in predictions
        for metric, estimate in local_set.estimate_metrics(name).items()
    ]
    return pd.DataFrame(figures, columns=["model", "metric", "value", "low", "high"])


def format_adaptation_report(
    rows: pd.DataFrame,
    left_out: pd.DataFrame,
    figures: pd.DataFrame,
    target: Target,
    sensitivity: float,
) -> str:
    """Describe the sample and the figures as Markdown that also reads well in a terminal."""
    class_counts = ", ".join(
        f"{escape_markdown(class_name)} {(rows['truth'] == index).sum():,}"
        for index, class_name in enumerate(target.classes)
    )
    sample, unit = f"{len(rows):,} photographs", "photographs, as no patients were given"
    if (rows[["patient", "dicom_patient"]] != "").any(axis=None):
        sample, unit = f"{sample} of {rows['group'].nunique():,} patients", "patients"
    lines = [f"Adapted on {sample}: {class_counts}."]
    if len(left_out):
        reason_counts = left_out["reason"].str.split(":").str[0].value_counts()
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in reason_counts.items())
        lines.append(f"Left out: {escape_markdown(reasons)}.")
    lines += [
        f"The threshold aims for at least {sensitivity:.0%} sensitivity.",
        f"The figures after adapting are from cross-validation over {unit}.",
        "Each has its 95% interval.\n",
        f"| {'':11} | {'Before':20} | {'After':20} |",
        f"|{'-' * 13}|{'-' * 22}|{'-' * 22}|",
    ]
    titles = {
        "referral_sensitivity": "Sensitivity",
        "referral_specificity": "Specificity",
        get_referral_auc_name(target): "AUC",
        "accuracy": "Accuracy",
        "qwk": "QWK",
    }
    for metric, title in titles.items():
        before = _format_figure(figures, "before", metric)
        after = _format_figure(figures, "after", metric)
        lines.append(f"| {title:11} | {before:20} | {after:20} |")
    return "\n".join(lines)


def format_adapted_card(model: Model, report: str) -> str:
    """Return `report` followed by the original card, without any earlier adaptation."""
    original_card = read_card(model.directory)
    first_part, _, remainder = original_card.partition(_SEPARATOR)
    if _HEADING in first_part:
        original_card = remainder
    return (
        f"# {format_code(model.description.name)}, adapted\n\n{_HEADING}\n\n{report}\n\n"
        f"It was adapted in {model.precision} precision. Its classes, threshold and camera check"
        " now come from these photographs, so every other camera is unfamiliar, and it clears"
        " nobody there. The rest of this card describes the model before it was adapted.\n"
        f"{_SEPARATOR}{original_card}"
    )


def _format_figure(figures: pd.DataFrame, model_name: str, metric: str) -> str:
    row = figures[(figures["model"] == model_name) & (figures["metric"] == metric)].iloc[0]
    if math.isnan(row["value"]):
        return ""
    return f"{row['value']:.2f} ({row['low']:.2f} to {row['high']:.2f})"
