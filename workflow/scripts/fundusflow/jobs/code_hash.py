"""Hash the code that can change a job's result.

That is the step function, every top-level function, class and constant that it refers to directly
or indirectly, and the versions of the libraries that those use. Error messages count only if some
of that code reads the text of a caught exception, since it may then write it to an output.
"""

import hashlib
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from fundusflow.common.files import compute_sha256, hash_json, read_json, write_json
from fundusflow.common.layout import PACKAGE, TEMPLATES, USER_CACHE
from fundusflow.jobs import source_index
from fundusflow.jobs.libraries import get_library_versions
from fundusflow.jobs.source_index import MODULE_BODY, ModuleIndex, index_module

_INDEX_CACHE_DIRECTORY = USER_CACHE / "source_indexes"
_OUR_PACKAGE = "fundusflow"
_UNHASHED_NAMES = ("fundusflow.__version__", "fundusflow.networks.settings.PRETRAINED")
"""The planner resolves a short name, so the entry that a job uses is among its settings."""
_TEMPLATES_CONSTANT = "fundusflow.common.layout.TEMPLATES"
_INSTALL_DIRECTORIES = {"site-packages", "dist-packages"}


@dataclass(frozen=True, kw_only=True)
class CodeVersion:
    """The identity of the code that a job runs."""

    hash: str
    """Of our code and the user's."""
    libraries: dict[str, str]
    """The version of each library."""


@dataclass(kw_only=True)
class _Reached:
    """What a traversal of the references has found."""

    hashes: dict[str, object] = field(default_factory=dict)
    packages: set[str] = field(default_factory=set)
    reads_error_text: bool = False


class CodeHasher:
    """Computes `CodeVersion`s. It reads each source file once, so it sees no later edit."""

    def __init__(self, source_root: Path = PACKAGE.parent) -> None:
        self._source_root = source_root
        self._indexer_checksum = compute_sha256(Path(source_index.__file__))
        self._index_by_module: dict[str, ModuleIndex | None] = {}
        self._version_by_roots: dict[frozenset[str], CodeVersion] = {}

    def compute_version(self, roots: Iterable[str]) -> CodeVersion:
        """Return the version of all the code that `roots` reach.

        A root is the dotted name of one of our functions or modules, or of anything in another
        package. Such a package counts whole: by its version if installed, or else by its source.
        """
        key = frozenset(roots)
        if key not in self._version_by_roots:
            our_roots = {root for root in key if _get_package(root) == _OUR_PACKAGE}
            reached = self._follow_references(our_roots, with_messages=False)
            if reached.reads_error_text:
                reached = self._follow_references(our_roots, with_messages=True)
            if _TEMPLATES_CONSTANT in reached.hashes:
                reached.hashes["templates"] = list(
                    map(compute_sha256, sorted(TEMPLATES.glob("*.*")))
                )
            for root in key - our_roots:
                self._add_other_package(_get_package(root), reached)
            self._version_by_roots[key] = CodeVersion(
                hash=hash_json(reached.hashes), libraries=get_library_versions(reached.packages)
            )
        return self._version_by_roots[key]

    def _follow_references(self, roots: set[str], with_messages: bool) -> _Reached:
        reached = _Reached()
        pending, visited = list(roots), set[str]()
        while pending:
            dotted_name = pending.pop()
            if dotted_name in visited:
                continue
            visited.add(dotted_name)
            if _get_package(dotted_name) != _OUR_PACKAGE:
                reached.packages.add(_get_package(dotted_name))
                if dotted_name.startswith("torch.onnx"):
                    reached.packages.add("onnx")
                continue
            module, attributes = self._split_module(dotted_name)
            index = self._get_module_index(module)
            if index is None:
                continue
            definitions = index["with_messages"] if with_messages else index["without_messages"]
            if attributes:
                # `__getattr__` is how a module imports lazily.
                names = [attributes[0], MODULE_BODY, "__getattr__"]
                imported = index["imports"].get(attributes[0], ())
                pending += [".".join([target, *attributes[1:]]) for target in imported]
            else:
                names = list(definitions)
                pending += [target for targets in index["imports"].values() for target in targets]
            for name in definitions.keys() & names:
                if f"{module}.{name}" in _UNHASHED_NAMES:
                    continue
                definition = definitions[name]
                reached.hashes[f"{module}.{name}"] = [definition["hash"], definition["references"]]
                reached.reads_error_text |= definition["reads_error_text"]
                for reference in definition["references"]:
                    pending.append(module + reference if reference[0] == "." else reference)
        return reached

    def _split_module(self, dotted_name: str) -> tuple[str, list[str]]:
        """Return the longest prefix of `dotted_name` that is a module, and the names after it."""
        module, *attributes = dotted_name.split(".")
        while attributes and self._get_module_index(f"{module}.{attributes[0]}") is not None:
            module += f".{attributes.pop(0)}"
        return module, attributes

    def _get_module_index(self, module: str) -> ModuleIndex | None:
        if module not in self._index_by_module:
            stem = self._source_root.joinpath(*module.split("."))
            path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
            # On a case-insensitive file system, the class `Model` must not match model.py.
            is_module = module.islower() and path.is_file()
            self._index_by_module[module] = self._index_file(path) if is_module else None
        return self._index_by_module[module]

    def _index_file(self, path: Path) -> ModuleIndex:
        source = path.read_bytes()
        key = hashlib.sha256(self._indexer_checksum.encode() + source).hexdigest()
        cache_path = _INDEX_CACHE_DIRECTORY / f"{key[:32]}.json"
        with suppress(OSError, ValueError):
            cached_index: ModuleIndex = read_json(cache_path)
            return cached_index
        index = index_module(source)
        with suppress(OSError):  # The home directory may be read-only.
            write_json(cache_path, index, indent=None)
        return index

    def _add_other_package(self, package: str, reached: _Reached) -> None:
        """Add an installed package's version, or the source of the user's own and its imports."""
        if package in reached.hashes or package in (*sys.stdlib_module_names, _OUR_PACKAGE):
            return
        files = _list_uninstalled_sources(package)
        if not files:
            reached.packages.add(package)
            return
        file_hashes: list[object] = []
        reached.hashes[package] = file_hashes
        for path in files:
            try:
                index = self._index_file(path)
            except SyntaxError:  # If the job imports this file, it reports the error.
                file_hashes.append(compute_sha256(path))
                continue
            file_hashes.append([index["imports"], index["with_messages"]])
            for targets in index["imports"].values():
                for target in targets:
                    self._add_other_package(_get_package(target), reached)


def list_imported_packages(source: str) -> list[str]:
    """Return the top-level packages that the Python code in `source` imports."""
    imports = index_module(source.encode())["imports"]
    return sorted({_get_package(target) for targets in imports.values() for target in targets})


def _get_package(dotted_name: str) -> str:
    return dotted_name.replace(":", ".").partition(".")[0]


def _list_uninstalled_sources(package: str) -> list[Path]:
    """Return the source files of a package on PYTHONPATH or in an editable install."""
    spec = find_spec(package) if package.isidentifier() else None
    if spec is None:
        return []
    locations = [Path(path) for path in spec.submodule_search_locations or [spec.origin or ""]]
    if any(_INSTALL_DIRECTORIES.intersection(location.parts) for location in locations):
        return []
    if spec.submodule_search_locations is None:
        return [path for path in locations if path.suffix == ".py"]
    return [path for location in locations for path in sorted(location.rglob("*.py"))]
