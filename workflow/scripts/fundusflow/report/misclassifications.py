"""Show what the models get wrong: a section of the report, and a page of its own."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from fundusflow.evaluation.misclassifications import MAX_LABEL_PROBABILITY
from fundusflow.report import photographs
from fundusflow.report.page import Block, Gallery, Link, Table, Text, build_section, write_page
from fundusflow.report.results import Results
from fundusflow.report.set_results import Row

_REPORT_PICTURE_COUNT = 6
_PAGE_PICTURE_COUNT = 60
_PAGE_ROW_COUNT = 500
_CSV_LINK = Link("misclassifications.csv", "misclassifications.csv")


def build_misclassifications(results: Results) -> Iterator[Block]:
    """Yield the report's section: the counts, the likeliest label errors and some correct cases."""
    yield from _summarize(results)
    rows = _select_showable(results, results.tables["misclassifications"])
    yield from _build_error_gallery(results, rows.head(_REPORT_PICTURE_COUNT))
    yield from _build_correct_gallery(results)
    if len(results.tables["misclassifications"]):
        link = Link("misclassifications.html", "misclassifications.html")
        yield Text("The list of labels to check again is in", link=link)


def write_misclassification_page(results: Results, study: str, path: Path) -> None:
    """Write the page. It names and shows only the images of datasets with `show_images`."""
    table = results.tables["misclassifications"]
    rows = _select_showable(results, table)
    introduction = list(_summarize(results))
    if len(table):
        introduction += [
            Text(
                "The likeliest label errors come first: those that the models dispute most, and"
                " that differ from the patient's other labels. Have them graded again by someone"
                " who cannot see the models' answers. Correcting only these labels makes the"
                " cross-validated figures too good, so report it, and rely on a held-out test set."
            ),
            Text("The whole list is in", link=_CSV_LINK),
        ]
    if len(rows) < len(table):
        words = (
            f"This page omits {len(table) - len(rows):,} of them, because their dataset's"
            " photographs and file names are private. Set `show_images: true` on it to see them."
        )
        introduction.append(Text(words, "notice"))
    sections = [
        build_section("Labels to check again", introduction),
        build_section("Photographs", _build_error_gallery(results, rows.head(_PAGE_PICTURE_COUNT))),
        build_section("List", [_tabulate_errors(results, rows.head(_PAGE_ROW_COUNT))]),
    ]
    write_page(path, f"Misclassifications: {study}", "What do the models get wrong?", sections)


def _summarize(results: Results) -> Iterator[Text]:
    table = results.tables["misclassifications"]
    if results.winner_rows["predicted"].isna().all() and table.empty:
        return
    unanimous_count = (table["misclassification_count"] == table["model_count"]).sum()
    words = (
        f"At least one model put {len(table):,} of the {results.image_count:,} test photographs in"
        " the wrong class."
    )
    if len(table):
        words += f" Every model was wrong on {unanimous_count:,}."
    if confident_count := table["all_confident"].sum():
        words += (
            f" On {confident_count:,.0f} of those, every model gave the label a probability of"
            f" {MAX_LABEL_PROBABILITY:.0%} or less."
        )
    yield Text(words)


def _select_showable(results: Results, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the `rows` whose dataset may be shown, with their `sha256` and `dataset`."""
    shown_datasets = [source.name for source in results.sources if source.show_images]
    images = results.cohort[results.cohort["dataset"].isin(shown_datasets)]
    return rows.merge(images[["image_id", "sha256", "dataset"]], on="image_id")


def _format_model_count(row: Row) -> str:
    return f"{row['misclassification_count']:.0f} of {row['model_count']:.0f}"


def _tabulate_errors(results: Results, rows: pd.DataFrame) -> Table:
    class_names = results.target.classes
    table_rows = [
        {
            "Image": row["image_id"],
            "Priority": priority,
            "Label": class_names[row["truth"]],
            "Predicted": class_names[row["predicted"]],
            "Score": row["score"],
            "Models wrong": _format_model_count(row),
            "All confident": "yes" if row["all_confident"] else "no",
            "Distance from the patient's other labels": row["patient_disagreement"],
        }
        for priority, row in enumerate(rows.to_dict("records"), start=1)
    ]
    caption = (
        f"The first {len(table_rows):,} misclassified photographs. The prediction and the score are"
        " those of the best-ranked model that was wrong. The distance runs from 0 to 1."
    )
    return Table("misclassifications", caption, table_rows, sorted_by="Priority")


def _build_error_gallery(results: Results, rows: pd.DataFrame) -> Iterator[Gallery]:
    class_names = results.target.classes
    captions = [
        f"{row['image_id']}: labelled {class_names[row['truth']]}, called"
        f" {class_names[row['predicted']]} (score {row['score']:.2f}). Models wrong:"
        f" {_format_model_count(row)}."
        for row in rows.to_dict("records")
    ]
    yield from _build_gallery(results, rows, captions, "The likeliest label errors, in order.")


def _build_correct_gallery(results: Results) -> Iterator[Gallery]:
    tested = results.winner_rows.drop_duplicates("image_id")
    rows = _select_showable(results, tested[tested["predicted"] == tested["truth"]])
    turn_order = rows.groupby("truth").cumcount().sort_values(kind="stable").index
    rows = rows.loc[turn_order[:_REPORT_PICTURE_COUNT]]
    captions = [
        f"{row['image_id']}: {results.target.classes[row['truth']]} (score {row['score']:.2f})"
        for row in rows.to_dict("records")
    ]
    title = "For comparison, correct answers of the winner, taking the classes in turn."
    yield from _build_gallery(results, rows, captions, title)


def _build_gallery(
    results: Results, rows: pd.DataFrame, captions: list[str], title: str
) -> Iterator[Gallery]:
    sources = {source.name: source for source in results.sources}
    pictures = [
        (photographs.encode_thumbnail(sources[dataset].crop_reader, checksum), caption)
        for dataset, checksum, caption in zip(
            rows["dataset"], rows["sha256"], captions, strict=True
        )
    ]
    credits = "".join(sorted({sources[dataset].credit_line for dataset in rows["dataset"]}))
    if pictures:
        yield Gallery(title + credits, pictures, width=160)
