"""What pages and model cards call the metrics, and when they call a result poor."""

from collections.abc import Mapping

from fundusflow.scoring.targets import TARGETS, Target

REFERRAL = ("referral_sensitivity", "referral_specificity")
POOR_SENSITIVITY = 0.75
POOR_SPECIFICITY = 0.5
POOR_AUC = 0.7
SCREENING_SENSITIVITY = 0.85
SCREENING_SPECIFICITY = 0.825
"""The endpoints, per patient, of trials that screen for referable DR."""

_NAMES = {"auc": "AUC", "qwk": "QWK", "f1": "F1", "referable_auc": "AUC for referral"}


def format_metric_title(metric: str) -> str:
    """Return a metric's column title, which says whether it counts referrals or classes."""
    name = _NAMES.get(metric, metric.removeprefix("referral_").replace("_", " ").capitalize())
    if metric in REFERRAL:
        return f"{name} (at threshold)"
    if metric.endswith(("sensitivity", "specificity")):
        return f"{name} (most likely class)"
    return name


def format_metric_name(metric: str) -> str:
    """Return a metric's name for use within a sentence."""
    return _NAMES.get(metric) or format_metric_title(metric).lower()


def explain_metric(metric: str) -> str:
    """Return a metric's name for its first use, with an explanation where readers need one."""
    if metric == "qwk":
        return (
            "QWK (quadratic weighted kappa: agreement with the labels, 0 by chance and 1 at best)"
        )
    return format_metric_name(metric)


def has_endpoints(target: Target) -> bool:
    """Return whether the endpoints of screening trials apply to `target`."""
    return target.disease == TARGETS["referable"].disease


def get_referral_auc_name(target: Target) -> str:
    """Return the name of the AUC for the decision to refer, with any number of classes."""
    return "referable_auc" if target.screens else "auc"


def describe_score(target: Target) -> str:
    """Return what a model's score means for `target`."""
    last = len(target.classes) - 1
    if last == 1:
        return f"the probability of {target.disease}"
    return f"the expected class, from 0 ({target.classes[0]}) to {last} ({target.classes[-1]})"


def list_shortfalls(metrics: Mapping[str, float], target: Target) -> list[str]:
    """Return each reason to call these `metrics` poor."""
    reasons = []
    if metrics["referral_sensitivity"] < POOR_SENSITIVITY:
        reasons.append("it misses more than a quarter of those that need referral")
    if metrics["referral_specificity"] < POOR_SPECIFICITY:
        reasons.append("it refers most of those that need no referral")
    if metrics[get_referral_auc_name(target)] < POOR_AUC:
        reasons.append(f"its AUC is under {POOR_AUC}")
    return reasons
