"""Finding a case file and reading its bytes."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from types import FrameType

from trialrun._cases.limits import MAX_FILE_BYTES, MEGABYTE
from trialrun._cases.source import Source
from trialrun._core.errors import UsageError
from trialrun._core.text import suggest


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


def source_of(path: Path) -> Source:
    with suppress(ValueError, OSError):
        path = path.relative_to(Path.cwd())
    return Source(str(path))


def read_bytes(path: Path, source: Source) -> bytes:
    try:
        if not path.is_file():
            raise source.error(None, "this is not a file. Give the path of one case file.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise source.error(None, f"it is larger than {MAX_FILE_BYTES // MEGABYTE} MB, the limit. Split it.")
        data = path.read_bytes()
    except OSError as error:
        raise source.error(
            None, f"it cannot be read: {error.strerror}. Close it elsewhere, or check its permissions."
        ) from None
    if data.startswith(b"version https://git-lfs"):
        raise source.error(None, "this is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    return data


def _neighbours(path: Path) -> list[str]:
    try:
        return [each.name for each in path.parent.iterdir()]
    except OSError:
        return []
