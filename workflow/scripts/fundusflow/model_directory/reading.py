"""Read and verify a model directory of any released format. The directory is never modified."""

import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fundusflow.common.errors import UserError
from fundusflow.common.files import compute_sha256, hash_json, read_json
from fundusflow.common.settings import format_validation_error
from fundusflow.fitting.head import Head
from fundusflow.model_directory.metadata import (
    ADAPTED_HEAD_FILE,
    ADAPTED_HEAD_KIND,
    CARD_FILE,
    CHECKSUM_KEY,
    FORMAT_VERSION,
    METADATA_FILE,
    ModelMetadata,
    Validation,
)
from fundusflow.scoring.metrics import compute_auc

_CARD_AUC_ROW = re.compile(r"^\| AUC(?: for referral)? \| (0\.\d+|1\.0+) \|", re.MULTILINE)


class DamagedModelError(UserError):
    """model.json is not as fundusflow wrote it."""

    def __init__(self, directory: Path, cause: str) -> None:
        super().__init__(
            f"{directory / METADATA_FILE} is damaged ({cause}). Copy the model directory again."
        )


def read_metadata(directory: Path) -> ModelMetadata:
    """Read model.json in the current format, and verify every checksum."""
    path = directory / METADATA_FILE
    if not path.is_file():
        raise UserError(
            f"{directory} holds no {METADATA_FILE}. Give a study's results/studies/NAME/model."
        )
    try:
        metadata = _parse_metadata(directory, read_json(path))
    except UserError:
        raise
    except ValidationError as error:
        raise DamagedModelError(directory, format_validation_error(error)) from None
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        raise DamagedModelError(directory, "it does not describe a model") from None
    for file_name, expected_sha256 in metadata.sha256.items():
        file = directory / file_name
        if not file.is_file() or compute_sha256(file) != expected_sha256:
            raise UserError(f"{file} is missing or altered. Copy the model directory again.")
    if metadata.format == 1:
        _check_format_1(directory, metadata)
    if metadata.format < 3:
        validation = _recover_validation(directory, metadata)
        metadata = metadata.model_copy(update={"validation": validation})
    return metadata


def read_card(directory: Path) -> str:
    """Return the text of the model card, or an empty string if it was deleted."""
    path = directory / CARD_FILE
    return path.read_text("utf-8", "replace") if path.is_file() else ""


def _parse_metadata(directory: Path, content: dict[str, Any]) -> ModelMetadata:
    version = content["format"]
    if version > FORMAT_VERSION:
        raise UserError(
            f"{directory / METADATA_FILE} has format {version}. Upgrade fundusflow to open it."
        )
    if version == 1:
        if not isinstance(content["target"], str):
            raise DamagedModelError(directory, "`target` must be a name in format 1")
    elif content.pop(CHECKSUM_KEY, None) != hash_json(content):
        raise DamagedModelError(directory, "it does not match its checksum")
    if version < 3:
        _migrate_to_format_3(directory, content)
    return ModelMetadata.model_validate(content)


def _migrate_to_format_3(directory: Path, content: dict[str, Any]) -> None:
    """Replace each input's `fp32` flag with `precision`, and add the keys of format 3."""
    for member in content["members"]:
        for model_input in member["inputs"]:
            is_fp32 = model_input.pop("fp32") or model_input["trunk"] is None
            model_input["precision"] = "fp32" if is_fp32 else "bf16"
            if model_input["trunk"] and _is_quantised(directory / Path(model_input["trunk"]).name):
                model_input["precision"] = "int8"
    content["validation"] = None
    content["may_clear_unfamiliar"] = False


def _is_quantised(onnx_file: Path) -> bool:
    """Format 2 flags an 8-bit backbone as `fp32`, so only its ONNX operators reveal it."""
    return onnx_file.is_file() and b"QuantizeLinear" in onnx_file.read_bytes()


def _recover_validation(directory: Path, metadata: ModelMetadata) -> Validation | None:
    """Recover the test result, which formats 1 and 2 do not store in model.json.

    The model card has the study's AUC. The heads have held-out scores, which give the sample size,
    and the AUC of a model that was adapted or has lost its card.
    """
    is_adapted = ADAPTED_HEAD_FILE in metadata.sha256
    if is_adapted:
        head = Head.load(ADAPTED_HEAD_KIND, directory / ADAPTED_HEAD_FILE)
    else:
        head = Head.load(metadata.members[0].kind, directory / metadata.members[0].head)
    scores, truth = head.held_out
    is_positive = truth >= metadata.target.first_referred
    if is_positive.all() or not is_positive.any():
        return None
    card_row = None if is_adapted else _CARD_AUC_ROW.search(read_card(directory))
    return Validation(
        auc=float(card_row[1] if card_row else compute_auc(is_positive, scores)[0]),
        positive_count=int(is_positive.sum()),
        negative_count=int((~is_positive).sum()),
    )


def _check_format_1(directory: Path, metadata: ModelMetadata) -> None:
    """Compare model.json with the model card, since format 1 has no checksum of its own."""
    input_descriptions = []
    for index, member in enumerate(metadata.members):
        if member.head != f"head-{index}.safetensors":
            raise DamagedModelError(directory, "its heads are out of order")
        for model_input in member.inputs:
            input_descriptions.append((model_input.preprocess, str(model_input.size)))
    expected_matches = {
        r"^Predicts (.+) from one colour": [metadata.target.title],
        r"^- `(.+)` sees ": [member.name for member in metadata.members],
        r"`(\w+)` images at (\d+) px": input_descriptions,
    }
    card = read_card(directory)
    for pattern, expected in expected_matches.items():
        if re.findall(pattern, card, re.MULTILINE) not in ([], expected):
            raise DamagedModelError(directory, f"it contradicts the model card, {CARD_FILE}")
