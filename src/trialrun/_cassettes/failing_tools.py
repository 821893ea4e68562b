"""Noticing that a request misses because a tool that worked has begun to fail.

A failed call still counts as called. So the usual remedy for a miss, to record it, would turn such a test green.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from trialrun._cassettes.store import StoredEntry
from trialrun._core.jsonish import JsonObject
from trialrun._core.messages import ToolCall
from trialrun._core.redaction import redact_json
from trialrun._core.text import shorten
from trialrun._protocols.codec import Codec
from trialrun._trace.pairing import pair_conversation

# OpenAI's protocols cannot mark a result as an error, so `Agent` and the frameworks say it in the text.
_READS_AS_AN_ERROR = re.compile(r'(?:an )?error\b|\{\s*"error"\s*:\s*["{]', re.IGNORECASE)


def newly_failing(codec: Codec, request: JsonObject, recordings: Callable[[], Iterable[StoredEntry]]) -> str | None:
    """What to tell the user of the first call that fails in the request, and worked in the recordings."""
    # Every call that is recorded comes here, so the usual one is spared redaction and a pass over the cassette.
    if codec.kind != "chat" or not any(map(_has_failed, _tool_calls(codec, request))):
        return None
    messages = codec.read_request(redact_json(request)).messages
    now = pair_conversation(messages)
    # A result from before the last reply was in an earlier request, which was replayed or has been looked at.
    replied = max((at for at, message in enumerate(messages) if message.role == "assistant"), default=-1)
    earlier = pair_conversation(messages[: replied + 1])
    failed = [at for at, call in enumerate(earlier) if call.result is None and _has_failed(now[at])]
    if not failed:
        return None
    entries = (stored.whole() for stored in recordings())
    recorded = [_tool_calls(codec, each["request"]) for each in entries if each["protocol"] == codec.name]
    for at in failed:
        call = now[at]
        # After other calls it may rightly fail, as when the model now skips a step. That is not the tool's fault.
        before = [calls[at] for calls in recorded if calls[: at + 1] == now[: at + 1]]
        if before and not any(map(_has_failed, before)):
            error = shorten(" ".join((call.result or call.error or "").split()), 200)
            return (
                f"The tool {call.name} now fails on a call that worked when it was recorded: {error!r}. A failed call "
                "still counts as called, so a new recording may hide this. Mend the tool first."
            )
    return None


def _tool_calls(codec: Codec, request: JsonObject) -> list[ToolCall]:
    return pair_conversation(codec.read_request(request).messages)


def _has_failed(call: ToolCall) -> bool:
    return call.error is not None or bool(_READS_AS_AN_ERROR.match(call.result or ""))
