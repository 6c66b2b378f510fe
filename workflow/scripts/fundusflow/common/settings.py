"""The base class of every block of settings, and shared field types."""

from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    model_validator,
)

from fundusflow.common.errors import format_unknown_name


class Settings(BaseModel):
    """A typed and immutable block of settings that rejects unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Convert a shorthand, such as a bare name, to a mapping. Subclasses override this."""
        return value

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, value: Any) -> Any:
        value = cls.expand(value)
        if isinstance(value, dict):
            for key in value:
                if key not in cls.model_fields:
                    raise ValueError(format_unknown_name("key", key, cls.model_fields))
        return value


def format_validation_error(error: ValidationError) -> str:
    """Format the first error of a failed validation as "key: message"."""
    first_error = error.errors()[0]
    message = first_error["msg"].removeprefix("Value error, ").rstrip(".")
    key_path = first_error["loc"]
    return f"{key_path[-1]}: {message}" if key_path else message


def _check_name(name: str) -> str:
    has_valid_characters = all(character.isalnum() or character in "_-." for character in name)
    if not (name[:1].isalnum() and has_valid_characters):
        raise ValueError(
            f"'{name}' is used as a directory name, so use only letters, digits, _, - and ."
        )
    return name


def _wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Name = Annotated[str, AfterValidator(_check_name)]
"""A string that is safe as a directory name."""
OneOrMore = BeforeValidator(_wrap_in_list)
"""Annotates a list field that also accepts a single value."""
