"""The entries of a cassette in format 2, or of its log.

Most replays need neither shared content nor pointers, so the modules for those are imported on first use.
"""

from __future__ import annotations

import functools
import json
import re
import threading
import zlib
from collections.abc import Iterable
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING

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
from trialrun._core.errors import CassetteError
from trialrun._core.jsonish import JsonObject
from trialrun._core.redaction import redact_json
from trialrun._protocols.responses import Response
from trialrun._runtime.context import current_config
from trialrun._runtime.files import shown
from trialrun._runtime.reporting import warn

if TYPE_CHECKING:
    from trialrun._cassettes.pieces import BrokenPiece, Pieces
    from trialrun._cassettes.pointers import Pointers

_FIELDS = ENTRY_FIELDS | CALLER_FIELDS | {"response": (dict, NoneType), "ms": (int, float, NoneType)}
_REFERENCE = r'"\$shared":"([^"]*)"'
# Sorted, so that a formatter may lay a file out as it likes.
canonical = json.JSONEncoder(separators=(",", ":"), sort_keys=True, check_circular=False).encode
_ALTERED = (
    "Cannot read the cassette {path}: the entry with the key {key} is not as it was recorded. It was edited, or a "
    "merge mixed two recordings, so its reply may not be the model's answer to its request. It was left as it is. "
    "Restore it from version control, or record again with --llm-mode=record. To keep an edit that you meant, set "
    'the "check" of that entry to null.'
)
_BROKEN = "The shared content {piece} is {why}, and the cassette {path} needs it."
_BROKEN_REMEDY = (
    "Restore it from version control, or record again with --llm-mode=record. If it was recorded elsewhere, commit "
    "the by-content folder there."
)


def checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"


def pieces_named(text: str) -> list[str]:
    """In canonical JSON."""
    return re.findall(_REFERENCE, text) if '"$shared"' in text else []


class Source:
    """The entries of one file, in order, as a pointer needs those before it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.piece_names: set[str] = set()
        # The keys of entries that do not have their checksum, and were left out.
        self.altered: list[str] = []
        self._listed: list[JsonObject] = []
        self._requests: list[JsonObject] = []
        self._pointers: Pointers | None = None
        self._pieces: Pieces | None = None
        self._lock = threading.Lock()

    def read(self, listed: Iterable[JsonObject]) -> Entries:
        entries: Entries = {}
        for fields in listed:
            check = fields.pop("check", None)
            text = canonical(fields)
            if check != checksum(text):
                check_types(fields, _FIELDS)
                if check is not None:
                    self.altered.append(fields["key"])
                    continue
                if "response" in fields:
                    response_from_json(fields["response"])
            entry = Format2Entry(fields, self, len(self._listed), text)
            entries[Slot(fields["key"], fields["trial"], fields["occurrence"])] = entry
            self._listed.append(fields)
        return entries

    def refuse_altered(self) -> None:
        """Record mode is the way to replace them."""
        if current_config().mode != "record":
            raise CassetteError(_ALTERED.format(path=self.path, key=self.altered[0]))

    def pieces(self) -> Pieces:
        if self._pieces is None:
            from trialrun._cassettes.pieces import pieces_beside

            self._pieces = pieces_beside(self.path)
        return self._pieces

    def request(self, position: int) -> JsonObject:
        from trialrun._cassettes.pointers import Pointers

        with self._lock:
            self._pointers = self._pointers or Pointers()
            for fields in self._listed[len(self._requests) : position + 1]:
                self._requests.append(self._pointers.unpack(fields["request"]))
            return self._requests[position]

    @functools.cached_property
    def has_all_pieces(self) -> bool:
        return all(map(self.pieces().has, list(self.piece_names)))


class Format2Entry(StoredEntry):
    _whole: JsonObject | None = None
    _piece_names: Iterable[str] = ()

    def __init__(self, fields: JsonObject, source: Source, position: int, text: str) -> None:
        self.fields = fields
        self.source = source
        self._position = position
        self._has_pointers = '"$same"' in text or '"$extends"' in text
        self._reply_is_packed = '"$' in text.partition('"response":')[2]
        if '"$shared"' in text:
            self._piece_names = pieces_named(text)
            source.piece_names.update(self._piece_names)

    def standalone(self) -> JsonObject:
        """Its fields with no pointer to another entry. Shared content stays where it is."""
        try:
            return self.fields | {"request": self.source.request(self._position)} if self._has_pointers else self.fields
        except DAMAGE as error:
            raise damaged(self.source.path, error) from None

    def whole(self) -> JsonObject:
        from trialrun._cassettes.sharing import expand_entry

        if self._whole is None:
            try:
                self._whole = expand_entry(self.standalone(), self.source.pieces, self._do_without)
            except DAMAGE as error:
                raise damaged(self.source.path, error) from None
        return self._whole

    def response(self, request: JsonObject | None = None) -> Response:
        stored = self.fields["response"]
        if self.source.piece_names:
            self._verify_pieces(request)
        if self._reply_is_packed:
            from trialrun._cassettes.sharing import expand

            stored = expand(stored, self.source.pieces, self._refuse)
        return response_from_json(stored)

    def _verify_pieces(self, request: JsonObject | None) -> None:
        """A reply could do without its request's, but the next miss could then not be explained."""
        from trialrun._cassettes.pieces import BrokenPiece, name_of
        from trialrun._cassettes.sharing import contents_of

        pieces, names = self.source.pieces(), self._piece_names
        if self._has_pointers and not self.source.has_all_pieces:
            names = pieces_named(canonical(self.standalone()))
        for name in names:
            try:
                pieces.get(name)
            except BrokenPiece as broken:
                sent = redact_json(request, numbers=False) if current_config().mode != "replay" else None
                content = next((each for each in contents_of(sent) if name_of(each) == name), None)
                if content is None:
                    self._refuse(broken)
                else:
                    pieces.mend(content)
            pieces.note_use(name)

    def _refuse(self, broken: BrokenPiece) -> None:
        message = _BROKEN.format(piece=broken.path, why=broken.why, path=self.source.path)
        raise CassetteError(f"{message} {_BROKEN_REMEDY}") from None

    def _do_without(self, broken: BrokenPiece) -> None:
        """An entry that is not being replayed must not keep a run from recording its successor."""
        if (mode := current_config().mode) == "replay":
            self._refuse(broken)
        elif mode == "auto":
            warn(_BROKEN.format(piece=shown(broken.path), why=broken.why, path=shown(self.source.path)))
