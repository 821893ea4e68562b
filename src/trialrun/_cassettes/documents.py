"""What a cassette's JSON holds, in either format."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from trialrun._cassettes.format2 import Source
from trialrun._cassettes.stored import DAMAGE, Entries, Owner, damaged, owner_from_json
from trialrun._core.jsonish import JsonObject

if TYPE_CHECKING:
    from trialrun._cassettes.log import Log

FORMAT = 2


class Contents:
    piece_names: Collection[str] = ()
    log: Log | None = None
    is_conflicted = False
    # Whether entries were left out, as edited or mixed by a merge.
    lacks_some = False

    def __init__(self, owner: Owner | None, entries: Entries) -> None:
        self.owner = owner
        self.entries = entries


def read_document(path: Path, document: JsonObject, content: bytes = b"") -> Contents:
    try:
        if document["format"] == 1:
            from trialrun._cassettes.format1 import read_entries

            return Contents(owner_from_json(document["owner"]), read_entries(path, document["entries"]))
        source = Source(path, keeps_edits=True)
        contents = Contents(owner_from_json(document["owner"]), source.read(document["entries"], content))
    except DAMAGE as error:
        raise damaged(path, error) from None
    contents.piece_names = source.piece_names
    return contents
