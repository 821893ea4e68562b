"""One cassette, and where it lives. docs/reference/formats.md describes the format.

A replay imports nothing that only writing needs.
"""

from __future__ import annotations

import functools
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from trialrun._cassettes.reading import read_contents
from trialrun._cassettes.stored import DAMAGE, Entries, Owner, Slot, StoredEntry, damaged, log_of, response_to_json
from trialrun._core.errors import CassetteError
from trialrun._core.redaction import pattern_spans
from trialrun._core.text import digest
from trialrun._runtime.context import current_config
from trialrun._runtime.files import remove_stored, shown, write_atomically
from trialrun._runtime.locks import editing_alone
from trialrun._runtime.reporting import warn

if TYPE_CHECKING:
    from trialrun._cassettes.documents import Contents
    from trialrun._cassettes.log import Log
    from trialrun._cassettes.writing import Writer

__all__ = ["DAMAGE", "CassetteFile", "Owner", "Slot", "StoredEntry", "damaged", "response_to_json"]

# A file's inode, size and time, or None if there is none.
_Status = tuple[int, int, int] | None
# Once this many bytes of a cassette have been rewritten, the rest of its changes wait in the log for the run's end.
_REWRITING_ALLOWANCE = 256 * 1024
_WRITE_REMEDY = "Free some space or make the folder writable, or pass --llm-mode=replay or --llm-mode=live."
_CONFLICTED = (
    "The cassette {path} holds merge conflict markers, so both sides were read. Run pytest --llm-mode=auto to merge "
    "them, and commit the result."
)
_LEFT_OUT = "Some recordings in {path} were edited, or may have been mixed by a merge, so they were left out."
_SLUG_LENGTH = 48
_UNSAFE = re.compile(r"[^A-Za-z0-9_]+")


class CassetteFile:
    _is_loaded = False
    # The file and its log as `entries` has them, if that is known.
    _seen: tuple[_Status, _Status] | None = None
    _log: Log | None = None
    # Whether the file alone does not yet hold `entries`.
    _is_unsettled = False
    _rewritten = 0
    _is_on_loan = False

    def __init__(self, path: Path, owner: Owner) -> None:
        self.path = path
        self.owner = owner
        self.entries: Entries = {}
        self._pieces_named: set[str] = set()
        # A refresh in another thread would throw away an edit that is not saved yet.
        self._reading = threading.RLock()

    def load(self) -> None:
        """Read the file, unless that has been done."""
        with self._reading:
            if self._is_loaded:
                return
            if self._seen is None:
                # Without its state, which a replay never needs. A refresh then reads it again.
                self._take(read_contents(self.path))
            else:
                self.refresh()

    def expire(self) -> None:
        """Make the next `load` look for changes."""
        with self._reading:
            self._is_loaded, self._seen = False, self._seen or ((0, 0, 0), None)

    def refresh(self) -> None:
        """Read what something else has written."""
        with self._reading:
            seen, self._seen, state = self._seen, None, self._state()
            if seen is not None and self._log is not None and _has_only_grown(seen, state):
                self._log.apply(self._log.unread(), self.entries)
                self._pieces_named |= self._log.source.piece_names
            elif state != seen:
                self._take(read_contents(self.path))
            self._seen, self._is_loaded = state, True

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Change `entries` in this block. What other threads, workers and runs have recorded meanwhile is kept."""
        with self._writing():
            before = dict(self.entries)
            yield
            if list(self.entries.items()) == list(before.items()):
                return
            with self._saving():
                if self._may_rewrite():
                    self._rewrite()
                else:
                    added = {slot: entry for slot, entry in self.entries.items() if before.get(slot) is not entry}
                    self._append(added, [slot for slot in before if slot not in self.entries])

    def add(self, slot: Slot, entry: StoredEntry) -> None:
        """Keep a paid reply at once, in place of any in that slot."""
        with self._writing(), self._saving():
            if len(self.entries) > (slot in self.entries) or self._log is not None:
                self._append({slot: entry}, [])
                self.entries[slot] = entry
            else:
                self.entries = {slot: entry}
                self._rewrite()
                self._rewritten = 0

    def require_room(self) -> None:
        """For a reply that is to be added later. If that would fail, no more should be paid for."""
        with self._writing(), self._saving():
            write_atomically(probe := self.path.with_suffix(".probe"), b"\n", durable=False)
            remove_stored(probe)

    def settle(self) -> None:
        """A trial that may write has ended. Leave the file as it should be committed, now or as the run ends."""
        if not self._is_unsettled:
            return
        if not self._may_rewrite():
            self._fold_later()
            return
        try:
            self._fold()
        except CassetteError as error:
            warn(f"{error} No recording was lost.")

    def borrow(self, other: Path) -> None:
        """Replay another owner's recordings, and write nothing."""
        with self._reading:
            self.entries, self._seen, self._is_loaded = read_contents(other).entries, None, True

    def lend(self, other: Path, key: str) -> None:
        """Have another owner's recordings of one request until `end_loan`. This one may yet be given a cassette."""
        with self._reading:
            lent = read_contents(other).entries.items()
            self.entries = {slot: StoredEntry(stored.whole()) for slot, stored in lent if slot.key == key}
            self._is_on_loan = True

    def end_loan(self) -> Entries:
        with self._reading:
            if not self._is_on_loan:
                return {}
            lent, self.entries, self._is_on_loan = self.entries, {}, False
            return lent

    def take_over(self, other: Path) -> None:
        """Move another owner's recordings here."""
        with self._writing():
            contents = read_contents(other)
            if not contents.entries:
                # Another worker or run has taken them.
                return
            with self._saving():
                self.entries = contents.entries
                self._rewrite()
                # Its time tells whether the project has been edited since it was recorded.
                with suppress(OSError):
                    os.utime(self.path, (recorded := other.stat().st_mtime, recorded))
                remove_cassette(other)
        if contents.piece_names:
            from trialrun._cassettes.deferred import sweep_later
            from trialrun._cassettes.pieces import pieces_beside

            sweep_later(pieces_beside(other).folder, contents.piece_names)

    def _take(self, contents: Contents) -> None:
        self.entries, self._log, self._is_loaded = contents.entries, contents.log, True
        self._is_on_loan = False
        self._is_unsettled = contents.is_conflicted or contents.log is not None
        self._pieces_named |= {*contents.piece_names}
        if contents.is_conflicted and current_config().mode == "replay":
            warn(_CONFLICTED.format(path=shown(self.path)))
        if contents.lacks_some:
            warn(_LEFT_OUT.format(path=shown(self.path)))

    def _state(self) -> tuple[_Status, _Status]:
        return _status(self.path), _status(log_of(self.path))

    @functools.cached_property
    def _writer(self) -> Writer:
        from trialrun._cassettes.writing import Writer

        return Writer(self.path, self.owner)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with editing_alone(self.path), self._reading:
            self.refresh()
            yield

    @contextmanager
    def _saving(self) -> Iterator[None]:
        # If this fails, what is in memory is no longer what is on disk.
        self._seen, self._is_loaded = None, False
        try:
            yield
        except OSError as error:
            cause = error.strerror or error
            failure = CassetteError(f"Cannot write the cassette {self.path}: {cause}. {_WRITE_REMEDY}")
            # Every later reply would be paid for and lost.
            failure._fatal = f"a cassette could not be written: {cause}. {_WRITE_REMEDY}"
            raise failure from None
        self._seen, self._is_loaded = self._state(), True

    def _may_rewrite(self) -> bool:
        return self._rewritten < _REWRITING_ALLOWANCE or not self.entries

    def _append(self, added: Entries, dropped: list[Slot]) -> None:
        from trialrun._cassettes.log import Log

        log = self._log = self._log or Log(self.path)
        packed, names = self._writer.pack(added, log.pointers)
        with self._writer.with_pieces(names):
            log.append(self.owner, packed, dropped)
        self._pieces_named |= names
        self._is_unsettled = True
        # For a call that ends after its trial has.
        self._fold_later()

    def _fold_later(self) -> None:
        from trialrun._cassettes.deferred import fold_later

        fold_later(self._fold)

    def _fold(self) -> None:
        if self._is_unsettled:
            with self._writing(), self._saving():
                if self._is_unsettled:
                    self._rewrite()

    def _rewrite(self) -> None:
        from trialrun._cassettes.deferred import folded, sweep_later

        names: set[str] = set()
        if self.entries:
            content, names = self._writer.cassette(self.entries)
            with self._writer.with_pieces(names):
                if self._log is not None:
                    self._log.note_folded(content)
                write_atomically(self.path, content)
                if self._log is not None:
                    remove_stored(self._log.path)
            self._rewritten += len(content)
        else:
            remove_cassette(self.path)
        if dropped := self._pieces_named - names:
            sweep_later(self._writer.pieces.folder, dropped)
        folded(self._fold)
        self._log, self._is_unsettled, self._pieces_named = None, False, names


def _status(path: Path) -> _Status:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _has_only_grown(before: tuple[_Status, _Status], now: tuple[_Status, _Status]) -> bool:
    """Whether the only change is that the log has more lines."""
    (file, log), (file_now, log_now) = before, now
    return file == file_now and log is not None and log_now is not None and log[0] == log_now[0] and log[1] < log_now[1]


def read_cassette(path: Path) -> tuple[Owner | None, Entries]:
    """The owner and entries of a cassette, or nothing if there is none."""
    contents = read_contents(path)
    return contents.owner, contents.entries


def remove_cassette(path: Path) -> None:
    remove_stored(log_of(path))
    remove_stored(path)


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
