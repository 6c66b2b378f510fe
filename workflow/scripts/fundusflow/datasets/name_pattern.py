"""Take the patient, the eye and other fields from a file's name, as in `{patient}_{eye}_{shot}`."""

import re
from typing import NamedTuple

from fundusflow.common.errors import UserError
from fundusflow.datasets.words import ANY_EYE, parse_eye
from fundusflow.images.locations import remove_image_extension

_PLACEHOLDER = re.compile(r"(\{[^{}]*\}|\*)")
_MAX_PLACEHOLDERS = 16


class _Expressions(NamedTuple):
    """One pattern with lazy and with greedy fields. A name is ambiguous if the two disagree."""

    lazy: re.Pattern[str]
    greedy: re.Pattern[str]


class NamePattern:
    """Matches the end of a path, so `{patient}/*` reads a directory. `*` skips part of a name."""

    def __init__(self, pattern: str) -> None:
        """Compile `pattern`, and raise a `UserError` if it has no valid field."""
        self.pattern = pattern
        self._tokens = _PLACEHOLDER.split(remove_image_extension(pattern).removesuffix(".*"))
        placeholders, literals = self._tokens[1::2], "".join(self._tokens[::2])
        names = [token[1:-1] for token in placeholders if token != "*"]
        self.fields = list(dict.fromkeys(map(_normalise_field, names)))
        if not names or not all(map(str.isidentifier, names)) or set(literals) & set("{}"):
            raise UserError(
                f"'{pattern}' is not a name pattern. Put each field's name in braces, as in"
                " '{patient}_{eye}_{shot}'."
            )
        if len(placeholders) > _MAX_PLACEHOLDERS:
            raise UserError(f"'{pattern}' has more than {_MAX_PLACEHOLDERS} fields and wildcards.")
        separators = re.escape("".join(sorted(set(re.findall(r"[\W_]", literals)) - {"/"})))
        # A field holds a separator only if the name fits in no other way.
        self._expressions = [
            _Expressions(lazy=self._compile(f"{field}?"), greedy=self._compile(field))
            for field in (f"[^/{separators}]+", "[^/]+")
        ]

    def parse(self, path: str) -> dict[str, str]:
        """Return each field's text, with `eye` as left or right.

        Raises a `UserError` if the name does not fit, or fits in two ways.
        """
        name = remove_image_extension(path)
        for expressions in self._expressions:
            match = expressions.lazy.search(name)
            if match is None:
                continue
            fields = match.groupdict()
            greedy_fields = (expressions.greedy.search(name) or match).groupdict()
            for field, value in fields.items():
                if value != greedy_fields[field]:
                    raise UserError(
                        f"By the name pattern '{self.pattern}', the {field} of {path} could be"
                        f" '{value}' or '{greedy_fields[field]}'. Write out more of the name, with"
                        " * for a part that does not matter."
                    )
            if "eye" in fields:
                fields["eye"] = parse_eye(fields["eye"]) or ""
            return fields
        raise UserError(
            f"{path} does not fit the name pattern '{self.pattern}'. Correct the pattern, with *"
            " for a part that does not matter, or rename the file."
        )

    def _compile(self, field_expression: str) -> re.Pattern[str]:
        parts = []
        seen_fields = set()
        for index, token in enumerate(self._tokens):
            field = _normalise_field(token[1:-1])
            if index % 2 == 0:
                parts.append(re.escape(token))
            elif token == "*":
                parts.append("[^/]*?")
            elif field in seen_fields:
                parts.append(f"(?P={field})")
            else:
                seen_fields.add(field)
                parts.append(f"(?P<{field}>{ANY_EYE if field == 'eye' else field_expression})")
        return re.compile(f"(?:^|/){''.join(parts)}$", re.IGNORECASE)


def _normalise_field(name: str) -> str:
    return name.lower() if name.lower() in ("patient", "eye") else name
