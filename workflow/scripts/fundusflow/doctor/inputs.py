"""Checks of what a config names: its datasets and its weights."""

import os
import urllib.request
from contextlib import suppress

from fundusflow.common.cache import Cache
from fundusflow.common.errors import UserError, prefix_errors
from fundusflow.common.files import hash_json
from fundusflow.config.checks import CHECKS_CACHE, Checks
from fundusflow.config.models import list_models
from fundusflow.config.schema import Config
from fundusflow.datasets.checksums import CHECKSUMS, Checksums
from fundusflow.datasets.inventory import take_inventory
from fundusflow.jobs.code_hash import CodeHasher
from fundusflow.networks.weights import (
    DEFAULT_HUB_FILES,
    describe_gated_weights,
    find_weights_source,
)

_TIMEOUT_SECONDS = 5


class _PathChecksums(Checksums):
    """Hashes paths instead of contents, since reading a large dataset would take minutes."""

    def compute(self, locations: list[str]) -> dict[str, str]:
        """Return a stand-in checksum for each location."""
        return {location: hash_json(location) for location in locations}


def check_dataset(name: str, config: Config) -> str:
    """List a dataset, and return its image count as text."""
    listed = take_inventory(config.build_request(name), _PathChecksums(CHECKSUMS))
    return f"{sum(listed.shards.values()):,} images"


def list_downloads(config: Config) -> list[str]:
    """Check the studies' backbones and classifiers, and return the architectures to download."""
    cache = Cache(CHECKS_CACHE)
    checks = Checks(cache, Checksums(CHECKSUMS), CodeHasher())
    for name, study in config.studies.items():
        with prefix_errors(f"studies.{name}."):
            checks.check_study(study)
            list_models(study)
    cache.save()
    return sorted(
        {
            network.architecture
            for backbone, network in checks.networks.items()
            if backbone.needs_download
        }
    )


def check_weights(architecture: str) -> str:
    """Return whether the weights are cached or can be downloaded. Only headers are requested."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub.errors import GatedRepoError

    source = find_weights_source(architecture)
    try:
        if source.repository:
            return _check_hub_repository(source.repository, source.file_name)
        request = urllib.request.Request(source.url, method="HEAD")
        urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS).close()
    except GatedRepoError:
        address = f"https://huggingface.co/{source.repository}"
        raise UserError(describe_gated_weights(architecture, address)) from None
    except Exception as error:  # Whether offline, refused or unknown, the fix is the same.
        raise UserError(
            f"they cannot be downloaded ({type(error).__name__}). Run `fundusflow run download` on"
            " a machine with a network and copy its ~/.cache/huggingface here, or name a file in"
            " the study: `{name: ..., weights: FILE}`."
        ) from None
    return "can be downloaded"


def _check_hub_repository(repository: str, file_name: str | None) -> str:
    import huggingface_hub as hub
    from huggingface_hub.errors import EntryNotFoundError

    name, _, revision = repository.partition("@")
    candidates = [file_name] if file_name else DEFAULT_HUB_FILES
    for candidate in candidates:
        if isinstance(hub.try_to_load_from_cache(name, candidate, revision=revision or None), str):
            return "downloaded already"
    for candidate in candidates:
        with suppress(EntryNotFoundError):
            address = hub.hf_hub_url(name, candidate, revision=revision or None)
            hub.get_hf_file_metadata(address, timeout=_TIMEOUT_SECONDS)
            return "can be downloaded"
    raise FileNotFoundError(repository)
