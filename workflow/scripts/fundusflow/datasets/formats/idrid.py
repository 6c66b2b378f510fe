"""IDRiD's Disease Grading set. Both splits number their images from IDRiD_001."""

from collections.abc import Iterator

from fundusflow.datasets.entries import Entry, RequiredLabels, build_public_entry, read_public_rows
from fundusflow.datasets.settings import Dataset
from fundusflow.datasets.tree import Tree, get_stem

CREDIT = "IDRiD (Porwal et al., Data 3(3):25, 2018), CC BY 4.0."


def read_entries(tree: Tree, dataset: Dataset, required: RequiredLabels) -> Iterator[Entry]:
    """Yield an entry for each row of the training and the testing table."""
    for split in ("train", "test"):
        table_name = tree.find_table(
            rf".*grading.{split}ing.labels\.(csv|xlsx)",
            f"IDRiD_Disease Grading_{split.title()}ing Labels.csv",
        )
        # The other two parts of the full download reuse these file names.
        directory_pattern = rf"^(?!.*(segmentation|localization)/).*{split}ing.set/"
        for row in read_public_rows(tree, table_name, image="imagename", grade="retinopathygrade"):
            entry = build_public_entry(row, tree, directory_pattern, split)
            entry.image_id = f"{split}/{get_stem(entry.file or entry.name)}"
            yield entry
