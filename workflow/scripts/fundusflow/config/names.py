"""Restore the spelling of names in a config that Snakemake has parsed, from its source files."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from fundusflow.common.errors import UserError
from fundusflow.config.files import (
    ConfigTooLargeError,
    KeyPath,
    get_value_kind,
    parse_file,
)


class _Block(NamedTuple):
    """A mapping at any depth of the config files, as YAML parses it and as it is written."""

    key_path: KeyPath
    parsed: Any
    written: Any


def restore_written_names(raw: Mapping[str, Any], files: Iterable[str | Path]) -> dict[str, Any]:
    """Return `raw` with its names spelt as in `files`.

    When the workflow is a module, a file may hold this config under any key, or not at all.
    """
    parsed: Any = {}
    written: Any = {}
    repeats: dict[KeyPath, str] = {}
    for path in files:
        try:
            file = parse_file(Path(path))
        except ConfigTooLargeError:
            raise
        except (OSError, UserError):
            continue  # Snakemake could read it, so it is not plain YAML.
        parsed, written = _merge_configs(parsed, file.parsed), _merge_configs(written, file.written)
        repeats |= file.repeats
    readings = []
    for block in _find_closest_blocks(raw, parsed, written):
        for repeated_path, message in repeats.items():
            if repeated_path[: len(block.key_path)] == block.key_path[: len(repeated_path)]:
                raise UserError(message)
        readings.append(_restore_spelling(raw, block.parsed, block.written))
    is_unambiguous = readings and all(reading == readings[0] for reading in readings)
    config: dict[str, Any] = _convert_names(readings[0] if is_unambiguous else raw, ())
    return config


def _find_closest_blocks(raw: Mapping[str, Any], parsed: Any, written: Any) -> list[_Block]:
    """Return the blocks that have the most values in common with `raw`, and at least one."""
    blocks = list(_iterate_blocks(parsed, written, key_path=()))
    counts = [_count_equal_values(raw, block.parsed) for block in blocks]
    max_count = max(counts, default=0)
    if max_count == 0:
        return []
    return [block for block, count in zip(blocks, counts, strict=True) if count == max_count]


def _merge_configs(earlier: Any, later: Any) -> Any:
    """Merge two configs recursively, as Snakemake does."""
    if not (isinstance(earlier, Mapping) and isinstance(later, Mapping)):
        return later
    return {
        **earlier,
        **{key: _merge_configs(earlier.get(key), item) for key, item in later.items()},
    }


def _find_spellings(key: Any, parsed: Mapping[Any, Any], written: Mapping[Any, Any]) -> list[Any]:
    """Return the keys of `written` that YAML parses as `key`."""
    if isinstance(key, str):
        return [key] if key in parsed and key in written else []
    changed = (name for name in written if name == key or name not in parsed)
    return [name for name in changed if yaml.safe_load(str(name)) == key]


def _iterate_blocks(parsed: Any, written: Any, key_path: KeyPath) -> Iterator[_Block]:
    if isinstance(parsed, Mapping) and isinstance(written, Mapping):
        yield _Block(key_path, parsed, written)
        for key, item in parsed.items():
            for name in _find_spellings(key, parsed, written):
                yield from _iterate_blocks(item, written[name], (*key_path, name))


def _count_equal_values(raw: Any, parsed: Any) -> int:
    """Count the values that `raw` and `parsed` have in common."""
    if isinstance(raw, Mapping) and isinstance(parsed, Mapping):
        return sum(
            _count_equal_values(item, parsed[key]) for key, item in raw.items() if key in parsed
        )
    return int(raw == parsed)


def _restore_spelling(raw: Any, parsed: Any, written: Any) -> Any:
    """Return `raw`, with the written form of each value that `--config` has not overridden."""
    if raw == parsed:
        return written
    if not all(isinstance(block, Mapping) for block in (raw, parsed, written)):
        return raw
    result: dict[Any, Any] = {}
    for key, item in raw.items():
        names = _find_spellings(key, parsed, written) if key in parsed else []
        if len(names) == 1 or (names and item == parsed[key]):
            restored = {name: _restore_spelling(item, parsed[key], written[name]) for name in names}
        else:
            restored = {key: item}
        result = _merge_configs(
            result, restored
        )  # `--config` keeps `no` as text, beside the file's False.
    return result


def _convert_names(value: Any, key_path: KeyPath) -> Any:
    kind = get_value_kind(key_path)
    if kind == "parameters":
        return value
    if isinstance(value, Mapping):
        names = [_convert_to_text(key, key_path) for key in value]
        if len(set(names)) < len(names):
            raise UserError(f"{'.'.join(key_path)}: a name is given twice. Remove one.")
        items = zip(names, value.values(), strict=True)
        return {name: _convert_names(item, (*key_path, name)) for name, item in items}
    if isinstance(value, list | tuple):
        return [_convert_names(item, key_path) for item in value]
    return _convert_to_text(value, key_path) if kind == "text" and value is not None else value


def _convert_to_text(name: Any, key_path: KeyPath) -> str:
    if isinstance(name, bool) or not isinstance(name, str | int | Path):
        raise UserError(
            f"{'.'.join(key_path) or 'The config'}: YAML has read a name as {name!r}, and its"
            " spelling is lost. Put the name in quotes."
        )
    return str(name)
