"""The canonical form of a request, and its key.

Stored cassettes are found by these keys. `released=True` gives the first release's, which must never change.
"""

from __future__ import annotations

import hashlib
import json
from typing import Any, NamedTuple

from trialrun._cassettes.order import order_required, with_ordered_results
from trialrun._cassettes.placeholders import Earlier, Placeholders
from trialrun._core.jsonish import JsonObject, as_object, without
from trialrun._core.redaction import is_credential_name, is_query_credential
from trialrun._protocols.codec import Fields
from trialrun._protocols.credentials import blank_credentials
from trialrun._protocols.routes import Route
from trialrun._runtime.context import current_config

# In a coding agent's request as it is stored: that program's package and version.
HOST = "coding agent"
_compact = json.JSONEncoder(separators=(",", ":")).encode


class Keyed(NamedTuple):
    request: JsonObject
    key: str


def key_request(route: Route, placeholders: Placeholders | None = None, *, released: bool = False) -> Keyed:
    identity, rest = _canonical(route, released=released)
    text = _compact([route.codec.name, request := identity | rest]).encode()
    placeholders = placeholders or Placeholders(route, Earlier(), released=released)
    if placeholders.may_change(text):
        text = _compact([route.codec.name, request := identity | placeholders.hide_in_request(rest)]).encode()
    return Keyed(request, hashlib.sha256(text).hexdigest()[:24])


def key_as_it_stands(protocol: str, request: JsonObject) -> str:
    return hashlib.sha256(_compact([protocol, request]).encode()).hexdigest()[:24]


def _canonical(route: Route, *, released: bool) -> tuple[JsonObject, JsonObject]:
    """The fields that say which model is meant, and the rest."""
    codec, fields = route.codec, route.fields
    sent = route.body if route.sender is None else route.sender.as_matched(route.body)
    body = {name: value for name, value in sent.items() if value is not None and name != "api_key"}
    if codec.kind == "opaque":
        body = _without_credentials(body)
    elif body.get("stream") is False and not codec.streams_by_default:
        del body["stream"]
    # In a request to another service, such as a scraper, an address is the data that is asked for.
    body = _sorted(blank_credentials(body, fields, in_urls=codec.kind == "chat" and not released))
    for path in () if released else current_config().ignore_params:
        for start in [("body",), ("query",)] if codec.kind == "opaque" else [()]:
            _drop(body, (*start, *path))
    if codec.kind == "chat":
        body = without(body, *fields.unmatched, *codec.also_unmatched)
        ids: dict[str, str] = {}
        for name in fields.unordered:
            if name in body and isinstance(body[name], list):
                body[name] = sorted(body[name], key=_compact)
        for name in fields.conversation:
            if name in body and not _is_only_text(body[name], fields):
                turns = _without_nulls(body[name], fields)
                body[name] = _renumber_calls(
                    turns if released else with_ordered_results(turns, codec, fields), fields, ids
                )
        for name in () if released else body:
            if type(body[name]) in (dict, list) and name not in fields.conversation:
                order_required(body[name])
    identity = {name: body.pop(name) for name in fields.identity if name in body}
    return identity, body


def _drop(value: Any, path: tuple[str, ...]) -> None:
    """In place, from every item of a list on the way. An object that is left empty goes too."""
    if isinstance(value, list):
        for item in value:
            _drop(item, path)
    elif isinstance(value, dict):
        for name in [name for name in value if path[0] in (name, "*")]:
            if path[1:]:
                _drop(value[name], path[1:])
            if not path[1:] or value[name] == {}:
                del value[name]


def _sorted(value: Any, *, keep_order: bool = False) -> Any:
    """Keys in order and 1.0 as 1. A schema's properties keep their order: a model fills them in that order."""
    if isinstance(value, dict):
        result = {}
        for name in value if keep_order else sorted(value):
            item, holds_properties = value[name], name == "properties" and not keep_order
            result[name] = item if type(item) is str else _sorted(item, keep_order=holds_properties)
        return result
    if isinstance(value, list):
        return [_sorted(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _is_only_text(turns: Any, fields: Fields) -> bool:
    """Whether a conversation has no null and no tool call, as most have not. The next two would then change nothing."""
    for turn in turns if type(turns) is list else [turns]:
        if type(turn) is not dict:
            return type(turns) is str
        for name in turn:
            if type(turn[name]) is not str or name == "id" or name in fields.call_ids:
                return False
    return True


def _without_nulls(turns: Any, fields: Fields) -> Any:
    """A reply that goes back by `model_dump()` has a null for each field that this version of the SDK knows."""
    if isinstance(turns, list):
        return [_without_nulls(turn, fields) for turn in turns]
    if not isinstance(turns, dict):
        return turns
    return {
        name: _without_nulls(value, fields) if name in fields.blocks and isinstance(value, list) else value
        for name, value in turns.items()
        if value is not None
    }


def _renumber_calls(value: Any, fields: Fields, ids: dict[str, str], *, is_call: bool = False) -> Any:
    """Tool-call ids by first appearance, since some frameworks invent random ones. A tool's own data is left alone."""
    if isinstance(value, list):
        return [_renumber_calls(item, fields, ids, is_call=is_call) for item in value]
    if not isinstance(value, dict):
        return value
    is_call = is_call or value.get("type") in fields.call_types
    renumbered = {}
    for name, item in value.items():
        if isinstance(item, str) and (name in fields.call_ids or (name == "id" and is_call)):
            renumbered[name] = ids.setdefault(item, f"call-{len(ids) + 1}")
        else:
            renumbered[name] = item if is_call else _renumber_calls(item, fields, ids, is_call=name in fields.calls)
    return renumbered


def _without_credentials(request: JsonObject) -> JsonObject:
    query = {name: value for name, value in as_object(request.get("query")).items() if not is_query_credential(name)}
    cleaned = without(request, "query") | ({"query": query} if query else {})
    if isinstance(sent := request.get("body"), dict):
        cleaned["body"] = {name: value for name, value in sent.items() if not is_credential_name(name)}
    return cleaned
