"""Bind a job's inputs, settings and outputs to the parameters of its step function."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

ALL_INPUTS = "inputs"
"""A step with many inputs can take them together, as one parameter of this name."""
ALL_OUTPUTS = "outputs"
"""The same for a step with many outputs."""


class BindingError(TypeError):
    """The names in a rule, its job and its step function do not agree."""


def bind_arguments(
    step: Callable[..., Any],
    *,
    inputs: Mapping[str, Any],
    settings: Mapping[str, Any],
    outputs: Mapping[str, Any],
    context: Mapping[str, Any],
) -> dict[str, Any]:
    """Return the keyword arguments with which to call `step`.

    Every input, setting and output must match exactly one parameter. A value of `context`, such
    as `threads`, is passed only if `step` has a parameter of that name.

    Raises:
        BindingError: A name matches no parameter or has two sources, or a parameter without a
            default has no value.
    """
    step_name = f"{step.__module__}.{step.__name__}"
    parameters = inspect.signature(step).parameters
    if ALL_INPUTS in parameters and ALL_INPUTS not in settings:
        inputs = {ALL_INPUTS: dict(inputs)}
    if ALL_OUTPUTS in parameters:
        outputs = {ALL_OUTPUTS: dict(outputs)}
    requested_context = {name: value for name, value in context.items() if name in parameters}
    sources = {
        "input": inputs,
        "setting": settings,
        "output": outputs,
        "context value": requested_context,
    }
    arguments: dict[str, Any] = {}
    source_by_name: dict[str, str] = {}
    for source, values in sources.items():
        for name, value in values.items():
            if name in source_by_name:
                raise BindingError(
                    f"{step_name}: the {source_by_name[name]} and the {source} are both named"
                    f" `{name}`. Rename one of them."
                )
            if name not in parameters:
                raise BindingError(
                    f"{step_name} has no parameter for the {source} `{name}`. Its parameters"
                    f" are: {', '.join(parameters)}."
                )
            arguments[name] = value
            source_by_name[name] = source
    for name, parameter in parameters.items():
        if name not in arguments and parameter.default is inspect.Parameter.empty:
            raise BindingError(f"{step_name}: no input, setting or output is named `{name}`.")
    return arguments
