"""Shared content: the long texts, tool lists and images of a folder's cassettes, each in a file named by its hash."""

from __future__ import annotations

import hashlib
import json
import os
import re
import threading
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trialrun._core.jsonish import to_utf8
from trialrun._core.redaction import redact
from trialrun._runtime.context import current_config
from trialrun._runtime.files import read_stored, shown, write_atomically
from trialrun._runtime.locks import folder_alone
from trialrun._runtime.reporting import warn

if TYPE_CHECKING:
    from trialrun._cassettes.deltas import Original
    from trialrun._cassettes.rewriting import Edit

PIECES_FOLDER = "by-content"
# No piece ends in .json, so none can be taken for a cassette, even if a test module is named like the folder.
PIECE_NAME = r"[0-9a-f]{24}\.(?:lines|items|png|jpg|gif|webp|pdf|bin)"
_SIGNATURES = {"png": rb"\x89PNG", "jpg": rb"\xff\xd8\xff", "gif": rb"GIF8", "webp": rb"RIFF....WEBP", "pdf": rb"%PDF"}
_MOST_ORIGINALS = 32
_FROM_GIT = (
    "The shared content {path} is {why}, as a merge can leave it, so it was read from git's history. "
    "Run pytest --llm-mode=auto to put it back, and commit it."
)

Content = str | bytes | list[Any]


class BrokenPiece(Exception):
    def __init__(self, path: Path, why: str) -> None:
        self.path = path
        self.why = why


class Pieces:
    """What this run knows of one folder. It keeps what it has read, to put back whatever another run removes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._contents: dict[str, Content] = {}
        # Those whose files have been seen to be whole.
        self._sound: set[str] = set()
        self._not_in_git: set[str] = set()
        # The texts that were used last, each with its index once it has been compared with another.
        self._originals: dict[str, Original | None] = {}
        self._latest = ""
        self._edited: dict[str, tuple[str, list[Edit]]] = {}
        self._lock = threading.RLock()

    def locked(self) -> AbstractContextManager[None]:
        """Held from the check that a piece exists until a file refers to it, and while unused ones are removed."""
        return folder_alone(self.folder)

    def get(self, name: str) -> Content:
        try:
            return self._contents[name] if name in self._contents else self._read(name)
        except BrokenPiece as broken:
            if not self._recover(name, broken.why):
                raise
            return self._contents[name]

    def has(self, name: str) -> bool:
        try:
            return name in self._sound or self._read(name) is not None
        except BrokenPiece:
            return False

    def keep(self, content: Content) -> str:
        """Its name. `write` then stores it."""
        self._contents.setdefault(name := name_of(content), content)
        return name

    def keep_text(self, text: str) -> tuple[str, list[Edit]]:
        """A piece, and the edits that make this text of it."""
        name = name_of(text)
        with self._lock:
            if not (self.folder / name).exists() and name not in self._originals and (found := self._near(name, text)):
                self.use(found[0])
                return found
            self._contents.setdefault(name, text)
            self.use(name)
            return name, []

    def use(self, name: str) -> None:
        """Only a text that this run uses may be edited into another. An old prompt would otherwise never go away."""
        if name != self._latest and isinstance(self.get(name), str):
            with self._lock:
                self._originals[name], self._latest = self._originals.pop(name, None), name
                if len(self._originals) > _MOST_ORIGINALS:
                    del self._originals[next(iter(self._originals))]

    def note_edited(self, text: str, name: str, edits: list[Edit]) -> None:
        """So that the same text is stored in the same way when it is recorded again."""
        self._edited[name_of(text)] = name, edits

    def write(self, names: Iterable[str]) -> None:
        """While `locked`. One that is broken, and unknown to this run, stays so."""
        for name in names:
            if name in self._sound and not (self.folder / name).exists():
                self._sound.discard(name)
            if not self.has(name) and (name in self._contents or self._recover(name)):
                write_atomically(self.folder / name, _encode(self._contents[name]))
                self._sound.add(name)

    def mend(self, content: Content) -> None:
        name = self.keep(content)
        # This run has the content, so it can do without the file.
        with suppress(OSError), self.locked():
            self.write([name])

    def _near(self, name: str, text: str) -> tuple[str, list[Edit]] | None:
        from trialrun._cassettes.deltas import Original, parts_of

        known = self._edited.get(name)
        if known and self._has_no_secret(known[0]):
            return known
        parts = parts_of(text)
        for other, original in reversed(self._originals.items()):
            original = self._originals[other] = original or Original(str(self._contents[other]))
            if (edits := original.edits_to(parts, len(text))) and self._has_no_secret(other):
                self._edited[name] = other, edits
                return other, edits
        return None

    def _has_no_secret(self, name: str) -> bool:
        """A piece from before a pattern was added must go once its own tests are recorded again."""
        text = str(self._contents[name])
        return redact(text) == text

    def _read(self, name: str) -> Content:
        path = self.folder / name
        if not re.fullmatch(PIECE_NAME, name):
            raise ValueError(f"{name} is no name of shared content")
        try:
            content = _decode(name, read_stored(path))
        except (FileNotFoundError, NotADirectoryError):
            raise BrokenPiece(path, "missing") from None
        except OSError as error:
            raise BrokenPiece(path, f"unreadable ({error.strerror or error})") from None
        if content is None:
            raise BrokenPiece(path, "damaged or edited")
        self._sound.add(name)
        return self._contents.setdefault(name, content)

    def _recover(self, name: str, why: str | None = None) -> bool:
        """A merge deletes a piece that only the other branch still uses, and blends two edits of one as renames."""
        from trialrun._runtime.conflicts import versions_lost_by_git

        versions = () if name in self._not_in_git else versions_lost_by_git(self.folder / name)
        content = next(filter(None, (_decode(name, version) for version in versions)), None)
        if content is None:
            self._not_in_git.add(name)
            return False
        self._contents[name] = content
        if why is not None and current_config().mode == "replay":
            warn(_FROM_GIT.format(path=shown(self.folder / name), why=why))
        elif why is not None:
            self.mend(content)
        return True


def name_of(content: Content) -> str:
    """From the value and not the file, so that git may change line endings."""
    if isinstance(content, str):
        data, suffix = content.encode("utf-8", "surrogatepass"), "lines"
    elif isinstance(content, list):
        data, suffix = json.dumps(content, separators=(",", ":")).encode(), "items"
    else:
        data, suffix = content, kind_of(content)
    return f"{hashlib.sha256(data).hexdigest()[:24]}.{suffix}"


def kind_of(data: bytes) -> str:
    return next((suffix for suffix, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL)), "bin")


def _encode(content: Content) -> bytes:
    from trialrun._cassettes.packing import lay_out

    if isinstance(content, bytes):
        return content
    is_text = isinstance(content, str)
    return to_utf8(lay_out(content.split("\n") if isinstance(content, str) else content, item_a_line=is_text) + "\n")


def _decode(name: str, data: bytes) -> Content | None:
    """None unless it is what the name says."""
    content: Content = data
    if name.endswith((".lines", ".items")):
        try:
            items = list(json.loads(data))
            content = "\n".join(items) if name.endswith(".lines") else items
        except (ValueError, TypeError, RecursionError):
            return None
    return content if name_of(content) == name else None


# By the run, and then by their own folder and that of each module. A string is much faster to look up than a Path.
_of_run: dict[str, dict[str, Pieces]] = {}


def pieces_beside(cassette: Path) -> Pieces:
    run, module = current_config().run_id, f"{cassette}".rpartition(os.sep)[0]
    try:
        return _of_run[run][module]
    except KeyError:
        if run not in _of_run:
            _of_run.clear()
    holder, known = cassette.parent.parent, _of_run.setdefault(run, {})
    folder = (holder if holder.name == "cassettes" else cassette.parent) / PIECES_FOLDER
    return known.setdefault(module, known.setdefault(str(folder), Pieces(folder)))
