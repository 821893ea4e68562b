"""What a project has recorded, for questions that come up before its tests are collected."""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from trialrun._cassettes.store import cassettes_folder

# pytest may have been started in a home folder.
_MOST_FOLDERS = 5000
_NO_TESTS_IN = ("__pycache__", "node_modules", "site-packages")


def cassette_files(roots: Iterable[Path]) -> Iterator[Path]:
    """Nearest first. Hidden folders and virtual environments are left out."""
    seen = dict.fromkeys(roots)
    waiting = deque(seen)
    while waiting:
        folder = waiting.popleft()
        with suppress(OSError):
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
            if ".trialrun" in entries:
                yield from cassettes_folder(folder).glob("*/*.json")
            if len(seen) < _MOST_FOLDERS and not entries.keys() & {"pyvenv.cfg", "conda-meta"}:
                below = [folder / name for name, entry in entries.items() if _may_hold_tests(entry)]
                waiting += [each for each in below if each not in seen]
                seen |= dict.fromkeys(below)


def _may_hold_tests(entry: os.DirEntry[str]) -> bool:
    return not entry.name.startswith(".") and entry.name not in _NO_TESTS_IN and entry.is_dir(follow_symlinks=False)


def models_in(path: Path) -> set[str]:
    """Without parsing it, which is slow, and fails on a merge conflict."""
    try:
        return {name.decode(errors="replace") for name in re.findall(rb'"model": ?"([^"]+)"', path.read_bytes())}
    except OSError:
        return set()
