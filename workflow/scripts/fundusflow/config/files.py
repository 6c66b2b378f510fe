"""Read a config file strictly, and keep its names as they are written.

To YAML, `no` is false, `1.10` is 1.1 and `010` is 8, and of a key given twice the last one wins.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from fundusflow.common.errors import UserError

KeyPath = tuple[str, ...]

MAX_CONFIG_BYTES = 2**20
MAX_CONFIG_VALUES = 100_000

_TOP_LEVEL_KEYS = re.compile("datasets|studies|slurm")
_KEYS_OF_NAMED_ITEMS = re.compile("datasets|studies|ensembles")
_PARAMETER_KEYS = re.compile("params|tune")
_TEXT_KEYS = re.compile(
    "dataset|external|site|path|labels|columns|name_pattern|scale|label|weights|members|reference"
    "|imported|column|classes|refer_from|by|file|account|[cg]pu_partition|gpu_model|qos|constraint"
    "|reservation|gres|max_runtime|sheet|value_map|rename_columns|readers|test_model"
)
_MERGE_TAG = "tag:yaml.org,2002:merge"
_NULL_TAG = "tag:yaml.org,2002:null"


class ConfigTooLargeError(UserError):
    """A config file is over the limit of bytes, or of values once its aliases are expanded."""


class _Loader(yaml.SafeLoader):
    """Also reads `1e-3` as a number, as JSON and YAML 1.2 do."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789")
)


@dataclass(frozen=True)
class ConfigFile:
    """Two readings of one config file."""

    written: dict[str, Any]
    """With names and other text exactly as they are written."""
    parsed: dict[Any, Any]
    """As Snakemake reads it."""
    repeats: dict[KeyPath, str]
    """The message for each key that is given twice."""


def read_config(path: Path) -> dict[str, Any]:
    """Return a config file's settings as written, and raise a `UserError` for a repeated key."""
    file = parse_file(path)
    if file.repeats:
        raise UserError(next(iter(file.repeats.values())))
    return file.written


def get_value_kind(key_path: KeyPath) -> Literal["text", "parameters", "setting"]:
    """Return whether `key_path` holds text, an estimator's parameters, or any other setting."""
    is_inside_config = False  # As a module's config, ours may lie under any keys.
    is_name = False
    for key in key_path:
        is_inside_config = is_inside_config or bool(_TOP_LEVEL_KEYS.fullmatch(key))
        if is_name or not is_inside_config:
            is_name = False
        elif _PARAMETER_KEYS.fullmatch(key):
            return "parameters"
        elif _TEXT_KEYS.fullmatch(key):
            return "text"
        else:
            is_name = bool(_KEYS_OF_NAMED_ITEMS.fullmatch(key))
    return "setting"


def parse_file(path: Path) -> ConfigFile:
    """Parse a YAML or JSON config, and raise a `UserError` that names the line if it is invalid."""
    repeats: dict[KeyPath, str] = {}

    def construct_value(node: yaml.Node, key_path: KeyPath) -> Any:
        if isinstance(node, yaml.SequenceNode):
            return [construct_value(item, key_path) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return construct_mapping(node, key_path)
        if get_value_kind(key_path) == "text" and node.tag != _NULL_TAG:
            return node.value
        return _Loader("").construct_object(node)

    def construct_mapping(node: yaml.MappingNode, key_path: KeyPath) -> dict[Any, Any]:
        inherited: dict[Any, Any] = {}
        values = {}
        line_numbers: dict[Any, int] = {}
        for key, item in node.value:
            if key.tag == _MERGE_TAG:
                for source in item.value if isinstance(item, yaml.SequenceNode) else [item]:
                    inherited = construct_mapping(source, key_path) | inherited
                continue
            is_parameter = get_value_kind(key_path) == "parameters"
            name = construct_value(key, key_path) if is_parameter else key.value
            line_number = key.start_mark.line + 1
            item_path = (*key_path, key.value)
            if name in values:
                repeats[item_path] = (
                    f"{path}, line {line_number}: `{name}` is given twice, first on line"
                    f" {line_numbers[name]}. Remove one, or join them."
                )
            values[name] = construct_value(item, item_path)
            line_numbers[name] = line_number
        return inherited | values

    try:
        text = _read_text(path)
        root = yaml.compose(text, _Loader)
        if root:
            _count_values(root, path, counts={})
        parsed = yaml.safe_load(text)
        written = construct_value(root, ()) if root and isinstance(parsed, dict) else {}
    except ConfigTooLargeError:
        raise
    except yaml.MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(
            f"{path}, line {line_number}: this is not valid YAML ({error.problem}). Check the"
            " colons, brackets and indents at and above that line, and indent with spaces. Put"
            " quotes around text that starts with * or {."
        ) from None
    except (UnicodeDecodeError, yaml.YAMLError):
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise UserError(f"{path}: a value is not a date ({error}). Put it in quotes.") from None
    except RecursionError:
        raise UserError(
            f"{path}: an anchor holds its own alias, or the nesting is too deep. Remove the alias."
        ) from None
    if not written:
        raise UserError(f"{path} holds no settings. It should start with `datasets:`.")
    return ConfigFile(written, parsed, repeats)


def _read_text(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_CONFIG_BYTES + 1)
    if len(data) > MAX_CONFIG_BYTES:
        raise ConfigTooLargeError(
            f"{path} is larger than 1 MiB, which is the limit for a config. Check that it is the"
            " config, and keep labels in a table."
        )
    text = data.decode("utf-8-sig")
    is_json = text.lstrip().startswith("{")
    return text.replace("\t", " ") if is_json else text  # JSON may be indented with tabs.


def _count_values(node: yaml.Node, path: Path, counts: dict[int, int]) -> int:
    """Count the nodes that `node` expands to, without expanding its aliases."""
    if id(node) not in counts:
        children = []
        if isinstance(node, yaml.SequenceNode):
            children = node.value
        elif isinstance(node, yaml.MappingNode):
            children = [child for pair in node.value for child in pair]
        counts[id(node)] = 1 + sum(_count_values(child, path, counts) for child in children)
    if counts[id(node)] > MAX_CONFIG_VALUES:
        raise ConfigTooLargeError(
            f"{path}, line {node.start_mark.line + 1}: with its aliases expanded, this holds more"
            f" than {MAX_CONFIG_VALUES:,} values, which is the limit for a config. Remove the"
            " nested aliases."
        )
    return counts[id(node)]
