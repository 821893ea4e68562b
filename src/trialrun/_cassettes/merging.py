"""The recordings of both sides of a cassette in which git has left conflict markers."""

from __future__ import annotations

import json
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

from trialrun._cassettes import format1
from trialrun._cassettes.documents import FORMAT, Contents, read_document
from trialrun._cassettes.format2 import Source
from trialrun._cassettes.packing import points_elsewhere
from trialrun._cassettes.stored import DAMAGE, REMEDY, Entries, Owner, Slot, StoredEntry, owner_from_json
from trialrun._core.errors import CassetteError
from trialrun._core.jsonish import JsonObject
from trialrun._runtime.conflicts import CutSide, cut_sides, sides_of, unblended
from trialrun._runtime.files import check_format, read_stored


def read_conflicted(path: Path) -> Contents | None:
    """None if the file has no conflict that can be read."""
    try:
        content = read_stored(path)
    except OSError:
        return None
    base = Contents(None, {})
    if (sides := sides_of(path, content)) is not None and sides.are_exact:
        ours, theirs = _read_side(path, sides.ours), _read_side(path, sides.theirs)
        with suppress(CassetteError):
            base = _read_side(path, sides.base)
    elif (cut := cut_sides(content)) is None:
        return None
    elif (own := unblended(path)) is not None:
        ours = theirs = _read_side(path, own)
    elif all(map(_is_a_cassette, cut)):
        ours, theirs = _salvage(path, *cut), _salvage(path, *cut[::-1])
    else:
        return None
    merged = Contents(ours.owner or theirs.owner, _union(ours.entries, theirs.entries, base.entries))
    merged.piece_names = {*ours.piece_names, *theirs.piece_names}
    merged.is_conflicted, merged.lacks_some = True, ours.lacks_some or theirs.lacks_some
    return merged


def _read_side(path: Path, document: object) -> Contents:
    return read_document(path, check_format(document, path, "cassette", FORMAT, CassetteError, REMEDY))


def _union(ours: Entries, theirs: Entries, base: Entries) -> Entries:
    """Later turns quote earlier replies, so one side wins all of a trial's slots that both have.

    That is the side with more further calls, or else the one that has recorded more again.
    """
    further, renewed = Counter[int](), Counter[int]()
    for side, other, sign in ((ours, theirs, -1), (theirs, ours, 1)):
        for slot, entry in side.items():
            if slot not in other:
                further[slot.trial] += sign * (slot not in base)
            elif slot not in base or not _is_same(entry, base[slot]):
                renewed[slot.trial] += sign
    won = {slot: entry for slot, entry in theirs.items() if (further[slot.trial], renewed[slot.trial]) > (0, 0)}
    merged = ours | {slot: entry for slot, entry in theirs.items() if slot not in ours} | won
    return dict(sorted(merged.items(), key=lambda item: item[0].trial))


def _is_same(one: StoredEntry, other: StoredEntry) -> bool:
    """Only a change of format packs a reply anew, and it keeps the time taken."""
    is_comparable = type(one) is type(other)
    return all(one.fields.get(name) == other.fields.get(name) for name in ("ms", "response")[: 1 + is_comparable])


def _is_a_cassette(side: CutSide) -> bool:
    version = re.search(rb'^  "format": (\d+),', side.text, re.MULTILINE)
    return version is not None and int(version[1]) <= FORMAT and side.text.rstrip().endswith(b"}")


def _salvage(path: Path, side: CutSide, other: CutSide) -> Contents:
    """A side that is cut from the markers also has the other's lines, so it may pair a request with another's reply.

    Nor need it be JSON. An entry is kept if it has its checksum. One of format 1 has none, and is kept only if it lies
    wholly inside a conflict or wholly outside.
    """
    source, entries, texts = Source(path), Entries(), _entry_texts(side.text)
    old: list[JsonObject] = []
    others, hunks = set(_entry_texts(other.text)), b"\0".join(side.hunks)
    for position, text in enumerate(texts):
        with suppress(*DAMAGE, CassetteError):
            fields = json.loads(b"{%s}" % text)
            if "check" in fields:
                entries |= source.read([fields]) if fields["check"] else {}
            # A pointer of format 1 counts the entries before it.
            elif (text in others or text in hunks) and (len(old) == position or not points_elsewhere(repr(fields))):
                slot = Slot(fields["key"], fields["trial"], fields["occurrence"])
                entry = format1.read_entries(path, [*old, fields])[slot]
                entry.whole()
                entries[slot] = entry
                old.append(fields)
    contents = Contents(_owner(side.text), entries)
    contents.piece_names, contents.lacks_some = source.piece_names, len(entries) < len(texts) or not texts
    return contents


def _entry_texts(content: bytes) -> list[bytes]:
    starts = re.split(rb"(?m)^    \{\r?\n", content)[1:]
    return [re.split(rb"(?m)^    \}", start, maxsplit=1)[0] for start in starts]


def _owner(content: bytes) -> Owner | None:
    with suppress(*DAMAGE):
        return owner_from_json(json.loads(re.findall(rb'(?m)^  "owner": (\{.*\})', content)[0]))
    return None
