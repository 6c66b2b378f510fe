"""What flawed protocols add to a model's metrics."""

from collections.abc import Iterator

import pandas as pd

from fundusflow.report import theme
from fundusflow.report.page import Block, Table
from fundusflow.report.results import Results
from fundusflow.scoring.wording import format_metric_title

_FLAW_TITLES = {
    "folds_by_image": "Split by image",
    "oversample_first": "Oversampled, then split by image",
    "augment_first": "Augmented, then split by image",
    "augmented_oversample_first": "Oversampled with augmented copies, then split by image",
    "resample_first": "Resampled to equal classes, then split by image",
}
PROTOCOL_TITLES = {"study": "This study's split", **_FLAW_TITLES}


def build_leakage_audit(results: Results) -> Iterator[Block]:
    """Yield the audited model's metrics under each flawed protocol, if the study ran them."""
    table = results.tables["protocol_metrics"]
    audited_models = table["model"][table["protocol"].isin(_FLAW_TITLES)]
    if audited_models.empty:
        return
    model, metrics, panels = audited_models.iloc[0], ["accuracy", results.auc, "qwk"], {}
    values = table[table["model"] == model].set_index("protocol")
    flaws = [flaw for flaw in _FLAW_TITLES if flaw in values.index]
    for metric in metrics:
        gains = values[metric][flaws] - values[metric]["study"]
        axis = theme.create_list_axis([_FLAW_TITLES[flaw] for flaw in flaws])
        bars = axis.barh(range(len(gains)), gains.fillna(0), height=0.6, color=theme.RED)
        axis.bar_label(bars, ["" if pd.isna(gain) else f"{gain:+.3f}" for gain in gains], padding=3)
        axis.set_xlabel(f"Change in {format_metric_title(metric)}")
        axis.margins(x=0.6)
        panels[f"leakage-{metric}"] = axis
    caption = (
        f"{model} under flawed protocols that are common in this literature. A bar to the right is"
        " what the flaw adds to the honest figure, with no better model behind it. None of these"
        " enters the leaderboard."
    )
    yield theme.finish_figure(panels, caption)
    rows = [
        {"Protocol": title}
        | {format_metric_title(name): float(values[name][protocol]) for name in metrics}
        for protocol, title in PROTOCOL_TITLES.items()
        if protocol in values.index
    ]
    caption = (
        "The pooled figures. They count photographs, because the flawed protocols divide a"
        " patient's photographs. Oversampling also changes the prevalence."
    )
    yield Table("leakage", caption, rows)
