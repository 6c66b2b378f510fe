"""The section "Beside the paper": our version of each result of the recipe's paper."""

import math
from collections.abc import Callable, Iterator

from fundusflow.common.errors import format_first_items
from fundusflow.config.papers import PaperComparison, Part, read_paper_outline
from fundusflow.report import replication_figures, replication_stages, replication_tables
from fundusflow.report.leakage import PROTOCOL_TITLES
from fundusflow.report.page import Block, Estimate, Table, Text
from fundusflow.report.replication_item import ItemContext
from fundusflow.report.results import Results
from fundusflow.report.set_results import Row
from fundusflow.scoring.wording import format_metric_name, format_metric_title

PARTS: dict[Part, Callable[[ItemContext], Iterator[Block]]] = {
    "values": replication_tables.build_value_table,
    "class_values": replication_tables.build_class_value_table,
    "overfitting": replication_tables.build_overfitting_table,
    "epochs": replication_tables.build_epoch_table,
    "fuzzy_rules": replication_tables.build_rule_table,
    "curve": replication_figures.build_curve,
    "confusion": replication_figures.build_confusion_matrices,
    "gallery": replication_figures.build_gallery,
    "fuzzy_memberships": replication_figures.build_memberships,
    "scott_knott": replication_stages.build_scott_knott,
    "borda": replication_stages.build_borda_table,
    "appearances": replication_stages.build_appearance_table,
}
_STATISTICS_PARTS = ("values", "class_values", "scott_knott", "borda", "appearances")
_IMAGE_COUNT_TOLERANCE = 0.1
"""Duplicates and unreadable files make a copy of the paper's dataset a little smaller."""
_MAX_NAMED_MODELS = 12


def build_replication(results: Results, paper: PaperComparison | None) -> Iterator[Block]:
    """Yield how the study differs from the paper, its questions, and each of its items."""
    if paper is None:
        return
    yield Text(
        f"Source: {paper.source}. {paper.caveat} The tables and figures below carry the paper's"
        " numbers. Published values are references, not pass marks."
    )
    yield from _describe_differences(results, paper)
    for answer in results.tables["paper_questions"].to_dict("records"):
        yield Text(format_answer(answer, results.study.ranking.alpha))
    for item in paper.items:
        yield from PARTS[item.part](ItemContext(item, paper, results))
    if paper.leakage_protocol:
        yield from _build_protocol_comparison(results, paper.leakage_protocol)


def build_replication_from_statistics(results: Results) -> Iterator[Block]:
    """Yield the blocks that need no photograph and no fitted model, which `verify` can render."""
    if paper := read_paper_outline(results.study):
        items = tuple(item for item in paper.items if item.part in _STATISTICS_PARTS)
        yield from build_replication(results, paper.model_copy(update={"items": items}))


def format_answer(answer: Row, alpha: float) -> str:
    """Return a row of paper_questions.csv in words."""
    published, measured = answer["published_first"], answer["measured_first"]
    opening = f"{answer['question']} In the paper, {published} came first."
    if not measured:
        return f"{opening} This study does not have the models to answer that."
    if measured == published:
        outcome = "It came first here too."
    elif answer["compared_with"] == published:
        outcome = f"Here, {measured} came first."
    else:
        outcome = f"This study did not run it, and {measured} came first."
    if math.isnan(answer["p_adjusted"]):
        verdict = "The test data is too small to test that difference."
    else:
        is_significant = answer["p_adjusted"] <= alpha
        p_value = "< 0.001" if answer["p_adjusted"] < 0.001 else f"= {answer['p_adjusted']:.3f}"
        adjustment = ""
        if answer["pair_count"] > 1:
            adjustment = f", adjusted for {answer['pair_count']:.0f} possible pairs"
        conclusion = "is more than chance" if is_significant else "could be chance"
        verdict = f"That {conclusion} (p {p_value}{adjustment})."
    difference = Estimate(answer["difference"], answer["low"], answer["high"])
    return (
        f"{opening} {outcome} The {format_metric_name(answer['metric'])} of {answer['model']}"
        f" minus that of {answer['reference']} is {str(difference) or 'undefined'}. {verdict}"
    )


def _describe_differences(results: Results, paper: PaperComparison) -> Iterator[Text]:
    sources = [source for source in results.sources if source.name in results.study.dataset]
    image_count = len(results.own_images)
    has_same_format = {source.format for source in sources} == {paper.format}
    has_same_size = abs(image_count / paper.image_count - 1) <= _IMAGE_COUNT_TOLERANCE
    data = (
        f"The paper used {paper.image_count:,} images of {paper.data}. This study uses"
        f" {image_count:,} images of {' and '.join(source.name for source in sources)}."
    )
    if has_same_format and has_same_size:
        yield Text(f"{data} Their layout and number agree with the paper's dataset.")
    else:
        yield Text(
            f"{data} The data differ, so a higher or lower value here neither confirms nor refutes"
            " the paper's.",
            "notice",
        )
    if paper.changed_settings:
        changes = "; ".join(paper.changed_settings)
        yield Text(f"This study changes the recipe's settings: {changes}.")
    paper_models = results.tables["replication"]["model"].unique()
    if missing_models := [name for name in paper_models if name not in results.contenders]:
        yield Text(
            f"Of the paper's {len(paper_models)} models, this study did not run"
            f" {len(missing_models)}: {format_first_items(missing_models, _MAX_NAMED_MODELS)}."
        )


def _build_protocol_comparison(results: Results, protocol: str) -> Iterator[Block]:
    table = results.tables["protocol_metrics"]
    audited_models = table.loc[table["protocol"] == protocol, "model"]
    if audited_models.empty:
        yield Text(
            "The paper probably had copies of an image on both sides of its split. To measure what"
            f" that adds on this data, set leakage_audit, with {protocol} in leakage_protocols."
        )
        return
    model = audited_models.iloc[0]
    measured = table[table["model"] == model].set_index("protocol")
    metrics = ["accuracy", results.auc, "qwk"]
    rows: list[dict[str, object]] = [
        {"From": "Here", "Protocol": PROTOCOL_TITLES[name]}
        | {format_metric_title(metric): float(measured[metric][name]) for metric in metrics}
        for name in ("study", protocol)
    ]
    values = results.tables["replication"].query("metric == 'accuracy' and statistic != 'training'")
    for published in values.loc[values["model"] == model, "published"].dropna():
        rows.append({"From": "Paper", "Protocol": "As published", "Accuracy": float(published)})
    gain = measured["accuracy"][protocol] - measured["accuracy"]["study"]
    caption = (
        f"The paper's probable protocol changes the accuracy of {model} by {gain:+.3f} on this"
        " data. It puts copies of an image on both sides of the split, and it also balances the"
        " classes of the test data."
    )
    yield Table("paper-protocol", caption, rows, is_sortable=False)
