"""Joining the chunks of a streamed chat completion into the body that it has when not streamed."""

from __future__ import annotations

import json
from typing import Any

from trialrun._core.jsonish import JsonObject, as_object, as_objects, as_text, without
from trialrun._protocols.endings import DOUBT, FURTHER_CHOICES, GARBLED_STREAM, unknown_part

# The parts of a message's content that hold no tool call.
CONTENT_PARTS = ("text", "output_text", "refusal", "thinking", "reasoning", "reference", "image_url", "audio")
# Fields that some servers repeat in every chunk. All other strings in a delta are fragments to append.
_REPEATED = ("role", "id", "type", "name", "format")
_CALL_FIELDS = ("tool_calls", "function_call", "executed_tools")


def join_chunks(events: list[Any]) -> JsonObject | None:
    body: JsonObject = {}
    ending: JsonObject = {}
    message = _Message()
    for chunk in as_objects(events):
        body |= {name: value for name, value in chunk.items() if value}
        for choice in as_objects(chunk.get("choices")):
            if choice.get("index"):
                message.doubt = FURTHER_CHOICES
                continue
            # A server that cannot stream may send the whole message as one chunk.
            message.add(as_object(choice["delta"] if "delta" in choice else choice.get("message")))
            ending = choice if choice.get("finish_reason") else ending
    if not ending and not ("[DONE]" in events and "choices" in body):
        return None
    choice = {"finish_reason": None, **without(ending, "delta"), "index": 0, "message": message.whole()}
    return body | {"choices": [choice]} | ({DOUBT: message.doubt} if message.doubt else {})


class _Message:
    def __init__(self) -> None:
        self.doubt: str | None = None
        self._fields: JsonObject = {}
        self._calls: list[JsonObject] = []
        self._legacy_calls: list[JsonObject] = []
        self._executed: dict[str, JsonObject] = {}

    def add(self, delta: JsonObject) -> None:
        if isinstance(parts := delta.get("content"), list):
            for part in as_objects(parts):
                if part.get("type") not in CONTENT_PARTS:
                    self.doubt = unknown_part(part.get("type"))
            delta = delta | {"content": "".join(as_text(part.get("text")) for part in as_objects(parts))}
        if not delta.keys().isdisjoint(_CALL_FIELDS):
            self._add_calls(delta)
            delta = without(delta, *_CALL_FIELDS)
        _append_delta(self._fields, delta)

    def whole(self) -> JsonObject:
        message, calls = dict(self._fields), self._calls
        if len(self._legacy_calls) == 1:
            message["function_call"] = self._legacy_calls[0]["function"]
        else:
            calls = calls + self._legacy_calls
        if calls:
            message["tool_calls"] = [without(call, "index") for call in calls]
        if self._executed:
            message["executed_tools"] = list(self._executed.values())
        return message

    def _add_calls(self, delta: JsonObject) -> None:
        if (pieces := delta.get("tool_calls") or []) != as_objects(pieces):
            self.doubt = GARBLED_STREAM
        for piece in as_objects(pieces):
            self._add_piece(self._calls, piece)
        if legacy := as_object(delta.get("function_call")):
            self._add_piece(self._legacy_calls, {"function": legacy})
        # Groq sends each of its own tools' calls whole, and again with its output.
        self._executed |= {str(each.get("index")): each for each in as_objects(delta.get("executed_tools"))}

    def _add_piece(self, calls: list[JsonObject], piece: JsonObject) -> None:
        held = _held_call(calls, piece)
        if held is None and not (piece.get("id") or any(_name_and_arguments(piece))):
            # Some servers fill every field of every chunk with its zero value.
            if any(without(piece, "index", "type", "function", "custom").values()):
                self.doubt = GARBLED_STREAM
            return
        if held is None or _starts_a_call(held, piece):
            calls.append(held := {})
        name, held_name = _name_and_arguments(piece)[0], _name_and_arguments(held)[0]
        if name and held_name and name != held_name:
            self.doubt = f"its stream leaves open whether {held_name} and {name} are two calls or parts of one name"
        _append_delta(held, {field: value for field, value in piece.items() if value or field not in held})


def _held_call(calls: list[JsonObject], piece: JsonObject) -> JsonObject | None:
    """The call that a piece may continue. Some servers give every call index 0, or none."""
    placed = [call for call in calls if piece.get("index") in (None, call.get("index"))]
    same_id = [call for call in placed if piece.get("id") and call.get("id") == piece["id"]]
    return (same_id or placed)[-1] if placed else None


def _starts_a_call(held: JsonObject, piece: JsonObject) -> bool:
    """Neither an id nor a name is enough: some servers repeat the name in each piece, and some make up a new id."""
    (name, arguments), (held_name, held_arguments) = _name_and_arguments(piece), _name_and_arguments(held)
    if arguments.lstrip().startswith("{") and _is_whole_object(held_arguments):
        return True
    if not name:
        return False
    if piece.get("id") and held.get("id") and piece["id"] != held["id"]:
        return True
    if piece.get("index") is None and not piece.get("id"):
        return bool(held_name) and (name != held_name or not arguments or _is_whole_object(held_arguments))
    return bool(held_name and held_arguments) and name != held_name


def _name_and_arguments(call: JsonObject) -> tuple[str, str]:
    function, custom = as_object(call.get("function")), as_object(call.get("custom"))
    arguments = function.get("arguments") or custom.get("input") or ""
    return as_text(function.get("name") or custom.get("name")), as_text(arguments) or (
        json.dumps(arguments) if arguments else ""
    )


def _is_whole_object(text: str) -> bool:
    try:
        return text.rstrip().endswith("}") and isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False


def _append_delta(whole: JsonObject, delta: JsonObject) -> None:
    for name, piece in delta.items():
        held = whole.get(name)
        if isinstance(piece, dict):
            whole[name] = as_object(held)
            _append_delta(whole[name], piece)
        elif isinstance(piece, list):
            whole[name] = items = as_objects(held)
            for item in as_objects(piece):
                continued = next((each for each in reversed(items) if each.get("index") == item.get("index")), None)
                if continued is None:
                    items.append(continued := {})
                _append_delta(continued, item)
        elif isinstance(piece, str) and isinstance(held, str):
            if not (name in _REPEATED and held and (piece == held or name != "name")):
                whole[name] = held + piece
        elif piece is not None and (piece != "" or held is None):
            whole[name] = piece
