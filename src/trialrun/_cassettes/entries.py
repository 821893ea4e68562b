"""One request's entry in a cassette: the fields that are stored for it, and the recording that they give back."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

from trialrun._cassettes.placeholders import Placeholders
from trialrun._cassettes.store import Slot, StoredEntry, response_to_json
from trialrun._core.calls import Call
from trialrun._core.jsonish import JsonObject, present, without
from trialrun._core.redaction import redact, redact_json
from trialrun._protocols.codec import Reply
from trialrun._protocols.payload import Payload
from trialrun._protocols.responses import Recording, Response, read_response
from trialrun._protocols.routes import Route
from trialrun._runtime.context import current_config
from trialrun._runtime.reporting import doubt, warn

# What an entry gets only when its trial ends.
_MARKS = ("values", "branch", "raced_with", "head_start", "recording", "failed")
_BLANKED = (
    "A replayed reply has a secret blanked out, so a check for that leak would pass. Run this test with "
    "--llm-mode=live. If the text is no secret, narrow llm_redact or change the key-like variable that holds it."
)


def fields_for(
    slot: Slot,
    route: Route,
    request: JsonObject,
    placeholders: Placeholders,
    response: Response | None,
    call: Call,
    **notes: object,
) -> JsonObject:
    reply = None
    if response is not None:
        response = replace(response, payload=placeholders.hide_in_reply(response.payload))
        reply = read_response(route.codec, response) if response.payload.events() is not None else None
    return present(
        **slot._asdict(),
        protocol=route.codec.name,
        model=redact(route.model),
        **notes,
        folders=[f"{name}={path}" for name, path in placeholders.commonplace_folders().items()] or None,
        request=redact_json(request, numbers=False),
        # Only for reviewers: a stream's events are hard to read.
        streamed_text=reply.message.text or None if isinstance(reply, Reply) else None,
        response=response and response_to_json(response),
    ) | {"usage": call.usage._to_json(), "cost_usd": call.cost, "ms": call.ms}


def recording_of(
    stored: StoredEntry,
    request: JsonObject,
    placeholders: Placeholders,
    convert: Callable[[Payload], Payload] | None,
    origin: str,
) -> Recording:
    """With this run's values. `convert` is for an entry that was keyed under other rules."""
    fields = stored.fields
    response = stored.response(request) if "response" in fields else None
    if response is not None:
        restored = placeholders.restore(convert(response.payload) if convert else response.payload)
        if restored is not response.payload:
            response = replace(response, payload=restored)
            if "error" not in fields and re.search(r"<<(?:redacted|sent):\d+>>", repr(restored.data)):
                # Whoever sets llm_redact has asked for blanks, and could otherwise never replay under llm_strict.
                (warn if current_config().redact else doubt)(_BLANKED)
    return Recording(
        response,
        fields.get("cost_usd"),
        fields["ms"],
        origin,
        str(stored.whole()["error"]) if "error" in fields else None,
        float(fields["cancelled_after_ms"]) if "cancelled_after_ms" in fields else None,
        "ask_again" in fields or "error" in fields,
        fields.get("raced_with", ()),
        "head_start" in fields,
    )


def is_answered(stored: StoredEntry) -> bool:
    return "response" in stored.fields and "error" not in stored.fields


def with_marks(stored: StoredEntry, marks: JsonObject) -> StoredEntry:
    """The same object if that changes nothing. A mark that is None is removed."""
    if all(stored.fields.get(name) == value for name, value in marks.items()):
        return stored
    fields = list(without(stored.whole(), *marks).items())
    # Before the long parts, where a reviewer sees them.
    place = [name for name, _ in fields].index("request")
    return StoredEntry(dict([*fields[:place], *present(**marks).items(), *fields[place:]]))


def holds_the_same(stored: StoredEntry | None, other: StoredEntry) -> bool:
    return stored is not None and without(stored.whole(), "ms", *_MARKS) == without(other.whole(), "ms", *_MARKS)
