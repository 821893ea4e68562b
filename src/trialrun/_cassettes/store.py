"""One cassette file, and where it lives. docs/formats.md describes the format."""

from __future__ import annotations

import functools
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import NoneType
from typing import NamedTuple, get_args

from trialrun._cassettes.packing import Packer, lay_out, points_elsewhere, unpack
from trialrun._core.errors import CassetteError
from trialrun._core.jsonish import JsonObject, present, to_json, to_utf8
from trialrun._core.redaction import pattern_spans, redact
from trialrun._core.text import digest
from trialrun._protocols.payload import Framing, Payload
from trialrun._protocols.responses import Response
from trialrun._runtime.context import current_config
from trialrun._runtime.files import read_versioned_json, unreadable, write_atomically
from trialrun._runtime.locks import editing_alone

FORMAT = 1
# What reading a file that was edited or merged badly may raise.
DAMAGE = (LookupError, TypeError, ValueError, AttributeError, RecursionError)
_ENTRY_FIELDS: dict[str, tuple[type, ...]] = {
    "key": (str,),
    "trial": (int,),
    "occurrence": (int,),
    "protocol": (str,),
    "request": (dict,),
    "response": (dict,),
    "cost_usd": (int, float, NoneType),
    "ms": (int, float),
}
_PACKED_FIELDS: dict[str, tuple[type, ...]] = {"model": (str,), "callers": (list, NoneType)}
_OWNER_FIELDS: dict[str, tuple[type, ...]] = {"kind": (str,), "name": (str,)}
# The only headers that are stored. A list of those to leave out would miss the next provider's cookie.
_STORED_HEADERS = ("content-type", "location", "link", "etag")
_FRAMINGS: set[Framing] = set(get_args(Framing))
_UNREAD, _UNKNOWN = "unread", "unknown"
_REMEDY = "record again with --llm-mode=auto"
_WRITE_REMEDY = "Free some space or make the folder writable, or pass --llm-mode=replay or --llm-mode=live."
_SLUG_LENGTH = 48
_UNSAFE = re.compile(r"[^A-Za-z0-9_]+")


class Slot(NamedTuple):
    """What a recording answers: a request, in one trial, the first or a later time it is sent."""

    key: str
    trial: int
    occurrence: int


class Owner(NamedTuple):
    """`kind` is `test`, `fixture` or `named`."""

    kind: str
    name: str


class StoredEntry:
    """One recording. A replay needs only its response, so the rest stays packed until something asks for it."""

    def __init__(self, fields: JsonObject, whole: Callable[[], JsonObject] | None = None) -> None:
        # Numbers and short strings are never packed, so those can be read here.
        self.fields = fields
        self.whole = whole or (lambda: fields)
        self._is_packed = whole is not None

    def response(self) -> Response:
        stored = self.fields["response"]
        if self._is_packed and "'$" in (text := repr(stored)):
            stored = self.whole()["response"] if points_elsewhere(text) else unpack([stored])[0]
        return _response_from_json(stored)


class CassetteFile:
    def __init__(self, path: Path, owner: Owner) -> None:
        self.path = path
        self.owner = owner
        self.entries: dict[Slot, StoredEntry] = {}
        self._packer = Packer()
        self._written: list[tuple[StoredEntry, str]] = []
        self._seen: object = _UNREAD
        # A refresh in another thread would throw away an edit that is not saved yet.
        self._reading = threading.RLock()

    def load(self) -> None:
        """Read the file, unless that has been done."""
        with self._reading:
            if self._seen == _UNREAD:
                # Without its state, which a replay never needs. A refresh then reads it again.
                self.entries, self._seen = read_cassette(self.path)[1], _UNKNOWN

    def refresh(self) -> None:
        """Read the file again if something else has written it."""
        with self._reading:
            if (state := self._state()) != self._seen:
                self.entries = read_cassette(self.path)[1]
                self._seen = state

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Change `entries` in this block. What other threads, workers and runs have recorded meanwhile is kept."""
        with editing_alone(self.path), self._reading:
            self.refresh()
            before = list(self.entries.items())
            yield
            if list(self.entries.items()) != before:
                self._save()
                self._seen = self._state()

    def add(self, slot: Slot, entry: StoredEntry) -> None:
        """Keep a paid reply at once, in place of any in that slot."""
        with self.editing():
            # A new dict, as other trials may be reading the old one.
            self.entries = self.entries | {slot: entry}

    def settle(self) -> None:
        """A trial that may write has ended. Leave the file as it should be committed."""

    def borrow(self, other: Path) -> None:
        """Replay another owner's recordings, and write nothing."""
        with self._reading:
            self.entries = read_cassette(other)[1]

    def take_over(self, other: Path) -> None:
        """Move another owner's recordings here."""
        with self.editing():
            self.entries = read_cassette(other)[1]
        other.unlink()

    def _state(self) -> object:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _save(self) -> None:
        try:
            if self.entries:
                write_atomically(self.path, to_utf8(self._text()))
            else:
                self.path.unlink(missing_ok=True)
        except OSError as error:
            cause = error.strerror or error
            failure = CassetteError(f"Cannot write the cassette {self.path}: {cause}. {_WRITE_REMEDY}")
            # Every later reply would be paid for and lost.
            failure._fatal = f"a cassette could not be written: {cause}. {_WRITE_REMEDY}"
            # What is in memory is no longer what is on disk.
            self._seen = _UNREAD
            raise failure from None

    def _text(self) -> str:
        entries = list(self.entries.values())
        # The file is saved after every paid call. When that only added an entry, only the new one needs packing.
        unchanged = len(entries) >= len(self._written) and all(
            entry is written for entry, (written, _) in zip(entries, self._written, strict=False)
        )
        if not unchanged:
            self._packer, self._written = Packer(), []
        for entry in entries[len(self._written) :]:
            self._written.append((entry, lay_out(self._packer.pack(entry.whole()), "    ")))
        owner = to_json({"kind": self.owner.kind, "name": redact(self.owner.name)})
        listed = ",\n    ".join(text for _, text in self._written)
        return f'{{\n  "format": {FORMAT},\n  "owner": {owner},\n  "entries": [\n    {listed}\n  ]\n}}\n'


def response_to_json(response: Response) -> JsonObject:
    payload = response.payload
    headers = {name: redact(response.headers[name]) for name in _STORED_HEADERS if name in response.headers}
    stored = {"status": response.status, "headers": headers, payload.framing: payload.data}
    return stored | present(trailer=payload.trailer or None)


def _response_from_json(stored: JsonObject) -> Response:
    (framing,) = _FRAMINGS.intersection(stored)
    return Response(stored["status"], stored["headers"], Payload(framing, stored[framing], stored.get("trailer", "")))


def read_cassette(path: Path) -> tuple[Owner | None, dict[Slot, StoredEntry]]:
    """The owner and entries of a file, or nothing if there is no file."""
    document = read_versioned_json(path, "cassette", FORMAT, CassetteError, _REMEDY)
    if document is None:
        return None, {}
    unpacked: list[JsonObject] = []

    def whole(position: int) -> JsonObject:
        if not unpacked:
            try:
                entries = unpack(document["entries"])
                for entry in entries:
                    _response_from_json(entry["response"])
                    _check(entry, _ENTRY_FIELDS | _PACKED_FIELDS)
            except DAMAGE as error:
                raise damaged(path, error) from None
            unpacked[:] = entries
        return unpacked[position]

    try:
        stored = {}
        for position, entry in enumerate(document["entries"]):
            _check(entry, _ENTRY_FIELDS)
            slot = Slot(entry["key"], entry["trial"], entry["occurrence"])
            stored[slot] = StoredEntry(entry, functools.partial(whole, position))
        _check(document["owner"], _OWNER_FIELDS)
        return Owner(document["owner"]["kind"], document["owner"]["name"]), stored
    except DAMAGE as error:
        raise damaged(path, error) from None


def damaged(path: Path, error: Exception) -> CassetteError:
    return CassetteError(unreadable(path, "cassette", f"a part of it is missing or damaged ({error!r})", _REMEDY))


def _check(fields: JsonObject, types: dict[str, tuple[type, ...]]) -> None:
    for name in types:
        if (type(fields[name]) if name in fields else NoneType) not in types[name]:
            raise TypeError(f"{name} has the wrong type")


def cassettes_folder(directory: Path) -> Path:
    return directory / ".trialrun" / "cassettes"


@functools.lru_cache(maxsize=64)
def module_folder(module: Path) -> Path:
    return cassettes_folder(module.parent) / module.stem


def file_name(owner: str) -> str:
    """The slug is for people. The hash keeps apart names that differ only in case, punctuation or script."""
    patterns = current_config().redact
    secret = min((start for start, _ in pattern_spans(owner, patterns)), default=None) if patterns else None
    slug = _UNSAFE.sub("-", owner[:secret])[:_SLUG_LENGTH].strip("-") or "test"
    return f"{slug}-{digest(owner, 10)}.json"
