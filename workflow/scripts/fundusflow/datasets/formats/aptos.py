"""APTOS 2019 Blindness Detection. It names no patients, and its test set has no grades."""

from collections.abc import Iterator

from fundusflow.datasets.entries import Entry, RequiredLabels, build_public_entry, read_public_rows
from fundusflow.datasets.settings import Dataset
from fundusflow.datasets.tree import Tree

CREDIT = "APTOS 2019 Blindness Detection (Asia Pacific Tele-Ophthalmology Society, on Kaggle)."


def read_entries(tree: Tree, dataset: Dataset, required: RequiredLabels) -> Iterator[Entry]:
    """Yield an entry for each row of train.csv."""
    table_name = tree.find_table(r"train\.(csv|xlsx)", "train.csv")
    for row in read_public_rows(tree, table_name, image="idcode", grade="diagnosis"):
        yield build_public_entry(row, tree, directory_pattern=r"^(?!(.*/)?test_images/)")
