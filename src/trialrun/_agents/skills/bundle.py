"""The files that come with a skill. A model can read those that are listed here, and no path leads to any other."""

from __future__ import annotations

import os
import unicodedata
from pathlib import Path

from trialrun._agents.skills.front_matter import decode

_LARGEST_BYTES = 500_000
# What differs between machines would change the request.
_CLUTTER = ("__pycache__", "node_modules", "Thumbs.db", "desktop.ini")
# `evals` holds the skill's own test cases with their answers.
_NOT_BUNDLED = ("skill.md", "evals")


class UnreadableError(Exception):
    """Its message is for the model."""


def list_files(folder: Path) -> dict[str, Path]:
    """By relative path, spelt and ordered alike on every system."""
    root, found = folder.resolve(), {}
    for parent, folders, files in os.walk(root):
        folders[:] = [name for name in folders if _is_bundled(Path(parent, name), root)]
        for path in (Path(parent, name) for name in files):
            if _is_bundled(path, root) and path.is_file() and _leads_to_bundled(path, root):
                found[portable(path.relative_to(root).as_posix())] = path
    return dict(sorted(found.items()))


def read_file(folder: Path, asked: str) -> str:
    files = list_files(folder)
    name = listed_name(asked)
    if name not in files:
        raise UnreadableError(f"The skill has no file {asked!r}. Give a path from its list of files.")
    try:
        if files[name].stat().st_size > _LARGEST_BYTES:
            raise UnreadableError(f"{name} is too large to read.")
        return decode(files[name].read_bytes())
    except UnicodeError:
        raise UnreadableError(f"{name} is not UTF-8 text.") from None


def listed_name(asked: str) -> str:
    """A path that a model wrote, as `list_files` would spell it."""
    return unicodedata.normalize("NFC", asked).replace("\\", "/").removeprefix("./")


def portable(name: str) -> str:
    """A file's name, whatever the locale and however the file system stores accents."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode("utf-8", "replace"))


def _leads_to_bundled(path: Path, root: Path) -> bool:
    """A link must not show the model a file that it cannot read by its own name, such as `.env`."""
    target = path.resolve()
    if not target.is_relative_to(root):
        return False
    # The model may see the instructions, so a README that links to them stays.
    steps = [target, *target.parents][: len(target.relative_to(root).parts)]
    return target == root / "SKILL.md" or all(_is_bundled(step, root) for step in steps)


def _is_bundled(path: Path, root: Path) -> bool:
    is_left_out = path.parent == root and path.name.lower() in _NOT_BUNDLED
    return not (is_left_out or path.name.startswith(".") or path.name in _CLUTTER)
