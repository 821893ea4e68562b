"""Explaining a replay miss: what changed since the recording, in the user's terms, and what to do."""

from __future__ import annotations

import difflib
import itertools
import json
from collections import Counter
from collections.abc import Container

from trialrun._cassettes.rekeying import rekeyed
from trialrun._cassettes.store import CassetteFile, Slot
from trialrun._cassettes.volatile import find_volatile, placeholder_advice
from trialrun._core.errors import CassetteMiss
from trialrun._core.jsonish import JsonObject, to_json
from trialrun._core.messages import Message, shared_prefix
from trialrun._core.redaction import redact
from trialrun._core.text import plural, printable, shorten
from trialrun._protocols.codec import Codec
from trialrun._protocols.routes import codec_named
from trialrun._runtime.files import shown

_REMEDY = "Record it with: "
_MOST_PARTS = 4
_MOST_LINES = 14
_LINE_WIDTH = 200


def explain_miss(
    file: CassetteFile,
    slot: Slot,
    codec: Codec,
    request: JsonObject,
    used: Container[Slot],
    command: str,
    notes: list[str],
) -> CassetteMiss:
    no_file = f"There is no cassette at {shown(file.path)}. If it was recorded elsewhere, commit that file."
    lines = [
        f"{file.owner.name} sent a request that isn't recorded, and replay mode makes no live calls.",
        *(_findings(file, slot, codec, request, used) if file.entries else [] if notes else [no_file]),
        *notes,
        f"{_REMEDY}{command}",
    ]
    return CassetteMiss(printable(redact("\n".join(lines))))


def what_missed(message: str) -> list[str]:
    """A miss's lines less those about its test, so that all the misses from one edit to a prompt read the same."""
    return list(itertools.takewhile(lambda line: not line.startswith(_REMEDY), message.split("\n")[1:]))


def _findings(file: CassetteFile, slot: Slot, codec: Codec, request: JsonObject, used: Container[Slot]) -> list[str]:
    entries = dict(file.entries)
    if same := [other for other in entries if other.key == slot.key]:
        if in_trial := sum(other.trial == slot.trial for other in same):
            return [f"It was recorded {plural(in_trial, 'time')}, but is now sent more often. Repeats share no answer."]
        return [f"It is recorded for other trials, but not for trial {slot.trial}."]
    unused = [entry.whole() for other, entry in entries.items() if other not in used]
    candidates = unused or [entry.whole() for entry in entries.values()]
    entry = _as_keyed_now(nearest(codec.name, request, candidates))
    lines = describe_difference(entry["protocol"], entry["request"], codec.name, request)
    if advice := find_volatile(entry["request"], request):
        lines.append(advice)
    lines += placeholder_advice(entry["request"], request)
    if not unused:
        lines.insert(0, "Every recording in the cassette was already used, so this is an extra call.")
    return lines


def _as_keyed_now(entry: JsonObject) -> JsonObject:
    """So that the difference shows nothing that a newer setting or release leaves out."""
    now = next(rekeyed(entry), None)
    return entry if now is None else entry | {"request": now.keyed.request}


def nearest(protocol: str, request: JsonObject, entries: list[JsonObject]) -> JsonObject:
    wanted = _parts(protocol, request)
    words = _words(wanted)

    def closeness(entry: JsonObject) -> tuple[bool, int, int]:
        parts = _parts(entry["protocol"], entry["request"])
        differing = sum(parts.get(name) != wanted.get(name) for name in parts | wanted)
        theirs = _words(parts)
        return entry["protocol"] == protocol, -differing, -((words - theirs) + (theirs - words)).total()

    return max(entries, key=closeness)


def describe_difference(old_protocol: str, old: JsonObject, new_protocol: str, new: JsonObject) -> list[str]:
    before, after = _parts(old_protocol, old), _parts(new_protocol, new)
    changed = [name for name in after | before if before.get(name) != after.get(name)]
    if not changed:
        before, after = ({"the request body": _pretty(body)} for body in (old, new))
        changed = list(after)
    lines: list[str] = []
    for name in changed[:_MOST_PARTS]:
        lines.append(f"and in {name}:" if lines else f"The nearest recording differs in {name}:")
        lines += line_diff(before.get(name), after.get(name))
    if len(changed) > _MOST_PARTS:
        lines.append(f"and in {len(changed) - _MOST_PARTS} more: {shorten(', '.join(changed[_MOST_PARTS:]), 200)}.")
    return lines


def line_diff(old: str | None, new: str | None) -> list[str]:
    before, after = ([] if text is None else text.split("\n") for text in (old, new))
    lines = []
    for action, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if action == "equal":
            continue
        removed, added = before[old_start:old_end], after[new_start:new_end]
        # A change that is only white space would look like none.
        invisible = "".join(removed).split() == "".join(added).split()
        # In a long line, show the stretch where it starts to differ.
        common = shared_prefix(removed[0], added[0]) if removed and added else 0
        for sign, block in (("-", removed), ("+", added)):
            for position, line in enumerate(block):
                if position == 0 and common > _LINE_WIDTH - 60:
                    line = "..." + line[common - 60 :]
                lines.append(f"  {sign} {shorten(repr(line) if invisible else line, _LINE_WIDTH)}")
    hidden = len(lines) - _MOST_LINES
    return [*lines[:_MOST_LINES], f"  ... and {hidden} more lines"] if hidden > 0 else lines


def _parts(protocol: str, body: JsonObject) -> dict[str, str]:
    codec = codec_named(protocol)
    if codec.kind == "opaque":
        return {f"the {name}": _pretty(value) for name, value in body.items()}
    request = codec.read_request(body)
    parts = {"the protocol": protocol, "the model": request.model}
    if system := [message.text for message in request.messages if message.role == "system"]:
        parts["the system prompt"] = "\n".join(system)
    turns = [message for message in request.messages if message.role != "system"]
    parts |= {f"message {number} ({turn.role})": _said(turn) for number, turn in enumerate(turns, 1)}
    parts |= {f"the tool {tool.name}": f"{tool.description}\n{_pretty(tool.parameters)}" for tool in request.tools}
    return parts | {f"the parameter {name}": _pretty(value) for name, value in request.params.items()}


def _said(message: Message) -> str:
    return "\n".join([message.text, *map(repr, message.tool_calls), *map(to_json, message._attachments)])


def _pretty(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False)


def _words(parts: dict[str, str]) -> Counter[str]:
    return Counter(word for text in parts.values() for word in text.split())
