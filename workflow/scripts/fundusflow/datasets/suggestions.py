"""Errors that propose a setting. `run` prints the proposal, and `init` writes it."""

import json
import re
from collections.abc import Mapping
from typing import Any

from fundusflow.common.errors import UserError

_PLAIN_SCALAR = re.compile(r"[^\W\d](?:[\w ./-]*\w)?|0|[1-9]\d{0,8}|[01]-[345]")
_YAML_KEYWORDS = ("null", "true", "false", "yes", "no", "on", "off")


class SettingRequiredError(UserError):
    """The data can be read in more than one way, and a setting must say which."""

    def __init__(
        self,
        message: str,
        dataset_settings: Mapping[str, Any] | None = None,
        target: Mapping[str, Any] | None = None,
    ) -> None:
        """`dataset_settings`, or a study's `target`, is the likeliest answer."""
        super().__init__(message)
        self.dataset_settings = dataset_settings or {}
        self.target = target


def format_yaml(value: Any) -> str:
    """Format a value as one line of YAML."""
    if isinstance(value, Mapping):
        items = (f"{format_yaml(key)}: {format_yaml(item)}" for key, item in value.items())
        return "{" + ", ".join(items) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(format_yaml, value)) + "]"
    if isinstance(value, str) and _PLAIN_SCALAR.fullmatch(value):
        return json.dumps(value) if value.lower() in _YAML_KEYWORDS else value
    return json.dumps(value, ensure_ascii=False)


def format_setting(key: str, value: Any) -> str:
    """Format a line of config in backticks, for a message."""
    return f"`{key}: {format_yaml(value)}`"
