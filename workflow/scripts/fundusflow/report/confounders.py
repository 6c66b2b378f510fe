"""Show which columns and image properties predict the label without the retina."""

import math
from collections.abc import Iterator

from fundusflow.common.errors import format_first_items
from fundusflow.report.page import Block, Table, Text
from fundusflow.report.results import Results
from fundusflow.report.set_results import Row, read_estimate

_MAX_TABLE_ROWS = 20
_MAX_NAMED_OTHERS = 3


def warn_of_confounders(results: Results) -> Iterator[Text]:
    """Yield the first screen's notice, if any predictor comes near the winner."""
    table = results.tables["confounders"]
    rows = table[table["is_near_model"] == 1].to_dict("records")
    if not rows:
        return
    row = rows[0]
    auc_within = read_estimate(row, "model_auc_within")
    name = _name_predictor(row)
    if row["kind"] == "image" and row["column"] == "image look":
        name += " (exposure, glare, sharpness and size)"
    words = (
        f"Possible confounder: {name} alone predicts {results.target.disease} with an AUC of"
        f" {row['auc']:.3f}."
    )
    if math.isnan(auc_within.value):
        words += (
            " None of its values occurs both with and without the disease, so this study cannot"
            " show that the winner reads the retina."
        )
    else:
        words += f" Within its values, the winner's AUC is {auc_within}."
        if auc_within.low <= 0.5:
            words += " That is not clearly above chance, so the winner may be reading it."
    if others := [_name_predictor(other_row) for other_row in rows[1:]]:
        words += f" See Confounders also for {format_first_items(others, _MAX_NAMED_OTHERS)}."
    yield Text(words, "notice" if auc_within.low > 0.5 else "poor")


def build_confounders(results: Results) -> Iterator[Block]:
    """Yield the table of the strongest predictors."""
    table = results.tables["confounders"]
    rows = [
        {
            "Predictor": _name_predictor(row),
            "Values": int(row["value_count"]),
            "Its own AUC": read_estimate(row, "auc"),
            "The winner's AUC within its values": read_estimate(row, "model_auc_within"),
            "Near the winner": "yes" if row["is_near_model"] else "no",
        }
        for row in table.head(_MAX_TABLE_ROWS).to_dict("records")
    ]
    caption = (
        f"Each row predicts {results.target.disease} without the retina, on the same split as the"
        f" models. The figures count {results.own_set.units}. If the winner's AUC falls towards 0.5"
        " within a predictor's values, the winner may be reading that predictor. A consequence of"
        " the disease, such as treatment, is expected to predict it. The image look combines"
        " exposure, glare, sharpness and the size of the retina."
    )
    if len(table) > len(rows):
        caption += f" confounders.csv has all {len(table):,} predictors."
    yield Table("confounders", caption, rows)


def _name_predictor(row: Row) -> str:
    return f"the column {row['column']}" if row["kind"] == "table" else f"the {row['column']}"
