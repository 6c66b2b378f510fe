"""Keep users' text from being run as a formula when a CSV is opened in a spreadsheet."""

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "'")


def escape_formula(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet could evaluate `text`."""
    return f"'{text}" if text.startswith(_FORMULA_PREFIXES) else text


def unescape_formula(text: str) -> str:
    """Undo `escape_formula`."""
    return text.removeprefix("'")
