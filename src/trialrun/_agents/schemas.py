"""Making a tool's JSON schema one that every provider accepts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from trialrun._core.jsonish import JsonObject, as_object, as_text, without

_HOLD_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not")
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
# Each says what an object may hold, so that below the root it needs no properties.
_DESCRIBE_CONTENTS = frozenset(("additionalProperties", "patternProperties", "anyOf", "oneOf", "allOf", "$ref"))


def repaired(schema: JsonObject) -> tuple[JsonObject, list[str]]:
    """A schema that allows the same arguments, and what had to be added to it."""
    faults: list[str] = []

    def repair(part: JsonObject, *, is_root: bool = False) -> JsonObject:
        types = part["type"] if isinstance(part.get("type"), list) else [part.get("type")]
        lacks_properties = "object" in types and not isinstance(part.get("properties"), dict)
        if lacks_properties and (is_root or _DESCRIBE_CONTENTS.isdisjoint(part)):
            faults.append('an object without "properties"')
            part = part | {"properties": {}}
        if "array" in types and part.get("items") is None:
            faults.append('an array without "items"')
            part = part | {"items": {}}
        return part

    root = repair(schema | {"type": schema.get("type", "object")}, is_root=True)
    return _edited(root, repair), list(dict.fromkeys(faults))


def without_titles(schema: JsonObject) -> JsonObject:
    """pydantic repeats each name as a title, which only costs tokens."""
    return dict(_edited(schema, lambda part: without(part, "title")))


def without_automatic_titles(schema: JsonObject) -> JsonObject:
    """Version 1 of the MCP SDK makes these up from the names and version 2 does not, which would change recordings."""

    def drop(part: JsonObject) -> JsonObject:
        named = {
            name: without(each, "title") if as_object(each).get("title") == name.replace("_", " ").title() else each
            for name, each in as_object(part.get("properties")).items()
        }
        return part | {"properties": named} if named else part

    is_automatic = as_text(schema.get("title")).endswith("Arguments")
    return dict(_edited(without(schema, "title") if is_automatic else schema, drop))


def subschemas(schema: JsonObject) -> list[JsonObject]:
    found: list[JsonObject] = []

    def note(part: JsonObject) -> JsonObject:
        found.append(part)
        return part

    _edited(schema, note)
    return found


def _edited(schema: Any, edit: Callable[[JsonObject], JsonObject]) -> Any:
    """Only where a schema can stand: a default, or a property named "type", is data."""
    if isinstance(schema, list):
        return [_edited(each, edit) for each in schema]
    if not isinstance(schema, dict):
        return schema
    edited = dict(edit(schema))
    for keyword, value in edited.items():
        if keyword in _HOLD_SCHEMAS:
            edited[keyword] = _edited(value, edit)
        elif keyword in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
            edited[keyword] = {name: _edited(each, edit) for name, each in value.items()}
    return edited
