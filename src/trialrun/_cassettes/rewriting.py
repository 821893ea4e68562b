"""Editing the text in a JSON value or a response, also where a stream has cut that text into fragments."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import Any

from trialrun._core.redaction import unescaped
from trialrun._protocols.codec import Fields
from trialrun._protocols.payload import Payload

# Where a stretch starts and ends, and what replaces it. Edits come in order and never overlap.
Edit = tuple[int, int, str]
Editor = Callable[[str], list[Edit]]
NUMBER_TAG = "$number"


class _Edited(str):
    """A fragment that was edited as part of its run. On its own it might look like a match that it is not."""


def apply_edits(text: str, edits: list[Edit]) -> str:
    pieces, position = [], 0
    for start, end, replacement in edits:
        pieces += [text[position:start], replacement]
        position = end
    return "".join(pieces) + text[position:]


def rewrite(value: Any, editor: Editor, fields: Fields, *, in_data: bool = False, keep_tags: bool = False) -> Any:
    """A copy of a JSON value with its keys and strings edited, and the whole numbers in tools' data.

    A number that was edited is kept as text under a tag. The next rewrite without `keep_tags` undoes that.
    """

    def edited(value: Any, in_data: bool) -> Any:
        if isinstance(value, _Edited):
            return str(value)
        if isinstance(value, str):
            text = unescaped(value)
            return apply_edits(text, editor(text))
        if isinstance(value, list):
            return [edited(item, in_data) for item in value]
        if isinstance(value, dict):
            if set(value) == {NUMBER_TAG} and not keep_tags:
                digits = edited(value[NUMBER_TAG], False)
                return int(digits) if digits.removeprefix("-").isdecimal() else 0
            return {
                edited(name, False): edited(item, in_data or name in fields.tool_data) for name, item in value.items()
            }
        if in_data and type(value) is int and (edits := editor(str(value))):
            return {NUMBER_TAG: apply_edits(str(value), edits)}
        return value

    return edited(value, in_data)


def rewrite_payload(
    payload: Payload, editor: Editor, fields: Fields, *, in_data: bool = False, keep_tags: bool = False
) -> Payload:
    if payload.framing == "base64":
        return payload
    if payload.events() is not None:
        payload = replace(payload, data=copy.deepcopy(payload.data))
        runs: dict[Hashable, list[tuple[dict[str, Any], str]]] = {}
        for event in payload.events() or []:
            for run, holder, field in _fragments(event, fields, ()):
                runs.setdefault(run, []).append((holder, field))
        for places in runs.values():
            _edit_run(places, editor)
    data = rewrite(payload.data, editor, fields, in_data=in_data, keep_tags=keep_tags)
    return replace(payload, data=data, trailer=rewrite(payload.trailer, editor, fields))


def _fragments(value: Any, fields: Fields, run: tuple[str, ...]) -> Iterator[tuple[Hashable, dict[str, Any], str]]:
    """Each fragment in an event, with a name for the run of text that it belongs to."""
    if isinstance(value, list):
        for item in value:
            yield from _fragments(item, fields, run)
    elif isinstance(value, dict):
        is_typed_once = not value.keys().isdisjoint(fields.typed_once)
        positions = [name for name in fields.positions if not (is_typed_once and name == "type")]
        run = (*run, *(str(value.get(name) or "") for name in positions))
        for name, item in value.items():
            if isinstance(item, str) and name in fields.fragments:
                yield (*run, name), value, name
            elif name not in fields.tool_data:
                yield from _fragments(item, fields, (*run, name))


def _edit_run(places: list[tuple[dict[str, Any], str]], editor: Editor) -> None:
    """Edit a run of fragments as one text. A replacement lands whole in the fragment where its match began."""
    pieces = [holder[field] for holder, field in places]
    whole = "".join(pieces)
    if (spelled_out := unescaped(whole)) != whole:
        whole, pieces = spelled_out, [spelled_out] + [""] * (len(pieces) - 1)
    edits = editor(whole)
    start = 0
    for (holder, field), piece in zip(places, pieces, strict=True):
        end = start + len(piece)
        inside = [
            (max(first - start, 0), min(last, end) - start, replacement if first >= start else "")
            for first, last, replacement in edits
            if first < end and last > start
        ]
        holder[field] = _Edited(apply_edits(piece, inside))
        start = end
