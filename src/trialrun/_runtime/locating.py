"""Finding a file or folder that a test names."""

from __future__ import annotations

import os
from pathlib import Path
from types import FrameType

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


def _neighbours(path: Path) -> list[str]:
    try:
        return [each.name for each in path.parent.iterdir()]
    except OSError:
        return []
