"""Explaining a replay miss: what changed since the recording, and what to do."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from trialrun._cassettes.differences import describe_difference, nearest
from trialrun._cassettes.store import CassetteFile, Slot
from trialrun._cassettes.volatile import find_volatile, placeholder_advice
from trialrun._core.errors import CassetteMiss
from trialrun._core.jsonish import JsonObject
from trialrun._core.redaction import redact
from trialrun._core.text import plural, printable
from trialrun._protocols.codec import Codec
from trialrun._runtime.files import shown
from trialrun._runtime.reporting import warn

_REMEDY = "Record it with: "


def explain_miss(
    file: CassetteFile, slot: Slot, codec: Codec, request: JsonObject, used: Container[Slot], command: str
) -> CassetteMiss:
    holder = None if file.entries else _holder(file.path, slot.key)
    lines = [
        f"{file.owner.name} sent a request that isn't recorded, and replay mode makes no live calls.",
        *(_findings(file, slot, codec, request, used) if file.entries else _no_cassette(file.path, holder)),
        f"{_REMEDY}{command}",
    ]
    miss = CassetteMiss(printable(redact("\n".join(lines))))
    miss._found_in = holder
    return miss


def what_missed(message: str) -> list[str]:
    """A miss's lines less those about its test, so that all the misses from one edit to a prompt read the same."""
    return list(itertools.takewhile(lambda line: not line.startswith(_REMEDY), message.split("\n")[1:]))


def warn_of_volatile_request(file: CassetteFile, slot: Slot, request: JsonObject, used: Container[Slot]) -> None:
    """In auto mode such a test stays green, and pays again on every run."""
    unused = (entry.whole() for other, entry in file.entries.items() if other.trial == slot.trial and other not in used)
    if (entry := next(unused, None)) and (found := find_volatile(entry["request"], request)) and found.explains_all:
        warn(
            printable(f"A request was paid for again, as it differs from its recording in values alone. {found.advice}")
        )


def _findings(file: CassetteFile, slot: Slot, codec: Codec, request: JsonObject, used: Container[Slot]) -> list[str]:
    if same := [other for other in file.entries if other.key == slot.key]:
        if in_trial := sum(other.trial == slot.trial for other in same):
            return [f"It was recorded {plural(in_trial, 'time')}, but is now sent more often. Repeats share no answer."]
        return [f"It is recorded for other trials, but not for trial {slot.trial}."]
    unused = [entry.whole() for other, entry in file.entries.items() if other not in used]
    entry = nearest(codec.name, request, unused or [entry.whole() for entry in file.entries.values()])
    lines = describe_difference(entry["protocol"], entry["request"], codec.name, request)
    if volatile := find_volatile(entry["request"], request):
        lines.append(volatile.advice)
    lines += placeholder_advice(entry["request"], request)
    if not unused:
        lines.insert(0, "Every recording in the cassette was already used, so this is an extra call.")
    return lines


def _no_cassette(path: Path, holder: Path | None) -> list[str]:
    if holder is None:
        return [f"There is no cassette at {shown(path)}. If it was recorded elsewhere, commit that file."]
    return [
        f"The same request is in {shown(holder)}.",
        f"If this is that test, renamed or moved, move that file to {shown(path)}, and bless again.",
    ]


def _holder(missing: Path, key: str) -> Path | None:
    holders = [path for path in _keys_on_disk(missing.parent.parent).get(key, []) if path.exists()]
    return min(holders, key=lambda path: path.parent != missing.parent, default=None)


@functools.cache
def _keys_on_disk(folder: Path) -> dict[str, list[Path]]:
    index: dict[str, list[Path]] = {}
    for path in sorted(folder.glob("*/*.json")):
        with suppress(OSError):
            for key in re.findall(rb'"key": ?"([0-9a-f]+)"', path.read_bytes()):
                index.setdefault(key.decode(), []).append(path)
    return index
