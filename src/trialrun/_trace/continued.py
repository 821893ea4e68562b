"""Lines of a trace file that continue an earlier line and do not repeat it. See docs/reference/formats.md."""

from __future__ import annotations

import hashlib
import os
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from trialrun._core.jsonish import JsonObject, as_object

WHOLE_FORMAT, CONTINUED_FORMAT = 1, 2
# A line that repeats no more than this is written whole, so that a short trace can be read line by line.
_MOST_MESSAGES, _MOST_CHARACTERS = 32, 32_000
_REMEMBERED = 100_000


class _Part(NamedTuple):
    """A system prompt, a list of tools, or a dialogue up to one of its messages."""

    digest: bytes
    characters: int


class _Line(NamedTuple):
    id: str
    system: _Part
    tools: _Part


class Draft(NamedTuple):
    """What to write for a call, and the parts that later lines can take from it."""

    content: JsonObject
    line: _Line | None = None
    dialogue: Sequence[_Part] = ()

    @property
    def format(self) -> int:
        return CONTINUED_FORMAT if "continues" in self.content else WHOLE_FORMAT


class WrittenLines:
    """The long lines that one writer has put in its file. It holds digests, and none of their text."""

    def __init__(self) -> None:
        self._latest_with: OrderedDict[bytes, _Line] = OrderedDict()

    def draft(self, content: JsonObject) -> Draft:
        system, dialogue = _split(content["messages"])
        starts = _starts([*dialogue, content["reply"]] if content["reply"] else dialogue)
        line = _Line(os.urandom(8).hex(), _part("system", system), _part("tools", content["tools"]))
        size = line.system.characters + line.tools.characters + (starts[-1].characters if starts else 0)
        if not _is_long(len(starts), size):
            return Draft(content)
        content = {"line_id": line.id, **content}
        size, count, earlier = max(self._candidates(line, starts[: len(dialogue)]), default=(0, 0, line))
        if _is_long(count, size):
            own_system = {} if earlier.system == line.system else {"system": system}
            content |= {
                "continues": {"line_id": earlier.id, "messages": count, **own_system},
                "messages": dialogue[count:],
                "tools": None if content["tools"] and earlier.tools == line.tools else content["tools"],
            }
        return Draft(content, line, starts)

    def add(self, draft: Draft) -> None:
        """Only once it is in the file, or a lost line would take the later ones with it."""
        if (line := draft.line) is None:
            return
        for part in (*draft.dialogue, line.system, line.tools):
            self._latest_with[part.digest] = line
            self._latest_with.move_to_end(part.digest)
        while len(self._latest_with) > _REMEMBERED:
            self._latest_with.popitem(last=False)

    def _candidates(self, line: _Line, starts: Sequence[_Part]) -> list[tuple[int, int, _Line]]:
        """Lines to continue, each after the characters and the messages that it would save."""
        known = self._latest_with
        found = [(0, 0, known[part.digest]) for part in (line.system, line.tools) if part.digest in known]
        if count := next((count for count in range(len(starts), 0, -1) if starts[count - 1].digest in known), 0):
            found.append((starts[count - 1].characters, count, known[starts[count - 1].digest]))
        return [
            (size + sum(part.characters for part in {line.system, line.tools} & {each.system, each.tools}), count, each)
            for size, count, each in found
        ]


def made_whole(line: JsonObject, earlier_lines: Mapping[str, JsonObject]) -> JsonObject:
    """`earlier_lines` are whole, and by their `line_id`. A ValueError says why the line cannot be made so."""
    link = as_object(line.get("continues"))
    name, count = link.get("line_id"), link.get("messages")
    lists = (line.get("messages"), link.get("system", []))
    if not (isinstance(name, str) and type(count) is int and all(isinstance(each, list) for each in lists)):
        raise ValueError("a line of format 2 does not say what it continues, so it has been altered")
    if (earlier := earlier_lines.get(name)) is None:
        raise ValueError(f"a line continues the one whose line_id is {name!r}, and no line before it has that id")
    system, dialogue = _split(earlier["messages"])
    dialogue += [earlier["reply"]] if earlier.get("reply") else []
    if not 0 <= count <= len(dialogue):
        raise ValueError(f"a line takes {count} messages from the one whose line_id is {name!r}, of {len(dialogue)}")
    tools = earlier.get("tools") if line.get("tools") is None else line["tools"]
    return line | {"messages": [*link.get("system", system), *dialogue[:count], *line["messages"]], "tools": tools}


def _is_long(messages: int, characters: int) -> bool:
    return messages > _MOST_MESSAGES or characters > _MOST_CHARACTERS


def _split(messages: list[Any]) -> tuple[list[Any], list[Any]]:
    """The system prompt is apart from the dialogue, since it may change on every turn, as when it gives the time."""
    is_dialogue = (as_object(message).get("role") != "system" for message in messages)
    at = next((position for position, found in enumerate(is_dialogue) if found), len(messages))
    return messages[:at], messages[at:]


def _part(kind: str, value: object) -> _Part:
    text = repr(value)
    return _Part(hashlib.blake2b(f"{kind}{text}".encode(), digest_size=16).digest(), len(text))


def _starts(dialogue: list[Any]) -> list[_Part]:
    so_far, characters, parts = hashlib.blake2b(digest_size=16), 0, []
    for text in map(repr, dialogue):
        so_far.update(text.encode())
        characters += len(text)
        parts.append(_Part(so_far.digest(), characters))
    return parts
