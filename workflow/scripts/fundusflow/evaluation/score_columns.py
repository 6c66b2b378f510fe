"""Tell from a column's title whether it is a metric, and which way is better."""

import re

from fundusflow.tables.values import normalise_name

_HIGHER = (
    "acc|accuracy|bacc|sens?|sensitivity|recall|spec?|specificity|prec|precision|tpr|tnr|ppv|npv"
    r"|f\d*(?:score|measure)?|fbeta|auc|auroc|rocauc|aucroc|auprc|aupr|prauc|ap|map|qwk|kappa|mcc"
    "|dice|iou|jaccard|youden|gmean|r2|true (?:positive|negative) rate"
    "|(?:positive|negative) predictive value"
)
_LOWER = (
    "loss|logloss|err|errors?|miss|missed|missrate|misclassification|misclassified|fnr|fpr|fdr|eer"
    "|false (?:positive|negative|alarm|discovery|omission)s?(?: rate)?|fall ?out|r?mse|mae|mape"
    "|brier|ece|nll|negative log likelihood|(?:cross ?)?entropy|time|runtime|seconds|latency"
)
# Words that qualify a metric and leave its direction alone. Any other word may reverse it, or
# make it no metric at all: `accuracy drop`, `auc std`.
_NEUTRAL = (
    r"test|val|valid|validation|eval|cv|mean|avg|average|macro|micro|weighted|balanced|overall"
    r"|score|rate|roc|pr|ov[ro]|top\d*|class|grade|cohens?|s|quadratic|binary|index"
    r"|log|absolute|squared|root|expected|calibration|classification|hamming|hinge|pct|percent"
    r"|referable|referral|any|dr|train|training|fit|inference|\d+"
)
_BOOKKEEPING = (
    "unnamed|id|row|run|seed|n|num|count|size|support|samples|images|patients|epochs?|lr|params"
    "|parameters|threshold|rank|cluster|year|date|timestamp|time|runtime|seconds|ms|latency"
    "|std|sd|stdev|sem|var|variance|ci|train|training|tp|fp|tn|fn"
)
_SYNONYMS = {"recall": "sensitivity", "f1score": "f1"}


def normalise_metric_title(title: str) -> str:
    """Return the key under which different spellings of one metric match."""
    return _SYNONYMS.get(normalise_name(title), normalise_name(title))


def infer_direction(title: str) -> int | None:
    """Return 1 if higher is better, -1 if lower is, and None if the title does not say."""
    if re.match(r"(1|100)[\W_]|[-\u2212]", title):  # As in `1 - specificity`.
        return None
    # scikit-learn's scorers negate a loss, and call it `neg_log_loss`.
    words, negation_count = re.subn(r"^((?:test )?)neg ", r"\1", " ".join(_split_words(title)))
    if _is_metric_name(words, _HIGHER):
        return None if negation_count else 1
    if _is_metric_name(words, _LOWER):
        return 1 if negation_count else -1
    return None


def is_bookkeeping(title: str) -> bool:
    """Return whether a column holds sizes, settings, times, spreads or training scores."""
    words = _split_words(title)
    return words in ([], ["index"]) or any(re.fullmatch(_BOOKKEEPING, word) for word in words)


def _is_metric_name(words: str, metric_pattern: str) -> bool:
    pattern = rf"(?:(?:{_NEUTRAL}) )*(?:{metric_pattern})(?: (?:{_NEUTRAL}|{metric_pattern}))*"
    return bool(re.fullmatch(pattern, words))


def _split_words(title: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", title).casefold())
