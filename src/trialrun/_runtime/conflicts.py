"""The two sides of a stored file in which git has left conflict markers."""

from __future__ import annotations

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

# The part after `|||||||` is the common ancestor's, which the diff3 styles add. No line of JSON starts like these.
_CONFLICT = re.compile(
    rb"^<{7,}[^\n]*\n(?P<ours>.*?)(?:^\|{7,}[^\n]*\n.*?)?^={7,}\r?\n(?P<theirs>.*?)^>{7,}[^\n]*\n?",
    re.MULTILINE | re.DOTALL,
)
_UNMERGED = (b"DD", b"AU", b"UD", b"UA", b"DU", b"AA", b"UU")


class Sides(NamedTuple):
    """JSON documents. `base` is None where the common ancestor had no such file, or is not known.

    Unless `are_exact`, they were cut from the marked-up text, so each also holds the lines that git took from the other
    without a conflict.
    """

    base: Any
    ours: Any
    theirs: Any
    are_exact: bool


class CutSide(NamedTuple):
    """The file with each conflict settled for one side, and that side's part of each conflict."""

    text: bytes
    hunks: list[bytes]


def sides_of(path: Path, content: bytes) -> Sides | None:
    """None if there is no conflict in `content`, or its sides are not JSON."""
    if (cut := cut_sides(content)) is None:
        return None
    for objects in _names_of_sides(path, content):
        base, ours, theirs = (_parsed(_blob(path, name) or b"") if name else None for name in objects)
        if ours is not None and theirs is not None:
            return Sides(base, ours, theirs, are_exact=True)
    ours, theirs = (_parsed(side.text) for side in cut)
    return None if ours is None or theirs is None else Sides(None, ours, theirs, are_exact=False)


def cut_sides(content: bytes) -> tuple[CutSide, CutSide] | None:
    if not (conflicts := list(_CONFLICT.finditer(content))):
        return None
    ours, theirs = (
        CutSide(_CONFLICT.sub(rb"\g<%s>" % side.encode(), content), [conflict[side] for conflict in conflicts])
        for side in ("ours", "theirs")
    )
    return ours, theirs


def unblended(path: Path) -> Any:
    """If each side replaced one file with a similar one, git takes that for two renames and blends both into each.

    This is the JSON as its own side has it, while that merge is under way, and otherwise None.
    """
    status = _git(path, "status", "--porcelain", "--no-renames", "--", path.name) or b""
    commit = {b"AU": "HEAD", b"UA": "MERGE_HEAD"}.get(status[:2])
    return commit and _parsed(_blob(path, f"{commit}:./{path.name}") or b"")


def versions_lost_by_git(path: Path) -> Iterator[bytes]:
    """What a file held wherever it was added, unless it has been changed or deleted since git last wrote it."""
    # Its own folder may have gone with it.
    beside, name = path.parent, f"{path.parent.name}/{path.name}"
    status = _git(beside, "status", "--porcelain", "--no-renames", "--", name)
    if status is None or not (status[1:2] in (b"", b" ") or status[:2] in _UNMERGED):
        return
    added = ("--ignore-missing", "--all", "MERGE_HEAD", "--full-history", "--no-renames", "--diff-filter=A")
    for commit in _words(_git(beside, "log", *added, "--no-show-signature", "--format=%H", "--", name)):
        if (content := _blob(beside, f"{commit}:./{name}")) is not None:
            yield content


def _names_of_sides(path: Path, content: bytes) -> Iterator[list[str | None]]:
    """Where git may have the ancestor's version, ours and theirs."""
    here = f"./{path.name}"
    # Until a conflict is marked as resolved, the index holds each.
    yield [f":{stage}:{here}" for stage in (1, 2, 3)]
    if _lines(_blob(path, f":0:{here}")) != _lines(content):
        return
    # It was added with its markers, and perhaps committed.
    undo = _words(_git(path, "ls-files", "-z", "--resolve-undo", "--", here), rb" ([0-9a-f]+ [123])\t")
    stages = {stage: name for name, stage in map(str.split, undo)}
    yield [stages.get(stage) for stage in "123"]
    commit = "".join(_words(_git(path, "rev-list", "-1", "HEAD", "--", here)))
    parents = _words(_git(path, "rev-parse", f"{commit}^@")) if commit else []
    if len(parents) == 2 and _lines(_blob(path, f"{commit}:{here}")) == _lines(content):
        ancestors = _words(_git(path, "merge-base", *parents)) or [""]
        yield [f"{each}:{here}" if each else None for each in (ancestors[0], *parents)]


def _blob(beside: Path, name: str) -> bytes | None:
    return _git(beside, "cat-file", "blob", name)


def _git(beside: Path, *arguments: str) -> bytes | None:
    command = ["git", "--no-optional-locks", "--literal-pathspecs", *arguments]
    try:
        done = subprocess.run(command, cwd=beside.parent, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout


def _words(output: bytes | None, pattern: bytes = rb"\S+") -> list[str]:
    return [word.decode("ascii", "replace") for word in re.findall(pattern, output or b"")]


def _lines(content: bytes | None) -> list[bytes]:
    return (content or b"").splitlines()


def _parsed(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None
