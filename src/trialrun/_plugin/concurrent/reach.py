"""Everything that a trial can reach, and what among it is not known to be safe.

Trials can affect each other only through what exists before they start, or through the world outside the process. So
every library name that they reach must be listed as safe, and every value that they share must be one that cannot
change, or plain data of a type that none of their code changes in a value it did not make.
"""

from __future__ import annotations

import functools
import gc
import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from types import BuiltinFunctionType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from trialrun._plugin.concurrent import known
from trialrun._plugin.concurrent.changes import Change
from trialrun._plugin.concurrent.source import source_of
from trialrun._plugin.concurrent.uses import NotImported, Uses

_SCALARS = frozenset({str, int, float, bool, bytes, type(None)})
_CONTAINERS = (list, dict, set, tuple, frozenset, MappingProxyType)
_CACHE = type(functools.cache(len))
_UNKNOWN = "which is not known to be safe"


@dataclass(frozen=True)
class Finding:
    reason: str
    # Not even the author's word can make it work.
    is_final: bool = False


@dataclass(frozen=True)
class _Way:
    """How a value was reached."""

    user: str
    spelling: str
    is_only_read: bool = False
    sent_with: str | None = None
    # In the private parts of an object that is safe, where only the code that it was given is of interest.
    is_internal: bool = False


class Reach:
    def __init__(self) -> None:
        self.awaits_an_import = False
        self._function_names: set[str] = set()
        self._queue: deque[tuple[Any, _Way]] = deque()
        # It holds each value, so that no other takes its id.
        self._seen: dict[tuple[int, bool, bool, str | None], object] = {}
        self._read: set[FunctionType] = set()
        self._findings: list[Finding] = []
        self._changes: list[tuple[FunctionType, Change]] = []
        self._shared: list[tuple[type, _Way]] = []
        self._attributes: set[str] = set()
        # Members of the project's classes that no code has named so far.
        self._unnamed: dict[str, list[tuple[object, _Way]]] = {}

    def add(self, value: object, spelling: str) -> None:
        """Code that trials run, or a value that they share."""
        self._push([value], _Way("it", spelling))

    def add_copied(self, value: Any, spelling: str) -> None:
        """A value whose lists and dicts are copied for each trial."""
        if type(value) not in (list, dict):
            self.add(value, spelling)
            return
        for part in value.values() if type(value) is dict else value:
            if type(part) not in _SCALARS:
                self.add_copied(part, spelling)

    def reaches(self, value: object) -> bool:
        self.unknowns()
        return any(each is value for each in self._seen.values())

    def unknowns(self) -> list[Finding]:
        while self._queue:
            self._visit(*self._queue.popleft())
        return self._findings

    def findings(self) -> list[Finding]:
        return [*self.unknowns(), *self._conflicts()]

    def _conflicts(self) -> Iterator[Finding]:
        exposed = [
            each for each in self._shared if not each[1].is_only_read or each[1].sent_with in self._function_names
        ]
        for function, change in self._changes:
            name = function.__code__.co_qualname
            if change.is_to_self:
                is_construction = function.__name__ in ("__init__", "__post_init__")
                ways = [way for kind, way in self._shared if not is_construction and _may_have(kind, function)]
            elif change.kinds:
                ways = [way for kind, way in exposed if issubclass(kind, change.kinds)]
            else:
                yield Finding(f"{name} changes {change.target}")
                continue
            if ways and (change.kinds == (Path,) or any(way.spelling == change.target for way in ways)):
                yield Finding(f"{name} changes {change.target}, which its trials share")
            elif ways:
                yield Finding(f"{name} changes {change.target}, and its trials share {ways[0].spelling}")

    def _push(self, values: Iterable[object], way: _Way) -> None:
        for value in values:
            key = (id(value), way.is_only_read, way.is_internal, way.sent_with)
            if type(value) not in _SCALARS and key not in self._seen:
                self._seen[key] = value
                self._queue.append((value, way))

    def _visit(self, value: Any, way: _Way) -> None:
        """By `type`, as `isinstance` would wake a lazy proxy and believe a mock."""
        kind = type(value)
        if kind in _CONTAINERS or value is os.environ:
            self._share(dict if value is os.environ else kind, way)
            self._push([*value, *value.values()] if kind in (dict, MappingProxyType) else value, way)
        elif kind is FunctionType:
            self._visit_function(value, way)
        elif issubclass(kind, type):
            self._visit_class(value, way)
        elif (parts := _wrapped_code(value)) is not None:
            self._push(parts, way)
        elif kind is _CACHE:
            self._visit_cache(value, way)
        elif kind is BuiltinFunctionType:
            owner = value.__self__
            is_free = owner is None or issubclass(type(owner), ModuleType)
            if not (known.is_safe_code(value) if is_free else _is_safe_owner(owner)):
                self._unknown(value, way)
        else:
            self._visit_object(value, way)

    def _visit_object(self, value: Any, way: _Way) -> None:
        kind = type(value)
        if kind is NotImported:
            self.awaits_an_import = True
            self._findings.append(Finding(f"{way.user} imports {value.name} as it runs, {_UNKNOWN}"))
        elif issubclass(kind, PurePath):
            self._share(Path, replace(way, is_only_read=False))
        elif known.is_projects(kind) or known.is_record(kind):
            self._share(kind, replace(way, is_internal=False))
            self._push([kind] * known.is_projects(kind), way)
            self._push(_fields(value), replace(way, is_internal=False, is_only_read=False))
        elif known.is_our_holder(kind) or (way.is_internal and known.is_our_plumbing(kind.__module__)):
            self._push(gc.get_referents(value), replace(way, is_internal=True))
        elif way.is_internal and not callable(value) and not known.is_within(kind.__module__, "trialrun"):
            return
        elif not known.is_unchanging(kind) and not known.is_listed(value, way.spelling.rpartition(".")[2]):
            self._unknown(value, way)

    def _visit_function(self, function: FunctionType, way: _Way) -> None:
        if known.is_projects(function):
            self._read_function(function)
        elif known.is_safe_code(function) or _is_safe_wrapper(function, way):
            self._push([*_closure(function), vars(function).get("__wrapped__")], replace(way, is_internal=True))
        else:
            self._unknown(function, way)

    def _read_function(self, function: FunctionType) -> None:
        if function in self._read:
            return
        self._read.add(function)
        name = function.__code__.co_qualname
        self._function_names.add(function.__name__)
        if (source := source_of(function.__code__)) is None:
            self._findings.append(Finding(f"the source of {name} cannot be read"))
            return
        uses = Uses(function, source)
        self._findings += [Finding(f"{name} uses {each}") for each in uses.puzzles()]
        if "getfixturevalue" in uses.attributes:
            self._findings.append(Finding(f"{name} asks for a fixture as it runs", is_final=True))
        self._changes += [(function, change) for change in uses.changes]
        for use in uses:
            self._push([use.value], _Way(name, use.spelling, use.is_only_read, use.sent_with))
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        self._push(defaults, _Way(name, f"a default argument of {name}"))
        attached = [value for key, value in vars(function).items() if key != "pytestmark" and key[0] != "_"]
        self._push(attached, _Way(name, f"an attribute of {name}"))
        self._attributes |= uses.attributes
        for attribute in sorted(uses.attributes):
            for member, way in self._unnamed.pop(attribute, ()):
                self._push([member], way)

    def _visit_class(self, kind: type, way: _Way) -> None:
        if not known.is_projects(kind):
            if issubclass(kind, PurePath):
                self._share(Path, replace(way, is_only_read=False))
            if not way.is_internal and not known.is_safe_code(kind):
                self._unknown(kind, way)
            return
        for base in (*kind.__bases__, type(kind)):
            self._push([base], _Way(kind.__qualname__, f"{base.__module__}.{base.__name__}", is_internal=base is type))
        # pydantic calls validators and factories that no code names.
        fields = getattr(kind, "__pydantic_fields__", {}).values()
        given = [part for each in fields for part in (each.default_factory, each.annotation, *_arguments(each))]
        self._push(given, _Way(kind.__qualname__, f"a field of {kind.__qualname__}", is_internal=True))
        for name, member in vars(kind).items():
            member_way = _Way(kind.__qualname__, f"{kind.__qualname__}.{name}")
            is_code = type(member) is FunctionType or _wrapped_code(member) is not None
            if name.startswith("__") and name.endswith("__"):
                if is_code:
                    self._push(_code_behind(member), replace(member_way, is_internal=True))
            elif type(member).__name__ in ("member_descriptor", "_tuplegetter"):
                continue
            elif name in self._attributes or (is_code and fields):
                self._push([member], member_way)
            else:
                self._unnamed.setdefault(name, []).append((member, member_way))

    def _visit_cache(self, cache: Any, way: _Way) -> None:
        """Trials would share what it returns. They would also all miss it, and record calls that no replay makes."""
        function = cache.__wrapped__
        if not known.is_projects(function):
            self._push([function], way)
            return
        source = source_of(function.__code__) if type(function) is FunctionType else None
        if source is None or not Uses(function, source).only_makes_a_client():
            self._findings.append(Finding(f"its trials share what the cached {way.spelling} returns"))
        self._push([function], way)

    def _share(self, kind: type, way: _Way) -> None:
        if not way.is_internal:
            self._shared.append((kind, way))

    def _unknown(self, value: Any, way: _Way) -> None:
        module, kind = known.module_of(value), type(value)
        if known.is_within(module, "pytest_check"):
            finding = Finding(f"{way.user} uses pytest-check, which keeps one list of failures", is_final=True)
        elif module == "sqlite3" and kind.__name__ in ("Connection", "Cursor"):
            finding = Finding(f"{way.spelling} holds an sqlite connection, which is tied to its thread", is_final=True)
        elif kind is FunctionType and hasattr(value, "__wrapped__"):
            finding = Finding(f"{way.spelling} has a decorator from {module}, {_UNKNOWN}")
            self._push([value.__wrapped__], way)
        elif issubclass(kind, type | ModuleType | FunctionType | BuiltinFunctionType | MethodType):
            finding = Finding(f"{way.user} uses {way.spelling}, {_UNKNOWN}")
        else:
            finding = Finding(f"its trials share the {kind.__name__} in {way.spelling}, {_UNKNOWN}")
        self._findings.append(finding)


def _wrapped_code(value: Any) -> list[object] | None:
    """What a method, a property or a partial stands for. None for anything else."""
    kind = type(value)
    if kind in (staticmethod, classmethod):
        return [value.__func__]
    if kind is property:
        return [value.fget, value.fset, value.fdel]
    if kind is functools.partial:
        return [value.func, *value.args, *value.keywords.values()]
    if kind is MethodType and (known.is_projects(value.__func__) or known.is_safe_code(value.__func__)):
        return [value.__func__, value.__self__]
    return None


def _code_behind(member: Any) -> Iterator[object]:
    """Of a special method. One that a library wrote, as for a dataclass, holds the project's default factories."""
    for part in _wrapped_code(member) or [member]:
        if known.is_projects(part) or known.is_projects(getattr(part, "__wrapped__", None)):
            yield part
        elif type(part) is FunctionType and part.__name__ == "__init__":
            yield from _closure(part)


def _is_safe_wrapper(function: FunctionType, way: _Way) -> bool:
    """What `contextmanager` or one of our decorators has made of a function."""
    module, is_inner = known.module_of(function), "<locals>" in function.__code__.co_qualname
    return (module == "contextlib" and is_inner) or (known.is_our_plumbing(module) and (is_inner or way.is_internal))


def _is_safe_owner(owner: Any) -> bool:
    """Of a built-in method that was set aside, as in `find = PATTERN.findall`."""
    return known.is_safe_code(owner) if isinstance(owner, type) else known.is_unchanging(type(owner))


def _may_have(kind: type, method: FunctionType) -> bool:
    """Whether `self` in the method could be an object of this class."""
    owner = method.__code__.co_qualname.rpartition(".")[0]
    return any(base.__qualname__ == owner or method in vars(base).values() for base in kind.__mro__)


def _arguments(field: Any) -> tuple[object, ...]:
    return getattr(field.annotation, "__args__", ())


def _closure(function: FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            yield cell.cell_contents


def _fields(value: Any) -> list[object]:
    """An object's attributes and items, without running any code of its class."""
    attributes: dict[str, object] = {}
    with suppress(AttributeError):
        attributes = object.__getattribute__(value, "__dict__")
    bookkeeping = [attributes, type(value)]
    with suppress(AttributeError):
        bookkeeping.append(object.__getattribute__(value, "__pydantic_fields_set__"))
    held = [each for each in gc.get_referents(value) if not any(each is other for other in bookkeeping)]
    return [*attributes.values(), *held]
