"""The two sides of a stored file in which git has left conflict markers."""

from __future__ import annotations

import json
import re
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

# The part after `|||||||` is the common ancestor's, which the diff3 styles add. No line of JSON starts like these.
_CONFLICT = re.compile(
    rb"^<{7,}[^\n]*\n(?P<ours>.*?)(?:^\|{7,}[^\n]*\n.*?)?^={7,}\r?\n(?P<theirs>.*?)^>{7,}[^\n]*\n?",
    re.MULTILINE | re.DOTALL,
)


class Sides(NamedTuple):
    """JSON documents. `base` is None where the common ancestor had no such file, or is not known.

    Unless `are_exact`, they were cut from the marked-up text, so each also holds the lines that git took from the other
    without a conflict.
    """

    base: Any
    ours: Any
    theirs: Any
    are_exact: bool


def sides_of(path: Path, content: bytes) -> Sides | None:
    """None if there is no conflict in `content`, or its sides are not JSON."""
    if _CONFLICT.search(content) is None:
        return None
    base, ours, theirs = (_staged(path, stage) for stage in (1, 2, 3))
    if ours is not None and theirs is not None:
        return Sides(base, ours, theirs, are_exact=True)
    ours, theirs = (_parsed(_CONFLICT.sub(rb"\g<%s>" % side, content)) for side in (b"ours", b"theirs"))
    return None if ours is None or theirs is None else Sides(None, ours, theirs, are_exact=False)


def _staged(path: Path, stage: int) -> Any:
    """Until a conflict is marked as resolved, git's index holds each version whole."""
    try:
        shown = subprocess.run(
            ["git", "cat-file", "blob", f":{stage}:./{path.name}"], cwd=path.parent, capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    return _parsed(shown.stdout)


def _parsed(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None
