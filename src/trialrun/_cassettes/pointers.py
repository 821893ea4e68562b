"""Format 2's pointers to what an earlier request of the same file holds.

They name a value by its hash, so a merge that adds or moves entries cannot turn one to another value. A reply has none.
"""

from __future__ import annotations

import hashlib
import json
from typing import Any

from trialrun._core.jsonish import JsonObject

# Anything shorter reads better repeated than pointed to.
_WORTH_A_POINTER = 100
_canonical = json.JSONEncoder(separators=(",", ":"), sort_keys=True).encode
_OPAQUE = frozenset(("$lines", "$shared", "$lost"))


class Pointers:
    """Give it a file's requests in order, either all to `pack` or all to `unpack`."""

    def __init__(self) -> None:
        self._values: dict[str, Any] = {}
        self._list_starts: dict[str, tuple[list[Any], int]] = {}

    def pack(self, request: JsonObject) -> JsonObject:
        return {name: self._pack(value) for name, value in request.items()}

    def unpack(self, packed: JsonObject) -> JsonObject:
        return {name: self._unpack(value) for name, value in packed.items()}

    def _pack(self, value: Any) -> Any:
        if isinstance(value, list) and value and isinstance(value[0], dict):
            # Each turn of a conversation repeats all before it. A pointer per message would still grow quadratically.
            texts, starts = _starts(value)
            known = next((n for n in range(len(value), 1, -1) if starts[n - 1] in self._list_starts), 0)
            if known and not _is_in_the_same_order(self._list_starts[starts[known - 1]][0][:known], value[:known]):
                known = 0
            rest = [self._once(item, text) for item, text in zip(value[known:], texts[known:], strict=True)]
            self._note_starts(value, starts, known)
            return {"$extends": starts[known - 1], "first": known, "then": rest} if known else rest
        if (once := self._once(value, _canonical(value))) is value and _is_plain_object(value):
            return self.pack(value)
        return once

    def _once(self, value: Any, text: str) -> Any:
        # A piece's name is shown wherever it is used.
        if len(text) < _WORTH_A_POINTER or (len(text) < 2 * _WORTH_A_POINTER and '"$shared"' in text):
            return value
        if (name := _name(text)) in self._values and _is_in_the_same_order(self._values[name], value):
            return {"$same": name}
        self._values.setdefault(name, value)
        return value

    def _unpack(self, value: Any) -> Any:
        if isinstance(value, dict) and "$extends" in value:
            earlier, count = self._list_starts.get(value["$extends"], ([{"$lost": value["$extends"]}], 1))
            return self._unpack_list(earlier[:count], value["then"])
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return self._unpack_list([], value)
        return self._unpack_item(self.unpack(value) if _is_plain_object(value) and "$same" not in value else value)

    def _unpack_list(self, start: list[Any], rest: list[Any]) -> list[Any]:
        items = [*start, *map(self._unpack_item, rest)]
        self._note_starts(items, _starts(items)[1], len(start))
        return items

    def _unpack_item(self, value: Any) -> Any:
        if isinstance(value, dict) and "$same" in value:
            return self._values.get(value["$same"], {"$lost": value["$same"]})
        self._once(value, _canonical(value))
        return value

    def _note_starts(self, items: list[Any], starts: list[str], known: int) -> None:
        for count in range(known + 1, len(items) + 1):
            self._list_starts.setdefault(starts[count - 1], (items, count))


def _is_in_the_same_order(one: Any, other: Any) -> bool:
    """A name ignores the order of keys, which a formatter may change. But a model fills a schema in that order."""
    return json.dumps(one) == json.dumps(other)


def _is_plain_object(value: Any) -> bool:
    return isinstance(value, dict) and _OPAQUE.isdisjoint(value)


def _starts(items: list[Any]) -> tuple[list[str], list[str]]:
    """Each item as text, and a name for the list up to each."""
    texts, names, running = list(map(_canonical, items)), [], hashlib.sha256()
    for text in texts:
        running.update(f"{text}\n".encode())
        names.append(running.hexdigest()[:16])
    return texts, names


def _name(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
