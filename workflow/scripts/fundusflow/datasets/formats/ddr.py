"""DDR's grading set. Its validation set joins the training split, and grade 5 is ungradable."""

from collections.abc import Iterator

from fundusflow.common.errors import UserError
from fundusflow.datasets.entries import Entry, RequiredLabels, build_public_entry
from fundusflow.datasets.settings import Dataset
from fundusflow.datasets.tree import Tree
from fundusflow.tables.grids import decode_text
from fundusflow.tables.sheets import Row

CREDIT = "DDR (Li et al., Information Sciences, 2019)."

_SPLITS = {"train": "train", "valid": "train", "test": "test"}


def read_entries(tree: Tree, dataset: Dataset, required: RequiredLabels) -> Iterator[Entry]:
    """Yield an entry for each line of train.txt, valid.txt and test.txt."""
    for subset, split in _SPLITS.items():
        table_name = tree.find_table(rf"{subset}\.txt", f"DR_grading/{subset}.txt")
        source = tree.get_location(table_name)
        directory_pattern = rf"^(?!.*lesion_)(.*/)?{subset}/"
        for number, line in enumerate(decode_text(tree.read(table_name), source).splitlines(), 1):
            location = f"{source}, row {number}"
            fields = line.strip().rsplit(maxsplit=1)
            if len(fields) == 1:
                raise UserError(f"{location}: '{line}' should be a file name, a space and a grade.")
            if fields:
                image_name, grade = fields
                row = Row(location, cells={"image": image_name, "grade": grade}, others={})
                yield build_public_entry(row, tree, directory_pattern, split, scale="0-5")
