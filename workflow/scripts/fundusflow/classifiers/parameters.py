"""Check the user's `params`, and set them on scikit-learn estimators."""

from collections.abc import Iterable, Mapping
from typing import Any

from fundusflow.classifiers.base import Params
from fundusflow.common.errors import format_unknown_name


def configure_estimator(estimator: Any, params: Params, seed: int) -> Any:
    """Set `params` on `estimator` and return it. `seed` is the default of `random_state`."""
    valid_names = estimator.get_params().keys()
    check_parameter_names(params, valid_names)
    values = dict(params)
    if "random_state" in valid_names:
        values.setdefault("random_state", seed)
    if isinstance(class_weight := values.get("class_weight"), Mapping):
        # Parameters travel as JSON, which turns the class numbers into strings.
        values["class_weight"] = {int(label): weight for label, weight in class_weight.items()}
    return estimator.set_params(**values)


def check_parameter_names(params: Params, valid_names: Iterable[str]) -> None:
    """Raise ValueError if `params` has a key that is not in `valid_names`."""
    unknown_names = sorted(params.keys() - set(valid_names))
    if unknown_names:
        raise ValueError(format_unknown_name("parameter", unknown_names[0], valid_names))


def complete_class_weight(params: Params, class_count: int) -> Params:
    """Return `params`, with a weight of 1 for each class that a `class_weight` mapping omits.

    scikit-learn rejects a partial mapping whenever a fold lacks one of the classes that it names.
    """
    class_weight = params.get("class_weight")
    if not isinstance(class_weight, Mapping):
        return params
    weights = {str(label): 1 for label in range(class_count)}
    for label, weight in class_weight.items():
        if str(label) not in weights:
            raise ValueError(
                f"the keys of `class_weight` must be class numbers from 0 to {class_count - 1};"
                f" got {label!r}"
            )
        weights[str(label)] = weight
    return {**params, "class_weight": weights}
