"""A rename that was found, and how the workers of a run, and the run after a kill, get to know of it."""

from __future__ import annotations

import json
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from trialrun._core.text import digest
from trialrun._runtime.context import current_config


class Rename(NamedTuple):
    """Paths are from the rootdir, and names hold no secret."""

    old_cassette: str
    new_cassette: str
    old_name: str
    new_name: str
    # Where the former baselines belong now, if the test takes any.
    baseline_name: str | None
    is_moved: bool


def moves_folder(root: Path) -> Path:
    """It holds a note for each cassette that has moved ahead of its baseline."""
    return root / ".trialrun" / "runs" / "moves"


def may_write() -> bool:
    return current_config().mode in ("auto", "record")


def loans_folder() -> Path:
    """A replay writes nothing in the project."""
    return Path(tempfile.gettempdir(), f"trialrun-{current_config().run_id}-loans")


def note_path(folder: Path, cassette: str) -> Path:
    return folder / f"{digest(cassette, 24)}.json"


def write_note(path: Path, rename: Rename) -> None:
    """The run's own list of renames does without it, so a full disk is no error here."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(rename), encoding="ascii")


def read_note(path: Path) -> Rename | None:
    try:
        rename = Rename(*json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
    return rename if all(isinstance(text, str) for text in rename[:4]) else None


def has_moved(rename: Rename, root: Path) -> bool:
    """Version control may have undone it since."""
    return (root / rename.new_cassette).exists() and not (root / rename.old_cassette).exists()
