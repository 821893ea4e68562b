"""The canonical form of a request, and its key.

Stored cassettes are found by these keys, so the result for a given request must never change within a format version.
"""

from __future__ import annotations

import hashlib
import json
from typing import Any

from trialrun._cassettes.placeholders import Placeholders
from trialrun._core.jsonish import JsonObject, as_object, without
from trialrun._core.redaction import CREDENTIAL_NAME, blank_credentials, is_query_credential
from trialrun._protocols.codec import Codec
from trialrun._protocols.routes import OPENAI_CHAT, Route

_CONVERSATION_FIELDS = ("messages", "input", "contents")
_ID_FIELDS = ("call_id", "tool_call_id", "tool_use_id")
_HOLDS_CALLS = ("tool_calls", "functionCall", "functionResponse", "function_call", "function_response")
_CALL_TYPES = ("tool_use", "server_tool_use", "mcp_tool_use", "function_call", "function_call_output")
# These say which model or which stored conversation is meant, so a date or UUID in them is never noise.
_IDENTITY_FIELDS = ("model", "previous_response_id")
# The lists in a turn whose items are the protocol's own, and not a tool's data.
_HOLDS_BLOCKS = ("content", "parts", "tool_calls")
_compact = json.JSONEncoder(separators=(",", ":")).encode


def canonical_request(route: Route, numbering: Placeholders) -> JsonObject:
    body = {name: value for name, value in route.body.items() if value is not None}
    is_plain = route.codec.kind == "opaque"
    if is_plain:
        body = _without_credentials(body)
    elif body.get("stream") is False and not route.codec.name.startswith("ollama"):
        del body["stream"]
    body = _sorted(blank_credentials(without(body, "api_key")))
    if route.codec.kind == "chat":
        ids: dict[str, str] = {}
        body = _without_client_noise(body, route.codec)
        body |= {
            name: _renumber_calls(_without_nulls(body[name]), ids) for name in _CONVERSATION_FIELDS if name in body
        }
    identity = {name: body[name] for name in _IDENTITY_FIELDS if name in body}
    rest: JsonObject = numbering.hide_in_request(without(body, *_IDENTITY_FIELDS), is_data=is_plain)
    return identity | rest


def request_key(protocol: str, canonical: JsonObject) -> str:
    return hashlib.sha256(_compact([protocol, canonical]).encode()).hexdigest()[:24]


def _sorted(value: Any, *, keep_order: bool = False) -> Any:
    """Keys in order and 1.0 as 1. A schema's properties keep their order: a model fills them in that order."""
    if isinstance(value, dict):
        names = value if keep_order else sorted(value)
        return {name: _sorted(value[name], keep_order=name == "properties" and not keep_order) for name in names}
    if isinstance(value, list):
        return [_sorted(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _without_client_noise(body: JsonObject, codec: Codec) -> JsonObject:
    """Less what no reply depends on, and that the OpenAI Agents SDK varies.

    For OpenAI's own host only, it adds a random cache key, and `store` to a chat. It lists `include` from a set.
    """
    body = without(body, "prompt_cache_key", *(["store"] if codec is OPENAI_CHAT else []))
    if isinstance(body.get("include"), list):
        body["include"] = sorted(body["include"], key=_compact)
    return body


def _without_nulls(turns: Any) -> Any:
    """A reply that goes back by `model_dump()` has a null for each field that this version of the SDK knows."""
    if isinstance(turns, list):
        return [_without_nulls(turn) for turn in turns]
    if not isinstance(turns, dict):
        return turns
    return {
        name: _without_nulls(value) if name in _HOLDS_BLOCKS and isinstance(value, list) else value
        for name, value in turns.items()
        if value is not None
    }


def _renumber_calls(value: Any, ids: dict[str, str], *, is_call: bool = False) -> Any:
    """Tool-call ids by first appearance, since some frameworks invent random ones. A tool's own data is left alone."""
    if isinstance(value, list):
        return [_renumber_calls(item, ids, is_call=is_call) for item in value]
    if not isinstance(value, dict):
        return value
    is_call = is_call or value.get("type") in _CALL_TYPES
    renumbered = {}
    for name, item in value.items():
        if isinstance(item, str) and (name in _ID_FIELDS or (name == "id" and is_call)):
            renumbered[name] = ids.setdefault(item, f"call-{len(ids) + 1}")
        else:
            renumbered[name] = item if is_call else _renumber_calls(item, ids, is_call=name in _HOLDS_CALLS)
    return renumbered


def _without_credentials(request: JsonObject) -> JsonObject:
    query = {name: value for name, value in as_object(request.get("query")).items() if not is_query_credential(name)}
    cleaned = without(request, "query") | ({"query": query} if query else {})
    if isinstance(sent := request.get("body"), dict):
        cleaned["body"] = {name: value for name, value in sent.items() if not CREDENTIAL_NAME.fullmatch(name)}
    return cleaned
