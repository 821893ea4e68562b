"""Reading a user's file, and writing new ones beside theirs."""

from __future__ import annotations

import itertools
import os
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Self

from trialrun._cases.decoding import decode
from trialrun._cases.paths import read_bytes, source_of
from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject, as_object
from trialrun._core.text import suggest


def read_text(path: Path, what: str) -> str:
    source = source_of(path)
    if not path.is_file():
        nearby = [each.name for each in path.parent.glob("*") if each.is_file()]
        problem = "this is a folder" if path.is_dir() else "there is no such file"
        raise source.error(None, f"{problem}. Give the path of the {what}.{suggest(path.name, nearby)}")
    if not (text := decode(read_bytes(path, source), source)).strip():
        raise source.error(None, f"it is empty. Give the path of the {what}.")
    return text


def read_prompt(path: Path) -> str:
    return read_text(path, "file that holds the system prompt").strip()


def read_manifest(path: Path, parse: Callable[[str], object]) -> JsonObject | None:
    """A file that lists a project's dependencies, or None if the project has no such file."""
    try:
        return as_object(parse(path.read_text(encoding="utf-8-sig"))) if path.is_file() else None
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read the dependencies in {path}: {error}. Fix that file first.") from None


class NewFiles:
    """Files that appear when the block ends well, all of them and whole. They replace nothing."""

    def __init__(self) -> None:
        self._drafts: dict[Path, IO[bytes]] = {}
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        return self

    def open(self, path: Path) -> IO[bytes]:
        refuse_existing(path)
        with _writing(path):
            for folder in reversed([each for each in path.parents if not each.exists()]):
                folder.mkdir(exist_ok=True)
                self._undo.callback(_quietly, folder.rmdir)
            draft = path.with_name(f".{secrets.token_hex(8)}.part")
            self._undo.callback(_quietly, draft.unlink)
            self._drafts[path] = file = draft.open("xb")
            self._undo.callback(_quietly, file.close)
        return file

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._undo:
            if kind is None:
                for path, file in self._drafts.items():
                    self._publish(path, file)
                self._undo.pop_all()

    def _publish(self, path: Path, draft: IO[bytes]) -> None:
        refuse_existing(path)
        with _writing(path):
            draft.close()
            # A rename alone would replace a file that had just appeared.
            path.touch(exist_ok=False)
            self._undo.callback(_quietly, path.unlink)
            Path(draft.name).replace(path)


def refuse_existing(path: Path, remedy: str = "Move it, or choose another name.") -> None:
    if os.path.lexists(path):
        raise UsageError(f"{path} exists already, and was left as it is. {remedy}")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Check that its folder can be written to.") from None


def _quietly(undo: Callable[[], object]) -> None:
    with suppress(OSError):
        undo()


def write_new(path: Path, text: str) -> bool:
    """False if something is there already, which is then left as it is."""
    if os.path.lexists(path):
        return False
    with NewFiles() as files, _writing(path):
        files.open(path).write(text.encode("utf-8", "backslashreplace"))
    return True


def write_under_a_free_name(path: Path, text: str) -> Path:
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(each for each in itertools.chain([path], numbered) if write_new(each, text))


def slug(text: str, otherwise: str) -> str:
    """Fit for a file's name, and for the end of a Python name."""
    return re.sub(r"[^a-z0-9]+", "_", text.lower())[:40].strip("_") or otherwise


def relative(path: Path, start: Path) -> str:
    """With forward slashes, so that a generated file works on every system."""
    try:
        return Path(os.path.relpath(path.resolve(), start.resolve())).as_posix()
    except ValueError:
        # Another drive on Windows.
        return path.resolve().as_posix()
