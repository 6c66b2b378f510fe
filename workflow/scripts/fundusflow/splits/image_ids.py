"""Find a study's images by the names that another table gives them."""

from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from fundusflow.common.errors import UserError
from fundusflow.datasets.tree import get_stem


def match_ids(names: Iterable[str], cohort: pd.DataFrame, source: str) -> dict[str, str]:
    """Map each name that is an image id, a path, or a suffix of either, to its `image_id`.

    Names without a match are omitted. An ambiguous name raises a `UserError` that cites `source`.
    """
    image_ids = set(cohort["image_id"])
    ids_by_suffix = defaultdict(set)
    for image_id, path in zip(cohort["image_id"], cohort["path"], strict=True):
        for components in (_split_path(image_id), _split_path(path)):
            for start in range(len(components)):
                ids_by_suffix[components[start:]].add(image_id)
    matches = {}
    for name in names:
        if name in image_ids:
            matches[name] = name
            continue
        candidates = sorted(ids_by_suffix.get(_split_path(name), ()))
        if len(candidates) > 1:
            raise UserError(
                f"{source}: '{name}' could be {' or '.join(candidates[:3])}. Write the `image_id`"
                " that the study's cohort.csv gives it."
            )
        if candidates:
            matches[name] = candidates[0]
    return matches


def _split_path(name: str) -> tuple[str, ...]:
    """Return the case-folded components of a path, without the file extension."""
    *directories, file_name = name.casefold().replace("\\", "/").split("/")
    return (*directories, get_stem(file_name))
