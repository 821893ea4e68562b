"""Naming a case file and reading its bytes."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from trialrun._cases.limits import MAX_FILE_BYTES, MEGABYTE
from trialrun._cases.source import Source


def source_of(path: Path) -> Source:
    with suppress(ValueError, OSError):
        path = path.relative_to(Path.cwd())
    return Source(str(path))


def read_bytes(path: Path, source: Source) -> bytes:
    try:
        if not path.is_file():
            raise source.error(None, "this is not a file. Give the path of one case file.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise source.error(None, f"it is larger than {MAX_FILE_BYTES // MEGABYTE} MB, the limit. Split it.")
        data = path.read_bytes()
    except OSError as error:
        raise source.error(
            None, f"it cannot be read: {error.strerror}. Close it elsewhere, or check its permissions."
        ) from None
    if data.startswith(b"version https://git-lfs"):
        raise source.error(None, "this is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    return data
