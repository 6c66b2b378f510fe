"""Find the installed versions of the libraries that can change a result."""

import sys
from collections.abc import Iterable
from functools import cache
from importlib import metadata

_DISTRIBUTION_BY_PACKAGE = {
    "cv2": "opencv-python-headless",
    "PIL": "pillow",
    "skfuzzy": "scikit-fuzzy",
    "sklearn": "scikit-learn",
}
_INDIRECT_PACKAGES = {
    "seaborn": ("matplotlib", "pandas"),
    "skfuzzy": ("numpy", "scipy"),
    "sklearn": ("numpy", "scipy"),
    "timm": ("torch", "torchvision"),
}
"""The packages that a package computes with, although the caller does not import them."""
_NEUTRAL_PACKAGES = (
    "filelock",
    "huggingface_hub",
    "platformdirs",
    "psutil",
    "pydantic",
    "pydantic_core",
    "safetensors",
    "threadpoolctl",
    "tqdm",
    "typing_extensions",
    "yaml",
)
"""They compute nothing, so their upgrades rerun no job. Any other package counts."""


@cache
def get_version(distribution: str) -> str:
    """Return the installed version of `distribution`, or "absent"."""
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return "absent"


def get_library_versions(packages: Iterable[str]) -> dict[str, str]:
    """Return the versions that matter to code that imports `packages`, by distribution name."""
    names = set(packages) - sys.stdlib_module_names - set(_NEUTRAL_PACKAGES)
    for name in list(names):
        names.update(_INDIRECT_PACKAGES.get(name, ()))
    distributions = sorted(_find_distribution(name) for name in names)
    return {distribution: get_version(distribution) for distribution in distributions}


@cache
def _find_distribution(package: str) -> str:
    name = _DISTRIBUTION_BY_PACKAGE.get(package, package)
    if get_version(name) != "absent":
        return name
    return _map_packages_to_distributions().get(package, name)


@cache
def _map_packages_to_distributions() -> dict[str, str]:
    """This reads the file list of every installed distribution, so it is the last resort."""
    return {package: min(names) for package, names in metadata.packages_distributions().items()}
