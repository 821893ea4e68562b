"""Reading a user's file, and writing new ones beside theirs."""

from __future__ import annotations

import itertools
import os
import re
from pathlib import Path

from trialrun._cases.decoding import decode
from trialrun._cases.paths import read_bytes, source_of
from trialrun._core.errors import UsageError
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


def write_new(path: Path, text: str) -> bool:
    """False if something is there already, which is then left as it is."""
    if os.path.lexists(path):
        return False
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(text.encode("utf-8", "backslashreplace"))
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Check that its folder can be written to.") from None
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
