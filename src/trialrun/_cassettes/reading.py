"""All that is on disk for one cassette: its file, both sides of a conflict in that, and its log."""

from __future__ import annotations

from pathlib import Path

from trialrun._cassettes.documents import FORMAT, Contents, read_document
from trialrun._cassettes.stored import REMEDY
from trialrun._core.errors import CassetteError
from trialrun._runtime.files import is_stored, read_versioned_json


def read_contents(path: Path) -> Contents:
    if not is_stored(f"{path}l"):
        return _read_file(path)
    from trialrun._cassettes.log import Log

    log = Log(path)
    # First, or another run could fold it into the file between the two reads.
    lines = log.unread()
    contents = _read_file(path)
    log.apply(lines, contents.entries)
    contents.log, contents.owner = log, contents.owner or log.owner
    contents.piece_names = {*contents.piece_names, *log.source.piece_names}
    return contents


def _read_file(path: Path) -> Contents:
    try:
        document = read_versioned_json(path, "cassette", FORMAT, CassetteError, REMEDY)
    except CassetteError:
        from trialrun._cassettes.merging import read_conflicted

        if (contents := read_conflicted(path)) is None:
            raise
        return contents
    return Contents(None, {}) if document is None else read_document(path, document)
