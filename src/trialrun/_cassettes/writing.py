"""Turning entries into what a cassette or its log holds, and storing the shared content that they need."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakKeyDictionary

from trialrun._cassettes.format1 import Format1Entry, pack_entries
from trialrun._cassettes.format2 import ENTRY_START, Format2Entry, canonical, checksum, pieces_named
from trialrun._cassettes.packing import lay_out
from trialrun._cassettes.pieces import BrokenPiece, Pieces, pieces_beside
from trialrun._cassettes.pointers import Pointers
from trialrun._cassettes.sharing import share
from trialrun._cassettes.stored import Entries, Owner, Slot, StoredEntry, owner_to_json
from trialrun._core.errors import CassetteError
from trialrun._core.jsonish import JsonObject, to_json, to_utf8

# In the place of a checksum, which would make an edit look like a recording.
_EDITED = "edited"


class Writer:
    """For one cassette."""

    def __init__(self, path: Path, owner: Owner) -> None:
        self._path = path
        self._owner = owner
        # How a long text is stored depends on what the run has seen, and must not change from the log to the file.
        self._shared: WeakKeyDictionary[StoredEntry, JsonObject] = WeakKeyDictionary()

    @functools.cached_property
    def pieces(self) -> Pieces:
        return pieces_beside(self._path)

    def cassette(self, entries: Entries) -> tuple[bytes, set[str]]:
        """The file's content, and the pieces that it names."""
        if all(isinstance(entry, Format1Entry) for entry in entries.values()):
            version, packed, names = 1, pack_entries(entries), set[str]()
        else:
            version, (packed, names) = 2, self.pack(entries, Pointers())
        owner = to_json(owner_to_json(self._owner))
        listed = ",\n    ".join(map(_laid_out, packed))
        return to_utf8(
            f'{{\n  "format": {version},\n  "owner": {owner},\n  "entries": [\n    {listed}\n  ]\n}}\n'
        ), names

    def pack(self, entries: Entries, pointers: Pointers) -> tuple[list[JsonObject], set[str]]:
        packed, names = [], set[str]()
        for slot, entry in entries.items():
            fields = self._standalone(slot, entry)
            fields["request"] = pointers.pack(fields["request"])
            text = canonical(fields)
            is_edited = isinstance(entry, Format2Entry) and entry.is_edited
            # Last, where it keeps git from taking the end of one entry for the end of another.
            packed.append(fields | {"check": _EDITED if is_edited else checksum(text.encode())})
            names.update(named := pieces_named(text))
            if named and isinstance(entry, Format2Entry):
                self._bring_along(named, entry.source.pieces())
        return packed, names

    @contextmanager
    def with_pieces(self, names: set[str]) -> Iterator[None]:
        """Write the file that names them in this block."""
        if not names:
            yield
            return
        with self.pieces.locked():
            self.pieces.write(sorted(names))
            yield

    def _standalone(self, slot: Slot, entry: StoredEntry) -> JsonObject:
        if isinstance(entry, Format2Entry):
            return entry.standalone() | slot._asdict()
        if entry not in self._shared:
            self._shared[entry] = share(entry.whole(), lambda: self.pieces)
        return self._shared[entry] | slot._asdict()

    def _bring_along(self, names: list[str], theirs: Pieces) -> None:
        """For an entry that comes from another folder."""
        for name in names if theirs.folder != self.pieces.folder else ():
            try:
                if not self.pieces.has(name):
                    self.pieces.keep(theirs.get(name))
            except BrokenPiece as broken:
                raise CassetteError(
                    f"Cannot move recordings to {self._path}: the shared content {broken.path} is {broken.why}. "
                    "Restore it from version control, or record again with --llm-mode=record."
                ) from None


def _laid_out(entry: JsonObject) -> str:
    """A check gets a second half, for the bytes before it, which a replay can verify faster than the first."""
    text = lay_out(entry, "    ")
    if entry.get("check", _EDITED) == _EDITED:
        return text
    body, quote, end = text.rpartition('"')
    return body + checksum(to_utf8(f"\n    {body}").removeprefix(ENTRY_START)) + quote + end
