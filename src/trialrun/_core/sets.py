"""Serialising data so that its sets come out in the same order in every process.

Earlier releases left most sets in the process's own order. Their recordings still match through `as_released`.
"""

from __future__ import annotations

import copy
import dataclasses
import re
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import GeneratorType
from typing import Any, TypeVar

from trialrun._core.jsonish import to_json

T = TypeVar("T")

_SCALARS = frozenset((str, int, float, bool, bytes, type(None)))
_MOST_TEXTS = 512
_lock = threading.Lock()
# Today's text, and the released one.
_texts: dict[str, str] = {}
# The same for defaults in schemas, by today's JSON. A schema may be made once and sent all run, so none is dropped.
_defaults: dict[str, Any] = {}


def in_order(value: object, serialise: Callable[[Any], T], *, is_default: bool = False) -> T:
    """`serialise(value)`, which is text or JSON data, as it would be if every set in `value` were sorted."""
    walk = _Walk()
    try:
        ordered = walk.copy(value)
    except Exception:
        # Too deep, or the user's own code raised. If that matters, serialising says so in the caller's terms.
        return serialise(value)
    result = serialise(ordered)
    if walk.computed:
        result = _with_computed(result, walk.computed)
    if walk.has_sets and not walk.has_iterators:
        _remember(result, serialise(value), is_default)
    return result


def as_released(value: Any) -> Any:
    """JSON data with its sets spelt as earlier releases did. It is the same object if that changes nothing."""
    if not _texts and not _defaults:
        return value
    with _lock:
        texts, defaults = dict(_texts), dict(_defaults)
    for today, default in defaults.items():
        # A schema is also sent as text, and a strict one has its defaults in its descriptions.
        texts |= {f"{name}: {today}": f"{name}: {to_json(default)}" for name in ('"default"', "default")}
    # A judge gets a tool's result inside the JSON of a transcript.
    texts = {to_json(today)[1:-1]: to_json(released)[1:-1] for today, released in texts.items()} | texts

    def put_back(name: object, item: Any) -> Any:
        if name == "default" and defaults and (today := to_json(item)) in defaults:
            return defaults[today]
        if isinstance(item, str) and (held := [text for text in texts if text in item]):
            longest_first = "|".join(map(re.escape, sorted(held, key=len, reverse=True)))
            released = re.sub(longest_first, lambda match: texts[match[0]], item)
            return item if released == item else released
        return item

    return _edited(value, put_back)


def _remember(today: object, released: object, is_default: bool) -> None:
    text, released_text = (each if isinstance(each, str) else to_json(each) for each in (today, released))
    with _lock:
        if is_default:
            if text != released_text:
                _defaults[to_json(today)] = released
            return
        _texts.pop(text, None)
        # Even if they are equal, so that no shorter text is put back inside this one.
        _texts[text] = released_text
        if len(_texts) > _MOST_TEXTS:
            del _texts[next(iter(_texts))]


def _edited(value: Any, edit: Callable[[object, Any], Any], name: object = None) -> Any:
    if (edited := edit(name, value)) is not value:
        return edited
    if isinstance(value, dict):
        fields = {key: _edited(item, edit, key) for key, item in value.items()}
        return fields if _differ(value.values(), fields.values()) else value
    if isinstance(value, list):
        items = [_edited(item, edit) for item in value]
        return items if _differ(value, items) else value
    return value


def _differ(old: Iterable[object], new: Iterable[object]) -> bool:
    return any(before is not after for before, after in zip(old, new, strict=True))


def _with_computed(plain: Any, computed: dict[tuple[object, str], Any]) -> Any:
    names = {name for name, _ in computed}
    return _edited(plain, lambda name, item: computed.get((name, to_json(item)), item) if name in names else item)


class _Walk:
    """Copies what holds a set, and nothing else. Sorting afterwards would undo an order that a serializer chose."""

    def __init__(self) -> None:
        self.has_sets = False
        # They can be serialised only once.
        self.has_iterators = False
        # A computed field makes a new set each time, so it is replaced in the result, by its name and its JSON.
        self.computed: dict[tuple[object, str], Any] = {}
        # With the original, which keeps its id from being used again.
        self._copies: dict[int, tuple[object, object]] = {}

    def copy(self, value: Any) -> Any:
        if type(value) in _SCALARS:
            return value
        if id(value) not in self._copies:
            self._copies[id(value)] = value, value
            self._copies[id(value)] = value, self._copy(value)
        return self._copies[id(value)][1]

    def _copy(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, set | frozenset):
            return self._set(value) if kind.__iter__ in (set.__iter__, frozenset.__iter__) else value
        if isinstance(value, list | tuple | deque):
            items = [self.copy(item) for item in value]
            return getattr(kind, "_make", kind)(items) if _differ(value, items) else value
        if isinstance(value, dict):
            return self._changed(value, value.items(), lambda twin, key, item: twin.__setitem__(key, item))
        if isinstance(value, Iterator):
            self.has_iterators = True
            return (self.copy(item) for item in value) if kind in (GeneratorType, map, filter) else value
        if hasattr(kind, "__pydantic_fields_set__"):
            names = [*vars(value), "__pydantic_extra__"]
        elif dataclasses.is_dataclass(kind):
            names = [field.name for field in dataclasses.fields(kind)]
        else:
            return value
        self._note_computed(value)
        return self._changed(value, [(name, getattr(value, name, None)) for name in names], object.__setattr__)

    def _set(self, value: set[Any] | frozenset[Any]) -> object:
        self.has_sets = True
        items = sorted(map(self.copy, value), key=_rank)
        ordered = _SortedSet(items) if isinstance(value, set) else _SortedFrozenSet(items)
        ordered.items = items
        return ordered

    def _changed(self, value: T, parts: Iterable[tuple[Any, object]], put: Callable[[Any, Any, Any], object]) -> T:
        changes = [(key, new) for key, old in parts if (new := self.copy(old)) is not old]
        twin = copy.copy(value) if changes else value
        for key, new in changes:
            put(twin, key, new)
        return twin

    def _note_computed(self, record: object) -> None:
        decorators = getattr(type(record), "__pydantic_decorators__", None)
        for name, field in decorators.computed_fields.items() if decorators else ():
            value = getattr(record, name)
            if (ordered := self.copy(value)) is not value:
                for by_alias in (True, False):
                    text, plain = to_json(_plain(value, by_alias)), _plain(ordered, by_alias)
                    self.computed |= {(name, text): plain, (field.info.alias or name, text): plain}


class _SortedSet(set[Any]):
    items: list[Any]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def __repr__(self) -> str:
        return f"{{{repr(self.items)[1:-1]}}}" if self else "set()"


class _SortedFrozenSet(frozenset[Any]):
    items: list[Any]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def __repr__(self) -> str:
        return f"frozenset({{{repr(self.items)[1:-1]}}})" if self else "frozenset()"


def _rank(item: object) -> tuple[int, Any]:
    if isinstance(item, int | float) and item == item:
        return 0, item
    if isinstance(item, str):
        return 1, item
    try:
        return 2, to_json(_plain(item))
    except ValueError:
        return 3, repr(item)


def _plain(value: object, by_alias: bool = True) -> Any:
    import pydantic_core

    return pydantic_core.to_jsonable_python(value, by_alias=by_alias, fallback=str)
