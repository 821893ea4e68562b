"""The changes that a cassette's own file does not have yet, one a line, so that keeping a reply rewrites nothing."""

from __future__ import annotations

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

from trialrun._cassettes.format2 import Source
from trialrun._cassettes.pointers import Pointers
from trialrun._cassettes.stored import DAMAGE, Entries, Owner, Slot, damaged, log_of, owner_from_json, owner_to_json
from trialrun._core.errors import CassetteError
from trialrun._core.jsonish import JsonObject, to_utf8
from trialrun._runtime.files import check_format, read_stored

_FORMAT = 2
_MARKERS = (b"<<<<<<<", b"|||||||", b"=======", b">>>>>>>")
_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Log:
    """One log, from its first line until it is removed."""

    def __init__(self, cassette: Path) -> None:
        self.path = log_of(cassette)
        self.owner: Owner | None = None
        self.source = Source(self.path)
        # For the lines that this object writes. They point to no others.
        self.pointers = Pointers()
        # How much of it has been read or written. A line that a kill has torn comes after that.
        self.size = 0
        self._ends_a_line = True
        self._cassette = cassette

    def unread(self) -> list[JsonObject]:
        try:
            content = read_stored(self.path, self.size)
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise CassetteError(f"Cannot read the cassette {self.path}: {error.strerror or error}.") from None
        ended = max(map(content.rfind, (b"\n", b"\r"))) + 1
        whole = content if _is_json(content[ended:]) else content[:ended]
        try:
            # A log that was committed can be merged too. Its lines stand alone, so those of both sides are good.
            lines = [json.loads(line) for line in whole.splitlines() if line.strip() and not line.startswith(_MARKERS)]
        except DAMAGE as error:
            raise damaged(self.path, error) from None
        self.size += len(whole)
        if whole:
            self._ends_a_line = len(whole) == ended
        return lines

    def apply(self, lines: list[JsonObject], entries: Entries) -> None:
        changes: list[tuple[list[Slot], Entries]] = []
        try:
            for line in lines:
                if "format" in line and "key" not in line:
                    check_format(line, self.path, "cassette", _FORMAT, CassetteError, "record again")
                    self.owner = owner_from_json(line["owner"])
                elif "drop" in line and "key" not in line:
                    changes.append(([Slot(*slot) for slot in line["drop"]], {}))
                elif "folded" in line and "key" not in line:
                    changes = [] if self._cassette_is(line["folded"]) else changes
                else:
                    changes.append(([], self.source.read([line])))
            for dropped, added in changes:
                for slot in dropped:
                    entries.pop(slot, None)
                entries.update(added)
        except DAMAGE as error:
            raise damaged(self.path, error) from None
        if self.source.altered:
            self.source.refuse_altered()

    def append(self, owner: Owner, entries: list[JsonObject], dropped: list[Slot]) -> None:
        header = [] if self.size else [{"format": _FORMAT, "owner": owner_to_json(owner)}]
        self._write([*header, *([{"drop": dropped}] if dropped else []), *entries], durable=True)

    def note_folded(self, content: bytes) -> None:
        """If a kill leaves the log beside this content, its lines must not bring back what has been dropped since."""
        if self.size:
            self._write([{"folded": _hash(content)}], durable=False)

    def _write(self, lines: list[JsonObject], *, durable: bool) -> None:
        content = to_utf8(("" if self._ends_a_line else "\n") + "".join(f"{_compact(line)}\n" for line in lines))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with self.path.open("ab") as file:
                if file.tell() > self.size:
                    file.truncate(self.size)
                file.write(content)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
        except OSError:
            with suppress(OSError):
                if not self.size:
                    self.path.unlink()
            raise
        self.size, self._ends_a_line = self.size + len(content), True

    def _cassette_is(self, hashed: str) -> bool:
        try:
            return _hash(read_stored(self._cassette)) == hashed
        except OSError:
            return False


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except DAMAGE:
        return False
    return True


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
