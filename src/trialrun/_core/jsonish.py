"""Forgiving access to JSON from the wire, where any field may be missing or of another type."""

from __future__ import annotations

import json
from typing import Any

JsonObject = dict[str, Any]


def as_object(value: object) -> JsonObject:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[JsonObject]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list | tuple) else []


def first_object(value: object) -> JsonObject:
    return next(iter(as_objects(value)), {})


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: object) -> int:
    return int(value) if isinstance(value, int | float) and 0 < value < 2**63 else 0


def without(mapping: JsonObject, *names: str) -> JsonObject:
    return {name: value for name, value in mapping.items() if name not in names}


def present(**fields: object) -> JsonObject:
    """The fields that have a value."""
    return {name: value for name, value in fields.items() if value is not None}


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def to_utf8(json_text: str) -> bytes:
    """Encode JSON text. A lone surrogate, which UTF-8 cannot hold, becomes the JSON escape for itself."""
    return json_text.encode("utf-8", "backslashreplace")
