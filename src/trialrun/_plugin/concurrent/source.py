"""Finding a function's syntax tree, and which of its names stand for what."""

from __future__ import annotations

import ast
import dis
import functools
import linecache
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Source:
    """The body of one function, with the functions inside it. Their scopes are merged, which errs toward sharing."""

    def __init__(self, code: CodeType, definitions: list[Definition]) -> None:
        self.definition = definitions[0]
        self.parents: dict[ast.AST, ast.AST] = {}
        for definition in definitions:
            for part in definition.body if isinstance(definition.body, list) else [definition.body]:
                self._add(part, definition)
        self.outer_names = {*_global_names(code), *code.co_freevars}
        # What each local name is given. None is a value that the source does not show, such as an argument's.
        self.bindings: dict[str, list[ast.expr | None]] = defaultdict(list)
        # For each name that an import in the body binds: the dots before its path, and the path.
        self.imports: dict[str, list[tuple[int, str]]] = defaultdict(list)
        arguments = self.definition.args
        for each in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs):
            self.bindings[each.arg].append(None)
        for packed in filter(None, (arguments.vararg, arguments.kwarg)):
            self.bindings[packed.arg].append(ast.Dict([], []))
        for node in self.parents:
            self._bind(node)

    def _add(self, node: ast.AST, parent: ast.AST) -> None:
        self.parents[node] = parent
        annotations = (getattr(node, "annotation", None), getattr(node, "returns", None))
        for child in ast.iter_child_nodes(node):
            if child not in annotations:
                self._add(child, node)

    def _bind(self, node: ast.AST) -> None:
        parent = self.parents[node]
        match node:
            case ast.Name(name, ast.Store()) if not isinstance(parent, ast.AugAssign):
                self.bindings[name].append(parent.value if isinstance(parent, ast.Assign | ast.AnnAssign) else None)
            case ast.arg(name) | ast.MatchAs(name=str(name)) | ast.ExceptHandler(name=str(name)):
                self.bindings[name].append(None)
            case ast.alias(path, alias) if isinstance(parent, ast.ImportFrom):
                self.imports[alias or path].append((parent.level, f"{parent.module or ''}.{path}".lstrip(".")))
            case ast.alias(path, alias):
                package = path.partition(".")[0]
                self.imports[alias or package].append((0, path if alias else package))

    def is_local(self, name: str) -> bool:
        return name not in self.outer_names and name not in self.imports

    def call_of(self, node: ast.AST) -> ast.Call | None:
        """The call in which `node` is what is called."""
        parent = self.parents.get(node)
        return parent if isinstance(parent, ast.Call) and parent.func is node else None


def source_of(code: CodeType) -> Source | None:
    return _source_of(code.co_filename, code)


@functools.lru_cache(maxsize=1024)
def _source_of(path: str, code: CodeType) -> Source | None:
    """Code from different files can compare equal, so the path is part of the key."""
    linecache.checkcache(path)
    found = _definitions("".join(linecache.getlines(path))).get((code.co_firstlineno, code.co_name))
    return Source(code, found) if found else None


@functools.lru_cache(maxsize=32)
def _definitions(text: str) -> dict[tuple[int, str], list[Definition]]:
    """By first line and name. Lambdas on one line cannot be told apart, and are read together."""
    found: dict[tuple[int, str], list[Definition]] = defaultdict(list)
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            found[min(each.lineno for each in (node, *node.decorator_list)), node.name].append(node)
        elif isinstance(node, ast.Lambda):
            found[node.lineno, "<lambda>"].append(node)
    return found


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)
