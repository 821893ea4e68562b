"""Reading and writing trialrun's own stored files, and finding those that a test names."""

from __future__ import annotations

import io
import json
import os
import re
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar

from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject
from trialrun._core.text import suggest
from trialrun._runtime.context import current_config

T = TypeVar("T")
_TEMPORARY = ".trialrun-{}.tmp"
_PAUSES = (0.01, 0.02, 0.05, 0.1, 0.3, 0.5, 1.0) if os.name == "nt" else ()
_swept: set[Path] = set()
_sweeping = threading.Lock()


def write_atomically(path: Path, content: bytes | Callable[[], Iterable[bytes]], *, durable: bool = True) -> None:
    """A kill leaves the old file or the new one, never half of either. So does a power cut, if it is `durable`.

    Large content can come in pieces from a function, which is called again if the write has to start over.
    """
    pieces = content if callable(content) else lambda: (content,)
    if path.exists() and not path.is_file():
        # A pipe or a device, such as /dev/stdout, must not be replaced.
        with path.open("wb") as file:
            file.writelines(pieces())
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    _sweep(path.parent)
    while not _write_and_rename(path, pieces(), durable=durable):
        pass


def _sweep(folder: Path) -> None:
    """Remove what killed runs left half written, before this process first writes there."""
    with _sweeping:
        if folder not in _swept:
            _swept.add(folder)
            for stray in folder.glob(_TEMPORARY.format("*")):
                with suppress(OSError):
                    stray.unlink()


def _write_and_rename(path: Path, pieces: Iterable[bytes], *, durable: bool) -> bool:
    """False if another process swept the temporary file away, which each does only once."""
    temporary = path.with_name(_TEMPORARY.format(os.urandom(6).hex()))
    try:
        with temporary.open("wb") as file:
            file.writelines(pieces)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        try:
            _patiently(temporary.replace, path)
        except FileNotFoundError:
            if temporary.exists():
                raise
            return False
        return True
    finally:
        with suppress(OSError):
            temporary.unlink()


def read_versioned_json(path: Path, noun: str, newest: int, failure: type[Exception], remedy: str) -> JsonObject | None:
    """A document whose `format` this release knows, or None if there is no file."""
    try:
        content = read_stored(path)
        # From bytes, as an editor on Windows may have saved it with a byte-order mark, or as UTF-16.
        document = json.loads(content)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise failure(f"Cannot read the {noun} {path}: {error.strerror or error}.") from None
    except UnicodeDecodeError:
        raise failure(unreadable(path, noun, "it is not UTF-8", remedy)) from None
    except (ValueError, RecursionError) as error:
        conflicted = re.search(rb"^(<{7}|>{7})", content.replace(b"\0", b""), re.MULTILINE)
        why = "it holds merge conflict markers" if conflicted else f"it is cut short or is not JSON ({error})"
        raise failure(unreadable(path, noun, why, remedy)) from None
    return check_format(document, path, noun, newest, failure, remedy)


def check_format(
    document: Any, path: Path, noun: str, newest: int, failure: type[Exception], remedy: str
) -> JsonObject:
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise failure(unreadable(path, noun, "it has no format number", remedy))
    if version > newest:
        raise failure(
            f"The {noun} {path} has format {version}, and this trialrun reads up to {newest}. Upgrade trialrun."
        )
    return document  # type: ignore[no-any-return]


def read_stored(path: Path, start: int = 0) -> bytes:
    if (sent := current_config().sent_files) is not None and ".trialrun" in path.parts:
        if path not in sent:
            raise FileNotFoundError(path)
        return sent[path][start:]
    with _patiently(io.FileIO, path) as file:
        if start:
            file.seek(start)
        return file.readall()


def remove_stored(path: Path) -> None:
    with suppress(FileNotFoundError):
        _patiently(Path.unlink, path)


def _patiently(act: Callable[[Path], T], path: Path) -> T:
    """Windows refuses to replace a file that is being read, by a virus scanner too, and to read one meanwhile."""
    for pause in _PAUSES:
        try:
            return act(path)
        except PermissionError:
            time.sleep(pause)
    return act(path)


def unreadable(path: Path, noun: str, why: str, remedy: str) -> str:
    return (
        f"Cannot read the {noun} {path}: {why}. It was left as it is. Restore it from version control, or delete it "
        f"and {remedy}."
    )


def shown(path: Path) -> str:
    """A path as the user would type it."""
    try:
        return os.path.relpath(path)
    except ValueError:
        # On another Windows drive.
        return str(path)


def locate(path: str | os.PathLike[str], caller: FrameType, what: str = "case file") -> Path:
    """A relative path starts at the caller's file. A notebook or a prompt has none, and uses the working directory."""
    given = Path(path).expanduser()
    calling_file = Path(caller.f_globals.get("__file__") or "")
    has_file = calling_file.is_file()
    found = (calling_file.parent / given if has_file else given).absolute()
    if os.path.lexists(found):
        return found
    base = calling_file.name if has_file else "the working directory"
    rule = "" if given.is_absolute() else f" A relative path is relative to {base}."
    raise UsageError(f"There is no {what} at {found}.{rule}{suggest(found.name, _neighbours(found))}")


def _neighbours(path: Path) -> list[str]:
    try:
        return [each.name for each in path.parent.iterdir()]
    except OSError:
        return []
