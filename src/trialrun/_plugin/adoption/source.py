"""What a module's source says about which tests and fixtures it may have, on any platform."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

# With these a module can have names that its source does not spell out.
_DYNAMIC = {"globals", "locals", "exec", "setattr"}
_PLAIN_BASES = {"object", "TestCase", "IsolatedAsyncioTestCase"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Source:
    def __init__(self, path: Path) -> None:
        try:
            self._tree: ast.Module | None = ast.parse(path.read_bytes())
        except (OSError, SyntaxError, ValueError, RecursionError):
            self._tree = None
        self._is_dynamic = self._tree is None or any(map(_makes_names, _outside_tests(self._tree)))
        self._has_conditional_star = self._tree is not None and any(
            _makes_names(node) and isinstance(node, ast.ImportFrom) and node not in self._tree.body
            for node in _in_scope(self._tree)
        )

    def functions(self) -> list[str]:
        """The names of its functions and methods, as in a test's id."""
        return [] if self._tree is None else list(_functions(self._tree))

    def may_define(self, function: str, *, is_imported: bool = False) -> bool:
        """`is_imported` says that what it inherits and generates here has been looked at already."""
        if self._tree is None or self._has_conditional_star or (self._is_dynamic and not is_imported):
            return True
        return _may_define(self._tree, function.split("::"), is_imported=is_imported)

    def may_define_fixture(self, name: str) -> bool:
        """At any depth, and under a `name=` too."""
        if self._tree is None or self._is_dynamic:
            return True
        scopes = [self._tree, *(node for node in ast.walk(self._tree) if isinstance(node, ast.ClassDef))]
        return any(_bound(node) == name for scope in scopes for node in _in_scope(scope)) or any(
            isinstance(node, ast.keyword) and node.arg == "name" and getattr(node.value, "value", None) == name
            for node in ast.walk(self._tree)
        )


def _may_define(scope: ast.AST, parts: list[str], *, is_imported: bool) -> bool:
    for node in _in_scope(scope):
        if _bound(node) != parts[0]:
            continue
        if len(parts) == 1 or not isinstance(node, ast.ClassDef):
            return True
        # A class that is defined under a condition may be absent here, and have its tests elsewhere.
        is_seen = is_imported and node in getattr(scope, "body", ())
        if (_may_inherit(node) and not is_seen) or _may_define(node, parts[1:], is_imported=is_seen):
            return True
    return False


def _may_inherit(node: ast.ClassDef) -> bool:
    bases = {ast.unparse(base).rpartition(".")[2] for base in node.bases}
    decorated = any("mark." not in ast.unparse(each).partition("(")[0] for each in node.decorator_list)
    return bool(bases - _PLAIN_BASES or node.keywords or decorated)


def _functions(scope: ast.AST) -> Iterator[str]:
    for node in _in_scope(scope):
        if isinstance(node, _FUNCTIONS):
            yield node.name
        elif isinstance(node, ast.ClassDef):
            yield from (f"{node.name}::{name}" for name in _functions(node))


def _in_scope(scope: ast.AST) -> Iterator[ast.AST]:
    waiting = list(ast.iter_child_nodes(scope))
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            waiting += ast.iter_child_nodes(node)


def _outside_tests(tree: ast.AST) -> Iterator[ast.AST]:
    waiting = [tree]
    while waiting:
        yield (node := waiting.pop())
        if not (isinstance(node, _FUNCTIONS) and node.name.startswith("test")):
            waiting += ast.iter_child_nodes(node)


def _bound(node: ast.AST) -> str | None:
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        return node.name
    if isinstance(node, ast.alias):
        return node.asname or node.name
    return node.id if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) else None


def _makes_names(node: ast.AST) -> bool:
    if isinstance(node, ast.ImportFrom):
        return node.names[0].name == "*" and node.module != "trialrun"
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return node.func.id in _DYNAMIC or (node.func.id == "vars" and not node.args)
    return False
