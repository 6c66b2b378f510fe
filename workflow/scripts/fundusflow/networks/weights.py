"""The `weights` rule. It is the only code that downloads."""

import os
import shutil
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import urlparse

from safetensors import safe_open
from safetensors.numpy import save_file

from fundusflow.common.errors import UserError
from fundusflow.common.files import check_unchanged, compute_sha256
from fundusflow.networks.bundled import BUNDLED_BACKBONES
from fundusflow.networks.settings import PRETRAINED, PRETRAINED_ARCHITECTURES, Network

DEFAULT_HUB_FILES = ("model.safetensors", "pytorch_model.bin")
_HOSTED_BY_TIMM = PRETRAINED_ARCHITECTURES - {PRETRAINED["xception"].architecture}
"""Known to be `timm/NAME` on the Hugging Face Hub, which saves importing torch to ask timm."""
_VGG_ARCHITECTURES = (PRETRAINED["vgg16"].architecture, PRETRAINED["vgg19"].architecture)
_MANUAL_DOWNLOAD_FIX = "name the file in the study: `{name: ..., weights: FILE}`."


class WeightsSource(NamedTuple):
    """Where timm publishes an architecture's weights."""

    repository: str | None
    """On the Hugging Face Hub, as NAME or NAME@REVISION."""
    file_name: str | None
    """In the repository, if it is not one of the default names."""
    url: str
    """Used if there is no repository."""


def fetch_weights(
    network: Network, local: Path | None, expected: str | None, weights: Path
) -> dict[str, str]:
    """Write the network's weights to `weights` as safetensors, and return their provenance.

    They come from the checkpoint `local`, whose checksum must be `expected`, or else from the
    user's code, from the package, or from where timm publishes them.
    """
    if local:
        source = "local file"
        _store_checkpoint(local, weights)
        if expected:
            check_unchanged(local, expected)
    elif network.source is not None:
        from fundusflow.networks.checkpoints import write_tensors
        from fundusflow.networks.user_code import build_from_source

        source = "local code"
        write_tensors(build_from_source(network).state_dict(), weights)
    elif network.architecture in BUNDLED_BACKBONES:
        source = "fundusflow"
        _store_checkpoint(BUNDLED_BACKBONES[network.architecture].weights_path, weights)
    else:
        source = "timm"
        downloaded = _download_checkpoint(network.architecture)
        if network.architecture in _VGG_ARCHITECTURES and downloaded.suffix == ".safetensors":
            _store_convolutions(downloaded, weights)
        else:
            _store_checkpoint(downloaded, weights)
    return {"weights": network.architecture, "sha256": compute_sha256(weights), "source": source}


def find_weights_source(architecture: str) -> WeightsSource:
    """Return where timm itself would download the weights of `architecture`."""
    if architecture in _HOSTED_BY_TIMM:
        return WeightsSource(f"timm/{architecture}", file_name=None, url="")
    import timm

    published = timm.get_pretrained_cfg(architecture)
    return WeightsSource(published.hf_hub_id, published.hf_hub_filename, published.url)


def describe_gated_weights(architecture: str, address: str) -> str:
    """Return the message for a repository that requires accepting its terms."""
    return (
        f"The weights of {architecture} are gated. Accept their terms at {address}, then run"
        f" `hf auth login` or set HF_TOKEN. Or download them there, and {_MANUAL_DOWNLOAD_FIX}"
    )


def _store_checkpoint(checkpoint: Path, weights: Path) -> None:
    if checkpoint.suffix == ".safetensors":
        shutil.copyfile(checkpoint, weights)
        return
    from fundusflow.networks.checkpoints import read_tensors, write_tensors

    write_tensors(read_tensors(checkpoint), weights)


def _store_convolutions(checkpoint: Path, weights: Path) -> None:
    """Leave out a VGG's dense layers, which are nine tenths of it and which no study uses."""
    with safe_open(checkpoint, "numpy") as file:
        all_names = file.keys()
        names = [name for name in all_names if name.startswith("features.")]
        save_file({name: file.get_tensor(name) for name in names}, weights)


def _download_checkpoint(architecture: str) -> Path:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub.errors import GatedRepoError

    source = find_weights_source(architecture)
    address = f"https://huggingface.co/{source.repository}" if source.repository else source.url
    try:
        if source.repository:
            return _download_from_hub(source.repository, source.file_name)
        return _download_from_url(source.url)
    except GatedRepoError:
        raise UserError(describe_gated_weights(architecture, address)) from None
    except Exception as error:  # Whether offline, refused or unknown, the fix is the same.
        raise UserError(
            f"The weights of {architecture} could not be downloaded ({type(error).__name__})."
            f" Check the network, or fetch them from {address} elsewhere and {_MANUAL_DOWNLOAD_FIX}"
        ) from None


def _download_from_hub(repository: str, file_name: str | None) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    name, _, revision = repository.partition("@")
    if file_name:
        return Path(hf_hub_download(name, file_name, revision=revision or None))
    preferred_name, fallback_name = DEFAULT_HUB_FILES
    try:
        return Path(hf_hub_download(name, preferred_name, revision=revision or None))
    except EntryNotFoundError:  # The repository lacks the file, or we are offline and lack it.
        return Path(hf_hub_download(name, fallback_name, revision=revision or None))


def _download_from_url(url: str) -> Path:
    """Download to the cache that timm and torch.hub share, unless the file is there already."""
    import torch.hub

    path = Path(torch.hub.get_dir(), "checkpoints", PurePosixPath(urlparse(url).path).name)
    if not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(path), progress=False)
    return path
