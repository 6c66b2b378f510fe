"""Plugin discovery: each dataset format and each classifier is a public module of a package."""

import pkgutil
from importlib import import_module
from types import ModuleType

from fundusflow.common.errors import format_unknown_name


def list_plugins(package: str) -> list[str]:
    """List the names of the public modules of `package`, without importing them."""
    modules = pkgutil.iter_modules(import_module(package).__path__)
    return [module.name for module in modules if not module.name.startswith("_")]


def check_plugin_name(package: str, kind: str, name: str) -> str:
    """Return `name` if it is a plugin of `package`; otherwise raise `ValueError`.

    `kind` is the noun that the error message uses for a plugin, such as "classifier".
    """
    if name not in list_plugins(package):
        raise ValueError(format_unknown_name(kind, name, list_plugins(package)))
    return name


def load_plugin(package: str, name: str) -> ModuleType:
    """Import the plugin `name` of `package`."""
    return import_module(f"{package}.{name}")
