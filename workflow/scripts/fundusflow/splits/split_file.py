"""Read a published split: which images each fold trains on and tests."""

from dataclasses import dataclass, field
from pathlib import Path

from fundusflow.common.errors import UserError
from fundusflow.splits.settings import MAX_FOLDS
from fundusflow.tables.limits import check_file_size
from fundusflow.tables.sheets import Row, read_rows
from fundusflow.tables.values import normalise_name, normalise_value

IMAGE_HEADER = "(image|img|file)(id|name|path)?|idcode|id|path"
_OPTIONAL_HEADERS = {"fold": "(cv|test|k)?fold(id|no|number)?", "role": "role|split|set|subset"}
_TRAINING_ROLES = ("train", "training", "val", "valid", "validation")
_TEST_ROLES = ("test", "testing")
_FIX = "Give it `image_id`, and `fold` or `role`."


@dataclass(frozen=True)
class Fold:
    """The names of one fold's training and test images, as the file writes them."""

    train: list[str] = field(default_factory=list)
    test: list[str] = field(default_factory=list)


def read_split_file(path: Path) -> dict[str, Fold]:
    """Return the folds by their names in the file, in order."""
    if not path.is_file():
        raise UserError(f"{path} does not exist, or is not a regular file. Correct the path.")
    check_file_size(path.stat().st_size, str(path))
    rows = read_rows(path.read_bytes(), str(path), {"image": IMAGE_HEADER}, _OPTIONAL_HEADERS, _FIX)
    if not rows or len(rows[0].cells) < 2:
        raise UserError(f"{path} assigns no image to a fold. {_FIX}")
    folds: dict[str, Fold] = {}
    for row in rows:
        if not all(row.cells.values()):
            raise UserError(f"{row.location} has an empty cell. Fill it in, or delete the row.")
        name = normalise_value(row.cells.get("fold", "")).removesuffix(".0")
        fold = folds.setdefault(name, Fold())
        images = fold.test if _is_test_row(row) else fold.train
        images.append(row.cells["image"])
    if len(folds) > MAX_FOLDS:
        raise UserError(f"{path} has {len(folds):,} folds, over the limit of {MAX_FOLDS}.")
    for name, fold in folds.items():
        if "role" not in rows[0].cells:
            for other_fold in folds.values():
                if other_fold is not fold:
                    fold.train.extend(other_fold.test)
        if not (fold.train and fold.test):
            raise UserError(
                f"{path}: {f'fold {name}' if name else 'it'} needs both training and test images."
                " With `fold` alone, each fold is tested by models trained on the others."
            )
    return {name: folds[name] for name in sorted(folds, key=lambda name: name.zfill(9))}


def _is_test_row(row: Row) -> bool:
    role = row.cells.get("role", "test")
    if normalise_name(role) not in _TRAINING_ROLES + _TEST_ROLES:
        raise UserError(f"{row.location}: '{role}' should be train or test.")
    return normalise_name(role) in _TEST_ROLES
