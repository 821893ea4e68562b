"""Putting in one order the lists of a request whose order is chance: `required`, and the results of parallel tools."""

from __future__ import annotations

import itertools
import json
from typing import Any

from trialrun._core.jsonish import as_object
from trialrun._protocols.codec import Codec, Fields


def order_required(value: Any) -> None:
    """In place, and as the properties are ordered, which is how most schemas have it already."""
    if type(value) is dict:
        names = value.get("required")
        if type(names) is list and len(names) > 1 and all(type(name) is str for name in names):
            places = {name: place for place, name in enumerate(as_object(value.get("properties")))}
            names.sort(key=lambda name: (places.get(name, len(places)), name))
        value = value.values()
    for item in value:
        if type(item) is dict or type(item) is list:
            order_required(item)


def with_ordered_results(turns: Any, codec: Codec, fields: Fields) -> Any:
    """Each run of results in the order of their calls. Results that nothing tells apart stay as they are."""
    if type(turns) is not list:
        return turns
    ordered: list[Any] = []
    # Where the turns begin that hold the calls which the next results answer.
    asked_from = 0

    def call_of(item: Any) -> str | None:
        if type(item) is not dict:
            return None
        # Some clients send each result as a turn of its own.
        inner: list[Any] = next((item[name] for name in fields.blocks if type(item.get(name)) is list), [])
        return codec.answered_call(item) or (call_of(inner[0]) if len(inner) == 1 else None)

    def in_order(items: list[Any]) -> list[Any]:
        places = [place for place, item in enumerate(items) if call_of(item)]
        if len(places) < 2:
            return items
        # A call that is only on the provider's side, as with `previous_response_id`, goes by its id.
        asked, calls = json.dumps(ordered[asked_from:]), [call_of(item) for item in items]
        moved = iter(sorted(places, key=lambda place: (asked.find(json.dumps(calls[place])), calls[place])))
        return [items[next(moved)] if call else item for item, call in zip(items, calls, strict=True)]

    for is_result, run in itertools.groupby(turns, lambda turn: call_of(turn) is not None):
        if is_result:
            ordered += in_order(list(run))
            asked_from = len(ordered)
            continue
        for turn in run:
            blocks = [name for name in fields.blocks if type(turn) is dict and type(turn.get(name)) is list]
            ordered.append(turn | {name: in_order(turn[name]) for name in blocks} if blocks else turn)
            if any(call_of(item) for name in blocks for item in turn[name]):
                asked_from = len(ordered)
    return ordered
