"""Comparing one argument with what a check wants.

A model sends JSON, a tool gets Python values, and a test may be written in either.
"""

from __future__ import annotations

import datetime as dt
import enum
import functools
import inspect
import json
import re
from collections.abc import Mapping, Set
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from trialrun._core.errors import UsageError
from trialrun._core.messages import ToolCall
from trialrun._core.text import shorten
from trialrun._runtime.reporting import record_error
from trialrun._trace.missing import MISSING
from trialrun._trace.predicates import JSON_CLASSES, holds

if TYPE_CHECKING:
    import pydantic


def with_received(call: ToolCall, received: dict[str, Any]) -> ToolCall:
    """The call, with the values that a function got for its arguments. They are no field: JSON could not hold them."""
    noted = replace(call)
    vars(noted)["_received"] = received
    return noted


def received_by(call: ToolCall) -> dict[str, Any]:
    return getattr(call, "_received", {})


def matches(sent: object, wanted: object, received: object) -> bool:
    """`received` is what the tool got for `sent`. Where that is unknown, it is `sent` again."""
    if wanted is MISSING or sent is MISSING:
        return wanted is sent
    if isinstance(wanted, re.Pattern):
        return any(isinstance(value, str) and wanted.search(value) for value in (sent, received))
    if isinstance(wanted, type):
        return _is_instance(sent, wanted, received)
    if callable(wanted):
        return holds(wanted, sent, received)
    if isinstance(wanted, enum.Enum):
        return received is wanted or matches(sent, wanted.value, received)
    if isinstance(wanted, Mapping | list | tuple | Set):
        return _parts_match(sent, wanted, received) or (received is not sent and _same(received, wanted))
    return (received is not sent and _same(received, wanted)) or _sent_is(sent, wanted, received)


def is_predicate(wanted: object) -> bool:
    return callable(wanted) and not isinstance(wanted, type)


def json_key(key: object) -> str:
    """JSON has only text for keys."""
    key = key.value if isinstance(key, enum.Enum) else key
    return json.dumps(key) if isinstance(key, bool) else str(key)


@functools.lru_cache(maxsize=256)
def adapter_for(kind: type) -> pydantic.TypeAdapter[Any] | None:
    """None for a class that cannot be made from JSON. pydantic is slow to import, and most checks need none of it."""
    import pydantic

    try:
        adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(kind)
        adapter.json_schema()
    except pydantic.PydanticUserError:
        return None
    return adapter


def read_as(kind: type, value: object) -> object:
    """What a parameter of this class would get for a JSON value, or MISSING if it would get nothing."""
    adapter = adapter_for(kind)
    try:
        return MISSING if adapter is None else adapter.validate_json(json.dumps(value))
    except (ValueError, TypeError):
        return MISSING


def _parts_match(sent: object, wanted: Any, received: object) -> bool:
    if isinstance(wanted, Mapping):
        named = {json_key(key): part for key, part in wanted.items()}
        return (
            isinstance(sent, dict)
            and sent.keys() <= named.keys()
            and all(
                matches(value := sent.get(key, MISSING), part, _field(received, key, value))
                for key, part in named.items()
            )
        )
    if not isinstance(sent, list):
        return False
    got = received if isinstance(received, list | tuple) and len(received) == len(sent) else sent
    if isinstance(wanted, Set) or isinstance(received, Set):
        fits = [[matches(value, part, other) for part in wanted] for value, other in zip(sent, got, strict=True)]
        return all(map(any, fits)) and all(any(row[at] for row in fits) for at in range(len(wanted)))
    return len(sent) == len(wanted) and all(map(matches, sent, wanted, got))


def _field(received: object, key: str, sent: object) -> object:
    fields = received if isinstance(received, Mapping) else getattr(received, "__dict__", {})
    return next((value for name, value in fields.items() if json_key(name) == key), sent)


def _equal(value: object, wanted: object) -> bool:
    if isinstance(value, dt.datetime | dt.time) and isinstance(wanted, dt.datetime | dt.time):
        _require_alike_zones(value, wanted)
    return bool(wanted == value) and {type(wanted), type(value)} not in ({bool, int}, {bool, float})


def _same(received: object, wanted: object) -> bool:
    """Also when the check gives a date, a decimal or a model as JSON, in another spelling than the model's."""
    if _equal(received, wanted):
        return True
    if type(received) in JSON_CLASSES or type(wanted) not in JSON_CLASSES:
        return False
    return (read := read_as(type(received), wanted)) is not MISSING and _equal(received, read)


def _sent_is(sent: object, wanted: object, received: object) -> bool:
    if _equal(sent, wanted):
        return True
    kind: type = type(wanted)
    if kind in JSON_CLASSES:
        return False
    if adapter_for(kind) is not None:
        return (read := read_as(kind, sent)) is not MISSING and _equal(read, wanted)
    # Such objects as pytest.approx() answer for themselves.
    if isinstance(wanted, str | int | float) or sent is None or wanted.__eq__(received) is not NotImplemented:
        return False
    raise _incomparable(wanted)


def _require_alike_zones(value: dt.datetime | dt.time, wanted: dt.datetime | dt.time) -> None:
    if (value.tzinfo is None) != (wanted.tzinfo is None):
        raise record_error(
            UsageError(
                f"The call has {value.isoformat()} and the check has {wanted.isoformat()}. Only one has a time zone, "
                "so they cannot be compared. Write the check as the tool gets it, or use a predicate."
            )
        )


def _is_instance(sent: object, kind: type, received: object) -> bool:
    # JSON has one kind of number, and 20.0 arrives as 20.
    kinds = (int, float) if kind is float else kind
    for value in (sent, received):
        if isinstance(value, kinds) and not (isinstance(value, bool) and kind in (int, float)):
            return True
    if kind in JSON_CLASSES or type(received) not in JSON_CLASSES:
        return False
    if adapter_for(kind) is None and not inspect.isabstract(kind) and kind.__module__ != "numbers":
        raise _incomparable(kind)
    return read_as(kind, sent) is not MISSING


def _incomparable(wanted: object) -> UsageError:
    return record_error(
        UsageError(
            f"{shorten(repr(wanted), 80)} cannot be compared with the JSON that a model sends, so this check could "
            "never be true. Give the value as JSON, or use a predicate."
        )
    )
