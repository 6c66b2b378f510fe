"""Messidor-2 with its adjudicated grades. Its own messidor-2.csv pairs each patient's eyes."""

from collections.abc import Iterator

from fundusflow.datasets.entries import Entry, RequiredLabels, build_public_entry, read_public_rows
from fundusflow.datasets.settings import Dataset
from fundusflow.datasets.tree import Tree, get_stem

CREDIT = "Messidor-2 (the Messidor programme partners and LaTIM), with adjudicated grades."

_HEADER_PATTERNS = {"image": "imageid|idcode", "grade": "adjudicateddrgrade|diagnosis"}
_ORIGINS = dict.fromkeys(("patient", "eye"), "the pairs in messidor-2.csv")


def read_entries(tree: Tree, dataset: Dataset, required: RequiredLabels) -> Iterator[Entry]:
    """Yield an entry for each row of messidor_data.csv."""
    table_name = tree.find_table(r"messidor_data\.(csv|xlsx)", "messidor_data.csv")
    cells_by_stem = _read_eye_pairs(tree)
    for row in read_public_rows(tree, table_name, **_HEADER_PATTERNS):
        entry = build_public_entry(row, tree)
        if row.others.get("adjudicated_gradable") in ("0", "0.0"):
            entry.cells["grade"] = "ungradable"
        entry.cells.update(cells_by_stem.get(get_stem(entry.name).casefold(), {}))
        entry.origins = _ORIGINS
        yield entry


def _read_eye_pairs(tree: Tree) -> dict[str, dict[str, str]]:
    """Return the patient and eye of each image. A patient is named after the left eye's image."""
    table_name = tree.find_optional_table(r"messidor.?2\.(csv|xlsx)")
    if table_name is None:
        return {}
    cells_by_stem = {}
    for row in read_public_rows(tree, table_name, left="left", right="right"):
        for eye, name in row.cells.items():
            patient = get_stem(row.cells["left"] or name)
            cells_by_stem[get_stem(name).casefold()] = {"patient": patient, "eye": eye}
    return cells_by_stem
