"""Telling, by the files' times, that nothing in a project was edited since a cassette was written."""

from __future__ import annotations

import functools
import math
import os
from pathlib import Path

from trialrun._runtime.context import current_config

_NOT_SOURCES = (".git", ".trialrun", ".hypothesis", ".coverage", ".tox", "_cache", "__pycache__", "node_modules")
_MOST_FILES = 20_000
# git writes all the files of a checkout at about one time, in any order.
_MARGIN_SECONDS = 0.25


def is_newest(cassette: Path, root: Path) -> bool:
    """False if that is not known. Ask before this run first writes the cassette."""
    run = current_config().run_id
    return _last_edit(root, run) + _MARGIN_SECONDS < _written(cassette, run)


@functools.cache
def _written(cassette: Path, _run: str) -> float:
    try:
        return cassette.stat().st_mtime
    except OSError:
        return -math.inf


@functools.cache
def _last_edit(root: Path, _run: str) -> float:
    latest, count, folders = -math.inf, 0, [str(root)]
    try:
        while folders and count <= _MOST_FILES:
            with os.scandir(folders.pop()) as listing:
                entries = [entry for entry in listing if not entry.name.endswith(_NOT_SOURCES)]
            if any(entry.name == "pyvenv.cfg" for entry in entries):
                continue
            count += len(entries)
            folders += [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
            # A file that is moved into place keeps its time of modification.
            times = (entry.stat() for entry in entries if entry.is_file())
            latest = max([latest, *(max(each.st_mtime, each.st_ctime) for each in times)])
    except OSError:
        return math.inf
    return latest if count and not folders else math.inf
