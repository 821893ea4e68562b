"""Removing shared content that no cassette uses."""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from trialrun._cassettes.pieces import PIECE_NAME
from trialrun._cassettes.reading import read_contents
from trialrun._runtime.locks import folder_alone


def remove_unused(folder: Path, among: Collection[str] | None = None) -> list[Path]:
    """Returns what it removed. If some cassette cannot be read, it raises and removes nothing."""
    if not folder.is_dir():
        return []
    with folder_alone(folder):
        unused = {path.name for path in folder.iterdir() if re.fullmatch(PIECE_NAME, path.name)}
        unused = unused if among is None else unused & set(among)
        # Not by glob, which would pass over a folder that cannot be listed.
        folders = [each for each in folder.parent.iterdir() if each.is_dir()] if unused else []
        files = sorted(path for each in folders for path in each.iterdir() if path.suffix in (".json", ".jsonl"))
        for path in files:
            # Any file counts, such as a copy that someone keeps of a cassette.
            with suppress(FileNotFoundError):
                unused -= set(re.findall(PIECE_NAME, path.read_bytes().replace(b"\0", b"").decode("latin-1")))
            if not unused:
                return []
        for cassette in {path.with_suffix(".json") for path in files if re.search(r"-[0-9a-f]{10}$", path.stem)}:
            unused -= set(read_contents(cassette).piece_names)
        for name in unused:
            (folder / name).unlink(missing_ok=True)
        with suppress(OSError):
            folder.rmdir()
    return [folder / name for name in sorted(unused)]
