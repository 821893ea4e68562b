"""All that is on disk for one cassette: its file, both sides of a conflict in that, and its log."""

from __future__ import annotations

import json
import os
from pathlib import Path

from trialrun._cassettes.documents import FORMAT, Contents, read_document
from trialrun._cassettes.stored import DAMAGE, REMEDY
from trialrun._core.errors import CassetteError
from trialrun._runtime.context import current_config
from trialrun._runtime.files import read_stored, read_versioned_json

_decode = json.JSONDecoder().raw_decode
_READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_ONE_READ = 64 * 1024


def read_contents(path: Path) -> Contents:
    """Every replayed test comes through here, so the usual file takes a short way.

    Any other is read again, by code that knows encodings and conflicts, and can say what is wrong.
    """
    name = f"{path}"
    if current_config().sent_files is not None or os.access(f"{name}l", os.F_OK):
        return _read_with_log(path)
    try:
        descriptor = os.open(name, _READ_ONLY)
        try:
            content = os.read(descriptor, _ONE_READ)
        finally:
            os.close(descriptor)
        content = read_stored(path) if content[_ONE_READ - 1 :] else content
        document, end = _decode(text := content.decode())
        is_usual = text[end:] in ("\n", "\r\n") and type(version := document["format"]) is int and 0 < version <= FORMAT
    except FileNotFoundError:
        return Contents(None, {})
    except (OSError, *DAMAGE):
        is_usual = False
    return read_document(path, document, content) if is_usual else _read_file(path)


def _read_with_log(path: Path) -> Contents:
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
