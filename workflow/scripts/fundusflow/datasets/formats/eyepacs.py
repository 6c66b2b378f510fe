"""EyePACS, from Kaggle's Diabetic Retinopathy Detection. A second table adds the test split."""

from collections.abc import Iterator

from fundusflow.datasets.entries import (
    FILE_NAMES,
    Entry,
    RequiredLabels,
    build_public_entry,
    read_public_rows,
)
from fundusflow.datasets.patient_ids import parse_eye_name
from fundusflow.datasets.settings import Dataset
from fundusflow.datasets.tree import Tree

CREDIT = "EyePACS (Diabetic Retinopathy Detection, on Kaggle)."

_ORIGINS = dict.fromkeys(("patient", "eye"), FILE_NAMES)


def read_entries(tree: Tree, dataset: Dataset, required: RequiredLabels) -> Iterator[Entry]:
    """Yield an entry for each row of the training table, and of the test table if there is one."""
    tree.ignore_files(r"(^|/)sample(/|\.zip$)")  # Ten of the training images, again.
    training = tree.find_table(r"trainlabels\.(csv|xlsx)", "trainLabels.csv")
    test = tree.find_optional_table(r"retinopathy_solution\.(csv|xlsx)")
    test = test or tree.find_optional_table(r"testlabels\.(csv|xlsx)")
    splits = {training: "train", test: "test"} if test else {training: ""}
    for table_name, split in splits.items():
        for row in read_public_rows(tree, table_name, image="image", grade="level"):
            entry = build_public_entry(row, tree, split=split)
            entry.cells.update(parse_eye_name(entry.name)._asdict())
            entry.origins = _ORIGINS
            yield entry
