"""The entries of a cassette in format 1, which keeps that format until it gets a new one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path

from trialrun._cassettes.packing import Packer, points_elsewhere, unpack
from trialrun._cassettes.stored import (
    CALLER_FIELDS,
    DAMAGE,
    ENTRY_FIELDS,
    Entries,
    Slot,
    StoredEntry,
    check_types,
    damaged,
    response_from_json,
)
from trialrun._core.jsonish import JsonObject
from trialrun._protocols.responses import Response


class Format1Entry(StoredEntry):
    def __init__(self, fields: JsonObject, whole: Callable[[], JsonObject]) -> None:
        self.fields = fields
        self._whole = whole

    def whole(self) -> JsonObject:
        return self._whole()

    def response(self, request: JsonObject | None = None) -> Response:
        stored = self.fields["response"]
        if "'$" in (text := repr(stored)):
            stored = self.whole()["response"] if points_elsewhere(text) else unpack([stored])[0]
        return response_from_json(stored)


def read_entries(path: Path, listed: list[JsonObject]) -> Entries:
    unpacked: list[JsonObject] = []

    def whole(position: int) -> JsonObject:
        if not unpacked:
            try:
                entries = unpack(listed)
                for entry in entries:
                    response_from_json(entry["response"])
                    check_types(entry, ENTRY_FIELDS | CALLER_FIELDS)
            except DAMAGE as error:
                raise damaged(path, error) from None
            unpacked[:] = entries
        return unpacked[position]

    stored: Entries = {}
    for position, entry in enumerate(listed):
        check_types(entry, ENTRY_FIELDS)
        slot = Slot(entry["key"], entry["trial"], entry["occurrence"])
        stored[slot] = Format1Entry(entry, functools.partial(whole, position))
    return stored


def pack_entries(entries: Entries) -> list[JsonObject]:
    packer = Packer()
    return [packer.pack(entry.whole() | slot._asdict()) for slot, entry in entries.items()]
