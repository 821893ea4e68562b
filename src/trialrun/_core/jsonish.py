"""Forgiving access to JSON from the wire, where any field may be missing or of another type."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

JsonObject = dict[str, Any]


def as_object(value: object) -> JsonObject:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[JsonObject]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, (list, tuple)) else []


def first_object(value: object) -> JsonObject:
    for item in value if isinstance(value, (list, tuple)) else ():
        if isinstance(item, dict):
            return item
    return {}


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: object) -> int:
    return int(value) if isinstance(value, (int, float)) and 0 < value < 2**63 else 0


def count_at(value: Any, *path: str) -> int:
    """The count under these nested names, or 0."""
    for name in path:
        if type(value) is not dict or name not in value:
            return 0
        value = value[name]
    return as_count(value)


def without(mapping: JsonObject, *names: str) -> JsonObject:
    return {name: value for name, value in mapping.items() if name not in names}


def present(**fields: object) -> JsonObject:
    """The fields that have a value."""
    return {name: value for name, value in fields.items() if value is not None}


# `json.dumps` would build an encoder on every call.
to_json: Callable[[object], str] = json.JSONEncoder(ensure_ascii=False).encode


def to_utf8(json_text: str) -> bytes:
    """Encode JSON text. A lone surrogate, which UTF-8 cannot hold, becomes the JSON escape for itself."""
    return json_text.encode("utf-8", "backslashreplace")
