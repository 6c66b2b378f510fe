"""The exception that is shown to users, and helpers that format its messages."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

_MAX_LISTED_CHOICES = 25


class UserError(ValueError):
    """Invalid input or settings. The message names the location and the fix.

    The command line prints the message without a traceback.
    """


class TransientError(RuntimeError):
    """A failure of the machine and not of the input, so the job may be retried.

    No traceback is shown.
    """


@contextmanager
def prefix_errors(prefix: str) -> Iterator[None]:
    """Prepend `prefix` to the message of any `UserError` raised inside the block."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{prefix}{error}") from None


def format_unknown_name(kind: str, name: object, valid: Iterable[str]) -> str:
    """Format the error message for an unknown `name`, suggesting the closest of `valid`."""
    valid_names = sorted(valid)
    message = f"unknown {kind} '{name}'."
    close_matches = get_close_matches(str(name).lower(), valid_names, n=1, cutoff=0.4)
    if close_matches:
        message += f" Did you mean '{close_matches[0]}'?"
    if 0 < len(valid_names) <= _MAX_LISTED_CHOICES:
        message += f" Choose from: {', '.join(valid_names)}."
    return message


def format_first_items(items: Sequence[object], limit: int = 5) -> str:
    """Format the first `limit` items as a comma-separated list, followed by a count of the rest."""
    text = ", ".join(str(item) for item in items[:limit])
    if len(items) > limit:
        text += f" and {len(items) - limit:,} more"
    return text
