"""Explaining a replay miss: what changed since the recording, in the user's terms, and what to do."""

from __future__ import annotations

import difflib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import replace

from trialrun._cassettes.line_edits import edits_between
from trialrun._cassettes.rekeying import as_keyed_now
from trialrun._cassettes.stale import stale_with, sum_of
from trialrun._cassettes.store import CassetteFile, Slot
from trialrun._cassettes.stored import Entries
from trialrun._cassettes.volatile import find_volatile, placeholder_advice
from trialrun._core.errors import CassetteMiss
from trialrun._core.images import CANNOT_SEE, read_image
from trialrun._core.jsonish import JsonObject, to_json
from trialrun._core.messages import Message, shared_prefix
from trialrun._core.misses import Edit, Miss
from trialrun._core.redaction import REDACTED, redact
from trialrun._core.text import plural, printable, shorten
from trialrun._protocols.codec import Codec
from trialrun._protocols.opaque import Opaque
from trialrun._protocols.routes import codec_named
from trialrun._runtime.files import shown

_LONGEST_NOTE = 1000
_MOST_PARTS = 4
_MOST_LINES = 14
_LINE_WIDTH = 200
_ONLY_A_SECRET = (
    "It differs from its recording only in a secret, such as a key that a tool repeats. For any value to match there, "
    "add a pattern for it to llm_redact."
)
_HISTORY = (
    "The recorded conversation now starts at {}. If another test left the turns before it, as in a shared "
    "checkpointer or session, give each test its own."
)
_NO_IMAGES = (
    "The recording was made without the images. Earlier releases did not show a model the images in a tool's result, "
    "or a judge those in what it judged, so such a reply cannot stand for this one."
)
_FIRST_TOOLS = (
    "The tools changed during the run. In earlier releases Agent kept an MCP server's first list, so a reply that one "
    "of them recorded cannot stand for this one."
)


def explain_miss(
    file: CassetteFile,
    slot: Slot,
    codec: Codec,
    request: JsonObject,
    used: Container[Slot],
    command: str,
    notes: list[str],
) -> CassetteMiss:
    if file.entries:
        lines, miss = _findings(dict(file.entries), slot, codec, request, used)
    elif notes:
        lines, miss = [], Miss("other")
    else:
        lines = [f"There is no cassette at {shown(file.path)}. If it was recorded elsewhere, commit that file."]
        miss = Miss("no_cassette")
    opening = f"{file.owner.name} sent a request that isn't recorded, and replay mode makes no live calls."
    error = CassetteMiss(printable(redact("\n".join([opening, *lines, *notes, f"Record it with: {command}"]))))
    miss = replace(miss, notes=tuple(shorten(note, _LONGEST_NOTE) for note in [*miss.notes, *notes]))
    if (owner := file.owner).kind == "test":
        error._miss = replace(miss, trials_recorded=len({each.trial for each in list(file.entries)}))
    else:
        name = owner.name if owner.kind == "fixture" else f"cassette {owner.name}"
        error._miss = replace(miss, stale=None, shared=miss.stale, cassette=f"{name} ({shown(file.path)})")
    return error


def shared_lines(message: str) -> tuple[str, ...]:
    """Of a miss with no diff, such as for lack of a key, those that are the same for every test that it hits."""
    lines = [line for line in message.split("\n") if not line.startswith("Its last message: ")]
    return tuple(shorten(line, _LONGEST_NOTE) for line in lines[:_MOST_PARTS])


def _findings(
    entries: Entries, slot: Slot, codec: Codec, request: JsonObject, used: Container[Slot]
) -> tuple[list[str], Miss]:
    if same := [other for other in entries if other.key == slot.key]:
        if repeated := [other for other in same if other.trial == slot.trial]:
            said = (
                f"It was recorded {plural(len(repeated), 'time')}, but is now sent more often. Repeats share no answer."
            )
            return [said], Miss("repeat", stale=sum_of([entries[repeated[0]]]))
        said = f"It is recorded for other trials, but not for trial {slot.trial}."
        return [said], Miss("new_trial", stale=stale_with(same[0], entries, used))
    in_trial = [other for other in entries if other.trial == slot.trial] or list(entries)
    unused = [other for other in in_trial if other not in used]
    candidates = {other: entries[other].whole() for other in unused or in_trial}
    if codec.was_unread:
        candidates = {other: _as_keyed_now(each) for other, each in candidates.items()}
    found = nearest(codec.name, request, list(candidates.values()))
    entry = _as_keyed_now(found)
    lines = describe_difference(entry["protocol"], entry["request"], codec.name, request)
    advice = [*filter(None, [find_volatile(entry["request"], request)]), *placeholder_advice(entry["request"], request)]
    if _shows_new_images(codec.name, request) and not _shows_new_images(entry["protocol"], entry["request"]):
        advice.append(_NO_IMAGES)
    if _only_tools_changed(entry, codec.name, request, [entries[each].whole() for each in in_trial if each in used]):
        advice.append(_FIRST_TOOLS)
    if not unused:
        extra = "Every recording in the cassette was already used, so this is an extra call."
        return [extra, *lines, *advice], Miss("extra_call")
    stale = stale_with(next(other for other, each in candidates.items() if each is found), entries, used)
    if (entry["protocol"], entry["request"]) == (codec.name, request) and REDACTED in to_json(request):
        return [_ONLY_A_SECRET], Miss("other", notes=(_ONLY_A_SECRET,), stale=stale)
    return [*lines, *advice], Miss("edit", _edits(entry, codec.name, request), tuple(advice), stale)


def _shows_new_images(protocol: str, body: JsonObject) -> bool:
    """Whether it has any that earlier releases left out: a tool's, or a judge's."""
    codec = codec_named(protocol)
    messages = codec.read_request(body).messages if codec.kind == "chat" else []
    return any(
        each.images if each.role == "tool" else each.role == "system" and CANNOT_SEE in each.text for each in messages
    )


def _only_tools_changed(entry: JsonObject, protocol: str, request: JsonObject, replayed: list[JsonObject]) -> bool:
    """Whether the recording still has the tools that the trial's earlier turns had, and differs in nothing else."""
    if entry["protocol"] != protocol or not (parts := differing_parts(protocol, entry["request"], request)):
        return False
    kept = (each["request"].get("tools") == entry["request"].get("tools") for each in replayed)
    return all(part.startswith("the tool ") and part != "the tool messages" for part in parts) and any(kept)


def _edits(entry: JsonObject, protocol: str, request: JsonObject) -> tuple[Edit, ...]:
    old, new = _parts(entry["protocol"], entry["request"]), _parts(protocol, request)
    return (
        edits_between(_comparable(old, new), _comparable(new, old))
        or edits_between(old, new)
        or edits_between(*({"the request body": _pretty(body)} for body in (entry["request"], request)))
    )


def _comparable(parts: dict[str, str], others: dict[str, str]) -> dict[str, str]:
    """Messages go by role, as their numbers differ by test. A tool that came or went is one line, not its schema."""
    texts = defaultdict(list)
    for name, text in parts.items():
        if name.startswith("the tool ") and name not in others:
            texts["the list of tools"].append(f"{name.removeprefix('the tool ')}: {text.partition(chr(10))[0]}")
        else:
            texts[part_without_number(name)].append(text.removesuffix("\n"))
    return {name: "\n".join(each) for name, each in texts.items()}


def part_without_number(name: str) -> str:
    return re.sub(r"^message \d+ \((.+)\)$", r"the \1 messages", name)


def _as_keyed_now(entry: JsonObject) -> JsonObject:
    """So that the difference shows nothing that a newer setting or release leaves out."""
    now = as_keyed_now(entry)
    # A protocol of a later release keeps its name, though it is not read.
    return entry | {"request": now.body} | ({"protocol": now.codec.name} if now.codec.was_unread else {})


def nearest(protocol: str, request: JsonObject, entries: list[JsonObject]) -> JsonObject:
    wanted = _parts(protocol, request)
    words = _words(wanted)

    def closeness(entry: JsonObject) -> tuple[bool, int, int]:
        parts = _parts(entry["protocol"], entry["request"])
        differing = sum(parts.get(name) != wanted.get(name) for name in parts | wanted)
        theirs = _words(parts)
        return entry["protocol"] == protocol, -differing, -((words - theirs) + (theirs - words)).total()

    return max(entries, key=closeness)


def differing_parts(protocol: str, old: JsonObject, new: JsonObject) -> list[str]:
    before, after = _parts(protocol, old), _parts(protocol, new)
    return list(
        dict.fromkeys(part_without_number(each) for each in after | before if before.get(each) != after.get(each))
    )


def describe_difference(old_protocol: str, old: JsonObject, new_protocol: str, new: JsonObject) -> list[str]:
    before, after = _parts(old_protocol, old), _parts(new_protocol, new)
    moved = _moved_messages(before, after)
    before = {name: text for name, text in before.items() if name not in moved}
    after = {name: text for name, text in after.items() if name not in moved.values()}
    changed = [name for name in after | before if before.get(name) != after.get(name)]
    if not changed:
        before, after = ({"the request body": _pretty(body)} for body in (old, new))
        changed = list(after)
    lines: list[str] = []
    for name in changed[:_MOST_PARTS]:
        lines.append(f"and in {name}:" if lines else f"The nearest recording differs in {name}:")
        was, now = before.get(name), after.get(name)
        # A reply that only calls tools has no text, which is not worth a line.
        if was is None or now is None:
            was, now = (text and text.removeprefix("\n") for text in (was, now))
        lines += line_diff(was, now)
    if len(changed) > _MOST_PARTS:
        lines.append(f"and in {len(changed) - _MOST_PARTS} more: {shorten(', '.join(changed[_MOST_PARTS:]), 200)}.")
    opening = moved.get("message 1 (user)")
    if opening and not any(map(_is_a_message, before)) and any(name.endswith("(assistant)") for name in after):
        lines.append(_HISTORY.format(opening))
    return lines


def _moved_messages(before: dict[str, str], after: dict[str, str]) -> dict[str, str]:
    """The new name of each message that is unchanged, but has another number as others came or went before it."""
    old, new = ([name for name in parts if _is_a_message(name)] for parts in (before, after))
    if len(old) == len(new):
        return {}
    said = [
        [(part_without_number(name), parts[name]) for name in names] for names, parts in ((old, before), (new, after))
    ]
    return {
        old[old_start + offset]: new[new_start + offset]
        for old_start, new_start, size in difflib.SequenceMatcher(None, said[0], said[1], False).get_matching_blocks()
        for offset in range(size)
        if old_start != new_start
    }


def _is_a_message(name: str) -> bool:
    return part_without_number(name) != name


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
    if isinstance(codec, Opaque):
        return {name: _pretty(value) for name, value in codec.named_parts(body).items()}
    request = codec.read_request(body)
    parts = {"the protocol": protocol, "the model": request.model}
    if system := [_said(message) for message in request.messages if message.role == "system"]:
        parts["the system prompt"] = "\n".join(system)
    turns = [message for message in request.messages if message.role != "system"]
    parts |= {f"message {number} ({turn.role})": _said(turn) for number, turn in enumerate(turns, 1)}
    parts |= {f"the tool {tool.name}": f"{tool.description}\n{_pretty(tool.parameters)}" for tool in request.tools}
    return parts | {f"the parameter {name}": _pretty(value) for name, value in request.params.items()}


def _said(message: Message) -> str:
    others = [to_json(part) for part in message._attachments if read_image(part) is None]
    images = [f"the image: {image}" for image in message.images]
    return "\n".join([message.text, *map(repr, message.tool_calls), *images, *others])


def _pretty(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False)


def _words(parts: dict[str, str]) -> Counter[str]:
    return Counter(word for text in parts.values() for word in text.split())
