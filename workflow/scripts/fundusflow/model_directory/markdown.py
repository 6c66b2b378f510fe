"""Put users' text into a Markdown model card without letting it become markup."""

import html
import re


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with HTML and Markdown syntax shown as plain characters."""
    single_line = " ".join(text.split())
    return re.sub(r"([\\`*_\[\]|~])", r"\\\1", html.escape(single_line, quote=False))


def format_code(text: str) -> str:
    """Return `text` as a code span that it cannot end early."""
    single_line = " ".join(text.split())
    return "`" + single_line.replace("`", "'") + "`"
