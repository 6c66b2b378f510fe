"""Index a Python module: the hash of each top-level name, and the names that it refers to.

Comments, docstrings, formatting and log statements are ignored. The hashes are the same on every
supported version of Python.
"""

import ast
import hashlib
from collections import defaultdict
from typing import TypedDict

MODULE_BODY = ""
"""The name under which the statements that run on import, and define no name, are indexed."""
_LOGGER_NAMES = ("log", "logger", "logging")
_LOG_METHODS = ("debug", "info", "warning", "error", "exception")
_IGNORED_FIELDS = ("ctx", "kind", "type_comment")


class Definition(TypedDict):
    """The code that defines one name."""

    hash: str
    references: list[str]
    """Dotted names. Those that start with a dot are defined in the same module."""
    reads_error_text: bool
    """Whether it catches an exception by its type, uses it other than to log it, and carries on."""


class ModuleIndex(TypedDict):
    """The top-level names of a module."""

    imports: dict[str, list[str]]
    """The dotted names that each imported name may stand for."""
    with_messages: dict[str, Definition]
    without_messages: dict[str, Definition]
    """The same definitions, less the arguments of the exceptions that they raise."""


def index_module(source: bytes) -> ModuleIndex:
    """Parse and index the source of a module."""
    tree = ast.parse(source)
    imports = _find_imports(tree)
    statements_by_name = _group_statements(tree)
    _CommentaryRemover().visit(tree)
    with_messages = _describe_definitions(statements_by_name, imports)
    _remove_messages(tree)
    without_messages = _describe_definitions(statements_by_name, imports)
    return {
        "imports": imports,
        "with_messages": with_messages,
        "without_messages": without_messages,
    }


def _find_imports(tree: ast.Module) -> dict[str, list[str]]:
    """Imports inside functions count as those of the module."""
    imports = defaultdict[str, list[str]](list)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                package = alias.name.partition(".")[0]
                imports[alias.asname or package].append(alias.name if alias.asname else package)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            for alias in node.names:
                imports[alias.asname or alias.name].append(f"{node.module}.{alias.name}")
    return dict(imports)


def _group_statements(tree: ast.Module) -> dict[str, list[ast.stmt]]:
    statements_by_name = defaultdict[str, list[ast.stmt]](list)
    for statement in tree.body:
        if _is_commentary(statement) or _is_main_guard(statement):
            continue
        for name in _list_defined_names(statement):
            statements_by_name[name].append(statement)
        # A decorator of the same module may register the definition, which nothing then names.
        for decorator in getattr(statement, "decorator_list", ()):
            names = (node.id for node in ast.walk(decorator) if isinstance(node, ast.Name))
            if next(names, None) in statements_by_name:
                statements_by_name[MODULE_BODY].append(statement)
    return dict(statements_by_name)


def _list_defined_names(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return [statement.name]
    if isinstance(statement, ast.Assign):
        targets = statement.targets
    elif isinstance(statement, ast.AnnAssign | ast.AugAssign):
        targets = [statement.target]
    else:
        return [MODULE_BODY]
    names = []
    for target in targets:
        for element in target.elts if isinstance(target, ast.Tuple) else [target]:
            names.append(element.id if isinstance(element, ast.Name) else MODULE_BODY)
    return names


def _is_main_guard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'"


def _is_commentary(node: ast.AST) -> bool:
    """Return whether `node` is a docstring, a log statement, or an import of a named object."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        owner, _, method = (_get_dotted_name(node.value.func) or "").partition(".")
        return owner.lstrip("_") in _LOGGER_NAMES and method in _LOG_METHODS
    if isinstance(node, ast.Expr):
        return isinstance(node.value, ast.Constant)
    if isinstance(node, ast.ImportFrom):
        return not node.level
    return isinstance(node, ast.Import)


class _CommentaryRemover(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST | None:
        return None if _is_commentary(node) else self.generic_visit(node)


def _remove_messages(tree: ast.AST) -> None:
    for node in ast.walk(tree):
        if isinstance(node, ast.Raise):
            node.cause = None
            if isinstance(node.exc, ast.Call):
                node.exc = node.exc.func
        elif isinstance(node, ast.Assert):
            node.msg = None


def _describe_definitions(
    statements_by_name: dict[str, list[ast.stmt]], imports: dict[str, list[str]]
) -> dict[str, Definition]:
    definitions: dict[str, Definition] = {}
    for name, statements in statements_by_name.items():
        used_names: set[str] = set()
        handlers: list[ast.ExceptHandler] = []
        text = _serialize(statements, used_names, handlers)
        references = set()
        for dotted_name in used_names:
            root, dot, attributes = dotted_name.partition(".")
            if root in statements_by_name:
                references.add(f".{root}")
            references.update(target + dot + attributes for target in imports.get(root, ()))
        definitions[name] = {
            "hash": hashlib.sha256(text.encode()).hexdigest()[:16],
            "references": sorted(references),
            "reads_error_text": any(map(_keeps_exception, handlers)),
        }
    return definitions


def _keeps_exception(handler: ast.ExceptHandler) -> bool:
    """`except Exception` is for the errors of libraries, whose messages are not in our code."""
    nodes = list(ast.walk(handler))
    is_used = any(isinstance(node, ast.Name) and node.id == handler.name for node in nodes)
    raises = any(isinstance(node, ast.Raise) for node in nodes)
    return is_used and not raises and _get_dotted_name(handler.type) != "Exception"


def _get_dotted_name(node: object) -> str | None:
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute) and (owner := _get_dotted_name(node.value)):
        return f"{owner}.{node.attr}"
    return None


def _serialize(node: object, used_names: set[str], handlers: list[ast.ExceptHandler]) -> str:
    """Return a canonical text of `node`, and collect its dotted names and exception handlers.

    Unlike `ast.dump`, this omits empty fields, which newer versions of Python keep adding.
    """
    if dotted_name := _get_dotted_name(node):
        used_names.add(dotted_name)
        return dotted_name
    if isinstance(node, list):
        return f"[{','.join(_serialize(item, used_names, handlers) for item in node)}]"
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if not isinstance(node, ast.AST):
        return ascii(node)
    if isinstance(node, ast.ExceptHandler):
        handlers.append(node)
    if isinstance(node, ast.JoinedStr):
        # Python 3.12 leaves empty strings between the parts of some f-strings.
        node.values = [part for part in node.values if getattr(part, "value", None) != ""]
    fields = (
        f"{name}={_serialize(value, used_names, handlers)}"
        for name, value in ast.iter_fields(node)
        if name not in _IGNORED_FIELDS and value not in (None, [])
    )
    return f"{type(node).__name__}({','.join(fields)})"
