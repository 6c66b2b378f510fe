"""Map the values of a user's label column to the classes of a target."""

from collections.abc import Mapping

from fundusflow.common.errors import UserError, format_first_items
from fundusflow.datasets.suggestions import format_setting
from fundusflow.datasets.words import is_blank
from fundusflow.scoring.targets import Target
from fundusflow.tables.values import normalise_value

_MAX_LISTED_VALUES = 20


def map_values_to_classes(
    value_counts: Mapping[str, int], example_ids: Mapping[str, str], dataset: str, target: Target
) -> dict[str, int]:
    """Return the class index of each value, or -1 for a blank one.

    Raises a `UserError` for a value in no class. `example_ids` gives an image for each value.
    """
    indices = {}
    for index, values in enumerate(target.values):
        indices.update(dict.fromkeys(map(normalise_value, values), index))
    classes = {value: indices.get(normalise_value(value), -1) for value in sorted(value_counts)}
    unknown_values = [
        value for value, index in classes.items() if index < 0 and not is_blank(value)
    ]
    if unknown_values:
        counts = [f"'{value}' ({value_counts[value]:,})" for value in classes if value]
        exclusions = {target.column: dict.fromkeys(unknown_values[:_MAX_LISTED_VALUES])}
        raise UserError(
            f"datasets.{dataset}: {example_ids[unknown_values[0]]} has '{unknown_values[0]}' under"
            f" {target.column}, which is in no class. The values found:"
            f" {format_first_items(counts, _MAX_LISTED_VALUES)}. Add each to `target.classes`, or"
            f" exclude those images with the dataset's {format_setting('value_map', exclusions)}."
        )
    return classes
