"""The entries of a cassette in format 2, or of its log.

Most replays unpack nothing, so the modules for that are imported on first use.
"""

from __future__ import annotations

import functools
import itertools
import json
import re
import threading
import zlib
from collections.abc import Iterable
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING

from trialrun._cassettes.pieces import BrokenPiece, Pieces, name_of, pieces_beside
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
from trialrun._runtime.reporting import doubt, warn

if TYPE_CHECKING:
    from trialrun._cassettes.pointers import Pointers

_FIELDS = ENTRY_FIELDS | CALLER_FIELDS | {"response": (dict, NoneType), "ms": (int, float, NoneType)}
# In canonical JSON, and as a file is laid out.
pieces_named = re.compile(r'"\$shared": ?"([^"]*)"').findall
ENTRY_START, _ENTRY_END = b"\n    {\n", b"\n    }"
# Sorted, so that a formatter may lay a file out as it likes.
canonical = json.JSONEncoder(separators=(",", ":"), sort_keys=True, check_circular=False).encode
_UNPACKING = threading.Lock()
_ALTERED = (
    "Cannot read the cassette {path}: the entry with the key {key} is not as it was recorded. It was left as it is. "
    "Record again with --llm-mode=record."
)
_EDITED = (
    "In {path}, the entry with the key {key} is not as it was recorded. It was edited, or a merge mixed two "
    "recordings, so its reply may not be the model's answer to its request. Record again with --llm-mode=record, or "
    'set the "check" of that entry to null if you meant the edit.'
)
_BROKEN = "The shared content {piece} is {why}, and the cassette {path} needs it."
_BROKEN_REMEDY = (
    "Restore it from version control, or record again with --llm-mode=record. If it was recorded elsewhere, commit "
    "the by-content folder there."
)


def checksum(text: bytes) -> str:
    return f"{zlib.crc32(text):08x}"


class Source:
    """The entries of one file, in order, as a pointer needs those before it.

    With `keeps_edits`, one that does not have its checksum is read all the same, and doubted when it is replayed.
    """

    _pieces: Pieces | None = None
    _pointers: Pointers | None = None

    def __init__(self, path: Path, *, keeps_edits: bool = False) -> None:
        self.path = path
        self._keeps_edits = keeps_edits
        self.piece_names: set[str] = set()
        # The keys of entries that do not have their checksum, and were left out.
        self.altered: list[str] = []
        self._listed: list[JsonObject] = []
        self._requests: list[JsonObject] = []

    def read(self, listed: list[JsonObject], content: bytes = b"") -> Entries:
        """Where the file's `content` has an entry byte for byte as it was written, that saves encoding it again."""
        entries: Entries = {}
        texts = itertools.chain(content.split(_ENTRY_END), itertools.repeat(b""))
        for fields, text in zip(listed, texts, strict=False):
            check, text = fields.pop("check", None), text.partition(ENTRY_START)[2]
            is_edited = False
            if check is None or not text or check[8:] != f"{zlib.crc32(text[:-9]):08x}":
                text = canonical(fields).encode()
                if (is_edited := not self._is_intact(fields, text, check)) and not self._keeps_edits:
                    self.altered.append(fields["key"])
                    continue
            slot = Slot(fields["key"], fields["trial"], fields["occurrence"])
            entries[slot] = entry = Format2Entry(fields, self, len(self._listed), text)
            entry.is_edited = is_edited
            self._listed.append(fields)
        return entries

    def _is_intact(self, fields: JsonObject, text: bytes, check: str | None) -> bool:
        if check is not None and check[:8] == checksum(text):
            return True
        check_types(fields, _FIELDS)
        if "response" in fields and (check is None or self._keeps_edits):
            response_from_json(fields["response"])
        return check is None

    def refuse_altered(self) -> None:
        """Record mode is the way to replace them."""
        if current_config().mode != "record":
            raise CassetteError(_ALTERED.format(path=self.path, key=self.altered[0]))

    def pieces(self) -> Pieces:
        if self._pieces is None:
            self._pieces = pieces_beside(self.path)
        return self._pieces

    def request(self, position: int) -> JsonObject:
        from trialrun._cassettes.pointers import Pointers

        with _UNPACKING:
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
    is_edited = _has_pointers = _reply_is_packed = False

    def __init__(self, fields: JsonObject, source: Source, position: int, text: bytes) -> None:
        self.fields = fields
        self.source = source
        self._position = position
        if b"$" in text:
            self._has_pointers = b'"$same"' in text or b'"$extends"' in text
            self._reply_is_packed = b'"$' in text.partition(b'"response":')[2]
            if b'"$shared"' in text:
                self._piece_names = pieces_named(text.decode())
                source.piece_names |= {*self._piece_names}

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
        if self.is_edited:
            doubt(_EDITED.format(path=shown(self.source.path), key=self.fields["key"]))
        if self.source.piece_names:
            self._verify_pieces(request)
        if self._reply_is_packed:
            from trialrun._cassettes.sharing import expand

            stored = expand(stored, self.source.pieces, self._refuse)
        return response_from_json(stored)

    def _verify_pieces(self, request: JsonObject | None) -> None:
        """A reply could do without its request's, but the next miss could then not be explained."""
        pieces, names = self.source.pieces(), self._piece_names
        if self._has_pointers and not self.source.has_all_pieces:
            names = pieces_named(canonical(self.standalone()))
        for name in names:
            try:
                pieces.use(name)
            except BrokenPiece as broken:
                self._mend(broken, request)

    def _mend(self, broken: BrokenPiece, request: JsonObject | None) -> None:
        from trialrun._cassettes.sharing import contents_of

        sent = redact_json(request, numbers=False) if current_config().mode != "replay" else None
        content = next((each for each in contents_of(sent) if name_of(each) == broken.path.name), None)
        if content is None:
            self._refuse(broken)
        else:
            self.source.pieces().mend(content)
            self.source.pieces().use(broken.path.name)

    def _refuse(self, broken: BrokenPiece) -> None:
        message = _BROKEN.format(piece=broken.path, why=broken.why, path=self.source.path)
        raise CassetteError(f"{message} {_BROKEN_REMEDY}") from None

    def _do_without(self, broken: BrokenPiece) -> None:
        """An entry that is not being replayed must not keep a run from recording its successor."""
        if (mode := current_config().mode) == "replay":
            self._refuse(broken)
        elif mode == "auto":
            warn(_BROKEN.format(piece=shown(broken.path), why=broken.why, path=shown(self.source.path)))
