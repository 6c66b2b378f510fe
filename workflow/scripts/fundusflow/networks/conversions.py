"""The `convert` rule, with a cache of the usual backbones that all of a user's projects share."""

import shutil
from contextlib import suppress
from pathlib import Path

from fundusflow.common.files import compute_sha256, hash_json, write_atomically
from fundusflow.common.layout import USER_CACHE
from fundusflow.networks.settings import PRETRAINED_ARCHITECTURES, Network

CACHE_DIRECTORY = USER_CACHE / "onnx"
"""Its files are named ARCHITECTURE-KEY-SHA256.onnx, where SHA256 is the file's own checksum."""
MAX_CACHE_BYTES = 2 * 10**9


def convert_once(network: Network, weights: Path, code_hash: str, onnx: Path, reuse: bool) -> None:
    """Write `network` to `onnx`, from the cache if `reuse` is set and an intact copy is there."""
    key = hash_json([network.model_dump(), compute_sha256(weights), code_hash])
    prefix = f"{network.architecture}-{key[:16]}"
    is_cacheable = network.architecture in PRETRAINED_ARCHITECTURES
    if is_cacheable and reuse and _restore_from_cache(prefix, onnx):
        return
    from fundusflow.networks.convert import convert_backbone

    convert_backbone(network, weights, onnx)
    if is_cacheable:
        with suppress(OSError):  # The home directory may be read-only or full.
            with write_atomically(
                CACHE_DIRECTORY / _format_file_name(prefix, onnx)
            ) as temporary_path:
                shutil.copyfile(onnx, temporary_path)
            _evict_least_recently_used()


def _format_file_name(prefix: str, onnx: Path) -> str:
    return f"{prefix}-{compute_sha256(onnx)}.onnx"


def _restore_from_cache(prefix: str, onnx: Path) -> bool:
    """Copy a cached file to `onnx`, and return whether it is intact. Damaged files are deleted."""
    for cached_path in CACHE_DIRECTORY.glob(f"{prefix}-*.onnx"):
        try:
            shutil.copyfile(cached_path, onnx)
        except OSError:  # Another run may have evicted it.
            continue
        is_intact = cached_path.name == _format_file_name(prefix, onnx)
        with suppress(OSError):
            if is_intact:
                cached_path.touch()
            else:
                cached_path.unlink()
        if is_intact:
            return True
    return False


def _evict_least_recently_used() -> None:
    paths = sorted(CACHE_DIRECTORY.glob("*.onnx"), key=lambda path: path.stat().st_mtime_ns)
    total_bytes = 0
    for path in reversed(paths):
        total_bytes += path.stat().st_size
        if total_bytes > MAX_CACHE_BYTES:
            path.unlink()
