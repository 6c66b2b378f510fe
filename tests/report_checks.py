"""Compare report pages with values computed from a study's files, without the library."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from analysis_helpers import aggregate_directly


def extract_page_text(page, section=None):
    text = re.sub(r"(?s)<(style|script|nav).*?</\1>|<wbr>", "", page.read_text())
    if section:
        text = re.search(rf'(?s)<section id="{section}">(.*?)</section>', text)[1]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", text)).split())


def read_result_table(directory, name):
    return pd.read_csv(directory / f"{name}.csv", dtype={"image_id": str, "group": str})


def find_best_model(directory):
    return next(
        model
        for model in read_result_table(directory, "leaderboard")["model"]
        if model not in ("majority", "shortcut")
    )


def summarize_referrals(rows, cohort, settings):
    """Return what the first screen should say of one model's rows, pooled over all folds."""
    unit = settings["analysis_unit"]
    has_ids = cohort[cohort["image_id"].isin(rows["image_id"])]["patient"].notna().all()
    units = aggregate_directly(rows, cohort, unit if has_ids else "image")
    repeats = len(rows) / rows["image_id"].nunique()
    is_diseased = units["truth"] >= settings["target"]["first_referred"]
    has_both_classes = is_diseased.nunique() == 2
    return {
        "count": len(units) / repeats,
        "positive_count": is_diseased.sum() / repeats,
        "missed": (is_diseased & ~units["refer"]).sum() / repeats,
        "found": 100 * units["refer"][is_diseased].mean(),
        "needless": 100 * units["refer"][~is_diseased].mean(),
        "auc": roc_auc_score(is_diseased, units["score"]) if has_both_classes else np.nan,
    }


def assert_text_contains_numbers(page_text, pattern, *expected):
    """Assert that `words` match `pattern`, in which each `(N)` is one of the `expected` numbers."""
    match = re.search(pattern.replace("(N)", r"(-?[\d,]*\.?\d+)"), page_text)
    assert match, (pattern, page_text)
    for text, value in zip(match.groups(), expected, strict=True):
        rounding = 0.501 / 10 ** len(text.partition(".")[2])
        assert float(text.replace(",", "")) == pytest.approx(value, abs=rounding), (
            pattern,
            page_text,
        )


def assert_summary_matches_predictions(directory, settings):
    """Check the first screen's figures against the predictions, and against their intervals."""
    page_text = extract_page_text(directory / "report.html", "the-answer")
    predictions = read_result_table(directory, "predictions")
    cohort = read_result_table(directory, "cohort")
    rows = predictions[predictions["model"] == find_best_model(directory)]
    expected = summarize_referrals(rows, cohort, settings)
    assert_text_contains_numbers(page_text, r"Its AUC \(.*?\) is (N)", expected["auc"])
    assert_text_contains_numbers(
        page_text, r"Tested on (N) photographs", rows["image_id"].nunique()
    )
    if rows["refer"].notna().all():
        assert_text_contains_numbers(page_text, r", it refers (N) 95%", expected["found"])
        assert_text_contains_numbers(page_text, r"needlessly refers (N) 95%", expected["needless"])
        assert_text_contains_numbers(
            page_text, r"It missed (N) of the (N)", expected["missed"], expected["positive_count"]
        )
    if len(settings["target"]["classes"]) > 2 and settings["analysis_unit"] == "image":
        truth = rows["truth"]
        predicted = rows["predicted"].astype(int)
        labels = range(len(settings["target"]["classes"]))
        kappa = cohen_kappa_score(truth, predicted, weights="quadratic", labels=labels)
        assert_text_contains_numbers(
            page_text, r"Its accuracy, .*? is (N)", (truth == predicted).mean()
        )
        assert_text_contains_numbers(page_text, r"Its QWK, .*?\), is (N)", kappa)

    other_sets = {
        "official test split": read_result_table(directory, "protocols").query(
            "protocol == 'official'"
        )
    }
    if settings["external"]:
        for name, part in read_result_table(directory, "external").groupby("dataset"):
            other_sets[f"external dataset {name}"] = part
    contenders = read_result_table(directory, "leaderboard").query(
        "model not in ['majority', 'shortcut']"
    )
    model = next(name for name in contenders["model"] if name not in settings["imported"])
    for name, part in other_sets.items():
        if len(part):
            expected = summarize_referrals(part[part["model"] == model], cohort, settings)
            pattern = (
                rf"On the {name} \((N) \w+\), the result .*?is (?:good|middling|poor|inconclusive)"
                r".*? It refers (N) \(.*? and (N) \(.*? missed (N) of"
            )
            numbers = (expected[key] for key in ("count", "found", "needless", "missed"))
            assert_text_contains_numbers(page_text, pattern, *numbers)

    intervals = re.findall(r"(-?[\d.]+) (?:95% interval |\()(-?[\d.]+) to (-?[\d.]*\d)", page_text)
    assert intervals
    for value, low, high in intervals:
        assert float(low) <= float(value) <= float(high), page_text
        assert low != high, page_text


def parse_flow_table(page):
    """Return the image counts of each step of the flow table, with a column per study."""
    rows = re.search(r"(?s)From the files found.*?</table>", page.read_text())[0].split("<tr>")[1:]
    cells = [re.findall(r"(?s)<t[dh](?: [^>]*)?>\s*(.*?)\s*</t[dh]>", row) for row in rows]
    counts = {row[0]: [int(cell.replace(",", "")) for cell in row[1:]] for row in cells[1:]}
    flow = pd.DataFrame(counts, cells[0][1:]).T
    assert flow.loc[:"Usable"].iloc[:-1].sum().equals(flow.loc["Usable"])
    assert flow.loc["Usable":].iloc[:-1].sum().equals(flow.loc["Tested"])
    return flow
