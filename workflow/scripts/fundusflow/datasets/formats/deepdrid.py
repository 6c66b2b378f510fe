"""DeepDRiD's regular fundus images. The last of its sets that is present is the test split."""

from collections.abc import Iterator

from fundusflow.common.errors import UserError
from fundusflow.datasets.entries import Entry, RequiredLabels, build_public_entry, read_public_rows
from fundusflow.datasets.patient_ids import parse_eye_name
from fundusflow.datasets.settings import Dataset
from fundusflow.datasets.tree import Tree

CREDIT = "DeepDRiD (Liu et al., Patterns, 2022), CC BY-SA 4.0."

_HEADER_PATTERNS = {
    "image": "imageid",
    "patient": "patientid",
    "left": "lefteyedrlevel",
    "right": "righteyedrlevel",
}
_SUBGROUPS = ("Overall quality", "Clarity", "Field definition", "Artifact")
_ORIGINS = dict.fromkeys(("grade", "eye"), "whichever eye's DR level is filled in")


def read_entries(tree: Tree, dataset: Dataset, required: RequiredLabels) -> Iterator[Entry]:
    """Yield the entries of the training set, and of the other two sets if they are present."""
    training = tree.find_table(
        r"regular-fundus-training\.(csv|xlsx)", "regular-fundus-training.csv"
    )
    validation = tree.find_optional_table(r"regular-fundus-validation\.(csv|xlsx)")
    evaluation = tree.find_optional_table(r"challenge1_labels\.(csv|xlsx)")
    yield from _read_per_eye_table(tree, training, split="train")
    if validation:
        yield from _read_per_eye_table(tree, validation, split="train" if evaluation else "test")
    if evaluation:
        yield from _read_evaluation_table(tree, evaluation)


def _read_per_eye_table(tree: Tree, table_name: str, split: str) -> Iterator[Entry]:
    for row in read_public_rows(tree, table_name, **_HEADER_PATTERNS):
        # The filled column says which eye it is; a few file names say otherwise.
        eyes = [eye for eye in ("left", "right") if row.cells[eye]]
        if len(eyes) > 1:
            raise UserError(f"{row.location} grades both eyes for one image. Clear one grade.")
        eye = eyes[0] if eyes else ""
        entry = build_public_entry(row, tree, r"^(?!.*(ultra-widefield|challenge1))", split)
        entry.cells.update(grade=row.cells.get(eye, ""), eye=eye)
        entry.origins = _ORIGINS
        eye_columns = {row.headers[side]: row.cells[side] for side in ("left", "right")}
        _set_columns(entry, row.others | eye_columns)
        yield entry


def _read_evaluation_table(tree: Tree, table_name: str) -> Iterator[Entry]:
    quality_table = tree.find_optional_table(r"challenge2_labels\.(csv|xlsx)")
    quality_rows = read_public_rows(tree, quality_table, image="imageid") if quality_table else []
    columns_by_image = {row.cells["image"]: row.others for row in quality_rows}
    directory_pattern = r"^(?!.*(ultra-widefield|regular-fundus-))"
    for row in read_public_rows(tree, table_name, image="imageid", grade="drlevels?"):
        entry = build_public_entry(row, tree, directory_pattern, split="test", scale="0-5")
        entry.cells.update(parse_eye_name(entry.name)._asdict())
        _set_columns(entry, columns_by_image.get(entry.name, {}))
        yield entry


def _set_columns(entry: Entry, columns: dict[str, str]) -> None:
    entry.columns = {name: columns.get(name, "") for name in _SUBGROUPS}
    entry.optional_columns = {name: columns[name] for name in columns if name not in _SUBGROUPS}
