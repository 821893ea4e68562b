"""What a function changes in place, other than what it is seen to have made itself."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from types import MappingProxyType

from trialrun._plugin.concurrent.source import Source

_READS_A_PATH = (
    "absolute cwd exists expanduser from_uri glob group home info iterdir lstat owner read_bytes read_text readlink "
    "resolve rglob samefile stat walk"
)
# A method is taken to change its object unless the type's read-only counterpart has it too.
_CHANGING_METHODS: dict[type, set[str]] = {
    list: {*dir(list)} - {*dir(tuple), "copy"},
    dict: {*dir(dict)} - {*dir(MappingProxyType), "fromkeys"},
    set: {*dir(set)} - {*dir(frozenset)},
    Path: {name for name in dir(Path) if not name.startswith("is_")} - {*dir(PurePath), *_READS_A_PATH.split()},
}
_CONFIGURES_A_LOGGER = ("setLevel", "addHandler", "removeHandler", "addFilter", "removeFilter", "handlers")
_NEW_VALUES = (ast.Constant, ast.JoinedStr, ast.BinOp, ast.List, ast.Dict, ast.Set, ast.Tuple)
_COMPREHENSIONS = (ast.ListComp, ast.DictComp, ast.SetComp)
_COPIES = ("copy", "deepcopy", "model_copy", "model_dump", "loads", "sorted", "split", "splitlines")


@dataclass(frozen=True)
class Change:
    # As the source spells it.
    target: str
    # It matters only if trials share a value of one of these types. With none, it always does.
    kinds: tuple[type, ...] = ()
    # It sets an attribute of a method's `self`, which matters only if trials share an object with that method.
    is_to_self: bool = False


class Changes:
    def __init__(self, source: Source, self_name: str | None, names_a_class: Callable[[ast.expr], bool]) -> None:
        self._source = source
        self._self_name = self_name
        self._names_a_class = names_a_class

    def __iter__(self) -> Iterator[Change]:
        for node in self._source.parents:
            match node:
                case ast.Global(names):
                    yield from (Change(f"the global {name}") for name in names if self._is_assigned(name))
                case ast.Nonlocal(names):
                    yield from (Change(name) for name in names if name in self._source.outer_names)
                case ast.Attribute(holder, _, ast.Store() | ast.Del()) if not self._is_new(holder):
                    yield Change(ast.unparse(node), is_to_self=self._is_self(holder))
                case ast.Subscript(holder, _, ast.Store() | ast.Del()) if not self._is_new(holder):
                    yield Change(ast.unparse(holder), (dict, list))
                case ast.AugAssign(target, _, value) if not isinstance(value, ast.Constant | ast.JoinedStr):
                    if not self._is_new(target):
                        yield Change(ast.unparse(target), (list, set, dict))
                case ast.Attribute():
                    yield from self._by_method(node)

    def _by_method(self, node: ast.Attribute) -> Iterator[Change]:
        """Called or not: a method that is handed on, as in `on_reply=seen.append`, will be."""
        kinds = tuple(kind for kind, names in _CHANGING_METHODS.items() if node.attr in names)
        if node.attr in _CONFIGURES_A_LOGGER:
            yield Change(ast.unparse(node.value))
        elif kinds == (Path,):
            if self._may_write(node) and not self.is_temporary(node.value):
                yield Change(f"the file {ast.unparse(node.value)}", kinds)
        elif kinds and not node.attr.startswith("_") and not self._is_new(node.value):
            yield Change(ast.unparse(node.value), kinds)

    def _may_write(self, node: ast.Attribute) -> bool:
        if (call := self._source.call_of(node)) is None:
            return not node.attr.startswith("_")
        if node.attr == "open":
            return not opens_to_read(call, 0)
        # Strings, dates and containers have methods of these names, with other arguments.
        return len(call.args) == 1 if node.attr in ("replace", "copy") else True

    def is_temporary(self, node: ast.expr | None, depth: int = 5) -> bool:
        """Whether it is a path below the trial's own `tmp_path`."""
        match node:
            case ast.BinOp(left, ast.Div()) | ast.Call(ast.Attribute(left, "joinpath" | "with_suffix")):
                return self.is_temporary(left, depth)
            case ast.Name(name) if depth and self._source.is_local(name):
                given = self._source.bindings.get(name, [None])
                is_the_fixture = name == "tmp_path" and given == [None]
                return is_the_fixture or all(self.is_temporary(each, depth - 1) for each in given)
        return False

    def _is_new(self, node: ast.expr | None, depth: int = 5) -> bool:
        """Whether this very object was made here. What it holds may not have been."""
        match node:
            case ast.Name(name) if depth and self._source.is_local(name):
                return all(self._is_new(each, depth - 1) for each in self._source.bindings.get(name, [None]))
            case ast.Call(ast.Name(name) | ast.Attribute(_, name) as called):
                return name in _COPIES or self._names_a_class(called)
            case ast.Subscript(_, ast.Slice()):
                return True
        return isinstance(node, _NEW_VALUES + _COMPREHENSIONS)

    def _is_self(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and node.id == self._self_name and self._source.bindings[node.id] == [None]

    def _is_assigned(self, name: str) -> bool:
        stores = (node for node in self._source.parents if isinstance(node, ast.Name) and node.id == name)
        return name in self._source.imports or any(not isinstance(node.ctx, ast.Load) for node in stores)


def is_changing_method(name: str) -> bool:
    return any(name in names for names in _CHANGING_METHODS.values())


def opens_to_read(call: ast.Call, position_of_mode: int) -> bool:
    modes = [*call.args[position_of_mode:][:1], *(each.value for each in call.keywords if each.arg in ("mode", None))]
    return all(isinstance(mode, ast.Constant) and mode.value in ("r", "rb", "rt") for mode in modes)
