"""Values that differ from run to run, or must not be stored, swapped for numbered placeholders and back.

UUIDs and matches of `llm_ignore` and `llm_redact` are numbered by first appearance in each request. The reply is
stored with the same placeholders, and gets this run's values when it is replayed.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import Any

from trialrun._core.jsonish import JsonObject
from trialrun._core.redaction import (
    REDACTED,
    credentials_in,
    merge_spans,
    pattern_spans,
    redact,
    redacted_spans,
    secret_spans,
    unescaped,
)
from trialrun._protocols.codec import Fields
from trialrun._protocols.payload import Payload
from trialrun._protocols.routes import Route
from trialrun._runtime.context import current_config

# Without hyphens, only the version and variant digits tell a UUID from a hash.
_UUID = re.compile(
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
    r"|(?<![0-9a-fA-F])[0-9a-f]{12}[47][0-9a-f]{3}[89ab][0-9a-f]{15}(?![0-9a-fA-F])"
)
_TO_THE_SECOND = re.compile(r"(?<!\d)\d\d?:\d\d:\d\d(?:[.,]\d+)?")
# Turns every hex digit into 0, after which the outline of a UUID is found far more quickly than by a regex.
_SHAPE = bytes.maketrans(b"123456789abcdefABCDEF", b"0" * 21)
_BARE_UUID_SHAPE = b"0" * 20
_MIDDLE_OF_A_UUID = r"-[0-9a-fA-F]{4}-|[47][0-9a-f]{19}"
_PLACEHOLDER = re.compile(r"<<(?:uuid|ignored|redacted|earlier|sent):\d+>>")
# A secret that only a reply held stays a placeholder on replay, and may come back as such in the next request.
_LEFT_REDACTED = re.compile(r"<<redacted:\d+>>")
# Where a stretch starts and ends, and what replaces it. Edits come in order and never overlap.
Edit = tuple[int, int, str]
Editor = Callable[[str], list[Edit]]
NUMBER_TAG = "$number"


class Placeholders:
    """The placeholders of one request. `earlier` lists the UUIDs of the trial's previous requests, in order."""

    def __init__(self, route: Route, earlier: dict[str, None]) -> None:
        self._fields = route.fields
        # In a request that we cannot read, any number may be the user's.
        self._is_data = route.codec.kind == "opaque"
        self.lost_something = False
        self._earlier = earlier
        self._body = route.body
        self._placeholders: dict[str, str] = {}
        self._values: dict[str, str] = {}
        self._days: dict[str, int] = {}
        self._counts: dict[str, int] = {}

    def may_change(self, encoded_request: bytes) -> bool:
        """A quick test, so that most requests need not be searched field by field."""
        config, shape = current_config(), encoded_request.translate(_SHAPE)
        return bool(config.ignore or config.redact) or b"-0000-" in shape or _BARE_UUID_SHAPE in shape

    def hide_in_request(self, body: JsonObject) -> JsonObject:
        config = current_config()
        # Rewriting also renumbers a placeholder that a request already holds, so stored keys depend on when it happens.
        if not (config.ignore or config.redact or re.search(_MIDDLE_OF_A_UUID, repr(body))):
            return body
        return dict(rewrite(body, self._request_edits, self._fields, in_data=self._is_data))

    def hide_in_reply(self, payload: Payload) -> Payload:
        # With server-side history, a reply can use an id that only an earlier request carried.
        known = {value: f"<<earlier:{n}>>" for n, value in enumerate(list(self._earlier), 1)} | self._placeholders
        known = {value: name for name, value in self._sent().items()} | known
        longest_first = sorted(known, key=len, reverse=True)
        echoes = [re.compile("|".join(map(_as_whole_word, longest_first)))] if known else []

        def edits(text: str) -> list[Edit]:
            found = []
            for start, end in merge_spans([*secret_spans(text), *pattern_spans(text, echoes)]):
                value = text[start:end]
                if value not in known:
                    known[value] = self._number(value, "redacted")
                    self.lost_something = True
                found.append((start, end, known[value]))
            return found

        return rewrite_payload(payload, edits, self._fields, in_data=self._is_data)

    def restore(self, payload: Payload) -> Payload:
        if "<<" not in (text := repr(payload.data)) and NUMBER_TAG not in text:
            return payload
        values = self._values | self._sent()
        values |= {f"<<earlier:{n}>>": value for n, value in enumerate(list(self._earlier), 1)}

        def edits(text: str) -> list[Edit]:
            return [(*match.span(), values[match[0]]) for match in _PLACEHOLDER.finditer(text) if match[0] in values]

        return rewrite_payload(payload, edits, self._fields)

    def _sent(self) -> dict[str, str]:
        """Credentials that the request held, which a replay can put back in the reply."""
        return {f"<<sent:{n}>>": value for n, value in enumerate(credentials_in(repr(self._body)), 1)}

    def _request_edits(self, text: str) -> list[Edit]:
        chosen = current_config()
        kinds = [
            ("redacted", [*redacted_spans(text), *pattern_spans(text, [_LEFT_REDACTED])]),
            ("ignored", list(pattern_spans(text, chosen.ignore))),
            ("uuid", list(pattern_spans(text, [_UUID]))),
        ]
        edits = []
        for start, end in merge_spans(span for _, spans in kinds for span in spans):
            kind = next(kind for kind, spans in kinds if any(start <= first < end for first, _ in spans))
            if kind == "uuid":
                self._earlier.setdefault(text[start:end])
            edits.append((start, end, self._number(text[start:end], kind)))
        return edits

    def _number(self, value: str, kind: str) -> str:
        """A time with seconds gets a new number at each appearance: two are equal only if the clock did not tick.

        What stands around it, such as its date, is numbered by equality as any other value is.
        """
        is_time = kind == "ignored" and _TO_THE_SECOND.search(value) is not None
        if value in self._placeholders and not is_time:
            return self._placeholders[value]
        self._counts[kind] = self._counts.get(kind, 0) + 1
        placeholder = f"<<{kind}:{self._counts[kind]}>>"
        self._values[placeholder] = value
        self._placeholders.setdefault(value, placeholder)
        if is_time and (day := _TO_THE_SECOND.sub("", value)):
            return f"<<day:{self._days.setdefault(day, len(self._days) + 1)}>>{placeholder}"
        return placeholder


def steady(text: str) -> str:
    """Text as it reads in every run: no secret, and no value that a replay would swap."""
    text = _LEFT_REDACTED.sub(REDACTED, redact(text))
    for start, end in reversed(merge_spans(pattern_spans(text, current_config().ignore))):
        text = f"{text[:start]}<<ignored>>{text[end:]}"
    return _UUID.sub("<<uuid>>", text)


def _as_whole_word(value: str) -> str:
    """So that an ignored "12" is not found inside "512". The T and Z of an ISO timestamp end a word too."""
    if _UUID.fullmatch(value):
        return value
    before = r"(?:(?<![A-Za-z0-9])|(?<=\\[nt])|(?<=\dT))" if value[0].isalnum() else ""
    return before + re.escape(value) + (r"(?:(?![A-Za-z0-9])|(?=T\d\d:|Z\b))" if value[-1].isalnum() else "")


class _Edited(str):
    """A fragment that was edited as part of its run. On its own it might look like a match that it is not."""


def apply_edits(text: str, edits: list[Edit]) -> str:
    pieces, position = [], 0
    for start, end, replacement in edits:
        pieces += [text[position:start], replacement]
        position = end
    return "".join(pieces) + text[position:]


def rewrite(value: Any, editor: Editor, fields: Fields, *, in_data: bool = False) -> Any:
    """A copy of a JSON value with its keys and strings edited, and the whole numbers in tools' data."""
    if isinstance(value, _Edited):
        return str(value)
    if isinstance(value, str):
        text = unescaped(value)
        return apply_edits(text, editor(text))
    if isinstance(value, list):
        return [rewrite(item, editor, fields, in_data=in_data) for item in value]
    if isinstance(value, dict):
        if set(value) == {NUMBER_TAG}:
            digits = rewrite(value[NUMBER_TAG], editor, fields)
            return int(digits) if digits.removeprefix("-").isdecimal() else 0
        return {
            rewrite(name, editor, fields): rewrite(item, editor, fields, in_data=in_data or name in fields.tool_data)
            for name, item in value.items()
        }
    if in_data and type(value) is int and (edits := editor(str(value))):
        return {NUMBER_TAG: apply_edits(str(value), edits)}
    return value


def rewrite_payload(payload: Payload, editor: Editor, fields: Fields, *, in_data: bool = False) -> Payload:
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
    data = rewrite(payload.data, editor, fields, in_data=in_data)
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
