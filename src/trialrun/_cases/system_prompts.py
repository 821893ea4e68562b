"""A folder of system prompts, one a file."""

from __future__ import annotations

import os
import sys

from trialrun._cases.decoding import decode
from trialrun._cases.paths import read_bytes, source_of
from trialrun._runtime.files import locate

_SUFFIXES = (".md", ".txt")


def load_system_prompts(folder: str | os.PathLike[str]) -> dict[str, str]:
    """The text of each `.md` and `.txt` file, by its name without the suffix, in name order. A README is left out.

    A relative path is relative to the calling file.
    """
    found = locate(folder, sys._getframe(1), "folder of system prompts")
    if not found.is_dir():
        raise source_of(found).error(None, "this is not a folder. Give the folder that holds the prompts.")
    prompts: dict[str, str] = {}
    for path in sorted(found.iterdir(), key=lambda path: path.stem):
        # Editors and macOS leave hidden companions with the same suffix.
        if path.suffix.lower() not in _SUFFIXES or path.name.startswith((".", "~$")) or path.stem.lower() == "readme":
            continue
        source = source_of(path)
        if path.stem in prompts:
            raise source.error(None, f"another file there is also named {path.stem!r}. Rename one.")
        prompts[path.stem] = decode(read_bytes(path, source), source).strip()
        if not prompts[path.stem]:
            raise source.error(None, "it is empty. Write the prompt, or delete the file.")
    if not prompts:
        raise source_of(found).error(None, "it holds no .md or .txt file, so there would be nothing to test.")
    return prompts
