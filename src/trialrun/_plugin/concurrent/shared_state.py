"""Reading a test's or a fixture's source for signs that it changes what other trials see."""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
from collections.abc import Collection, Iterator
from types import FunctionType
from typing import Any

_PROCESS_WIDE = {
    *("patch", "MonkeyPatch", "setattr", "chdir", "putenv", "freeze_time", "time_machine", "respx", "seed", "signal"),
    *("dependency_overrides", "getfixturevalue", "warns", "deprecated_call", "catch_warnings", "cache_clear"),
    *("redirect_stdout", "redirect_stderr", "breakpoint", "set_trace", "get_event_loop"),
}
_CHANGES_A_MAPPING = {"update", "pop", "setdefault", "clear"}
_SYNC_FORMS = {"complete", "judge", "supported", "calibrate", "simulate", "scan"}
_CALLS_A_MODEL = {*_SYNC_FORMS, "acomplete", "create", "invoke", "run", "generate_content", "completion"}


def shared_use(function: FunctionType, owner: type | None, shared: Collection[str], *, is_fixture: bool) -> str | None:
    """What it, or a helper or method in its file, does to shared state. `shared` names the wider-scoped fixtures."""
    for each in helpers_of(function, owner):
        if (tree := _tree(each)) is None:
            return "code whose source cannot be read"
        if found := sorted(_names(tree) & _PROCESS_WIDE):
            return found[0]
        if found_use := _blocking_call(tree) or _cached_call(each, tree) or _assignment(each, tree, shared, is_fixture):
            return found_use
    return None


def helpers_of(function: FunctionType, owner: type | None) -> list[FunctionType]:
    found = [function]
    for each in found:
        tree = _tree(each)
        for name in sorted(_names(tree)) if tree else ():
            for named in (each.__globals__.get(name), inspect.getattr_static(owner, name, None) if owner else None):
                helper = _function_in(named)
                if helper and helper not in found and helper.__code__.co_filename == function.__code__.co_filename:
                    found.append(helper)
    return found


def _function_in(value: Any) -> FunctionType | None:
    value = value.__func__ if isinstance(value, staticmethod | classmethod) else value
    unwrapped = inspect.unwrap(value) if inspect.isfunction(value) or _is_cache(value) else None
    return unwrapped if isinstance(unwrapped, FunctionType) else None


def _is_cache(value: object) -> bool:
    return hasattr(type(value), "cache_info")


def _tree(function: FunctionType) -> ast.AST | None:
    return _functions(function.__code__.co_filename, function.__code__).get(function.__code__.co_firstlineno)


@functools.lru_cache(maxsize=256)
def _functions(path: str, version: object) -> dict[int, ast.AST]:
    """A file's functions by their first line, less their decorators."""
    linecache.checkcache(path)
    return _parse("".join(linecache.getlines(path)))


@functools.lru_cache(maxsize=16)
def _parse(source: str) -> dict[int, ast.AST]:
    functions: dict[int, ast.AST] = {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
            functions[first], node.decorator_list = node, []
        elif isinstance(node, ast.Lambda):
            functions.setdefault(node.lineno, node)
    return functions


def _names(tree: ast.AST) -> set[str]:
    """Less its own variables, which may be called anything."""
    nodes = list(ast.walk(tree))
    own = {node.arg for node in nodes if isinstance(node, ast.arg)}
    own |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    return attributes | ({node.id for node in nodes if isinstance(node, ast.Name)} - own)


def _blocking_call(tree: ast.AST) -> str | None:
    """It would hold up every other trial on the event loop, until their own time limits fired."""
    if not isinstance(tree, ast.AsyncFunctionDef):
        return None
    awaited = [node.value for node in ast.walk(tree) if isinstance(node, ast.Await)]
    called = (_path(node.func)[-1] for node in ast.walk(tree) if isinstance(node, ast.Call) and node not in awaited)
    return next((f"the sync {name}() in async code" for name in called if name in _SYNC_FORMS), None)


def _cached_call(function: FunctionType, tree: ast.AST) -> str | None:
    """Overlapping trials would all miss the cache, and record calls that a replay never makes."""
    for path in (_path(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)):
        called = function.__globals__.get(path[0])
        called = getattr(called, path[1], None) if len(path) == 2 and inspect.ismodule(called) else called
        if _is_cache(called) and (cached := _function_in(called)) and _CALLS_A_MODEL & set(cached.__code__.co_names):
            return f"the cached {path[-1]}()"
    return None


def _assignment(function: FunctionType, tree: ast.AST, shared: Collection[str], is_fixture: bool) -> str | None:
    nodes = list(ast.walk(tree))
    imported = {(each.asname or each.name).partition(".")[0] for each in nodes if isinstance(each, ast.alias)}
    outside = {"cls", *shared, *imported}
    declared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    for target in _targets(nodes):
        path = _path(target)
        is_global = path[0] in function.__globals__ and path[0] in _names(tree)
        if "environ" in path:
            return "os.environ"
        if isinstance(target, ast.Name):
            changes_it = is_fixture and target.id in declared
        else:
            # A dict in the test's own file is its notebook, and not the settings of the code under test.
            is_notebook = isinstance(target, ast.Subscript) and len(path) == 1 and _is_defined_here(function, path[0])
            changes_it = (
                path[0] in outside or (is_global and not is_notebook) or bool({"cls", "module"} & set(path[1:-1]))
            )
        if changes_it:
            return f"an assignment to {'.'.join(path)}"
    return None


def _targets(nodes: list[ast.AST]) -> Iterator[ast.AST]:
    """A counter, as in `calls += 1`, is no shared state to speak of."""
    counters = [node.target for node in nodes if isinstance(node, ast.AugAssign)]
    for node in nodes:
        if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del) and node not in counters:
            yield from [node] if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) else ()
        elif isinstance(node, ast.Attribute) and node.attr in _CHANGES_A_MAPPING and "environ" in _path(node):
            yield node


def _is_defined_here(function: FunctionType, name: str) -> bool:
    lines = linecache.getlines(function.__code__.co_filename)
    return any(
        name in line.partition("=")[0].replace(",", " ").replace(":", " ").split()
        for line in lines
        if "=" in line and not line[0].isspace()
    )


def _path(node: ast.AST) -> list[str]:
    """`a.b[0].c` as a, b, c. What does not start at a name starts with an empty one."""
    if isinstance(node, ast.Attribute):
        return [*_path(node.value), node.attr]
    if isinstance(node, ast.Subscript):
        return _path(node.value)
    return [node.id if isinstance(node, ast.Name) else ""]
