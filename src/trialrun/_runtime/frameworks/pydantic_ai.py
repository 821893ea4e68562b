"""pydantic-ai. Where a protocol cannot mark a result as an error, it wraps the result in an object."""

from __future__ import annotations

import json

from trialrun._core.calls import Call
from trialrun._runtime.frameworks.stack import frames_of


def failed_results(call: Call) -> list[int]:
    found = [
        position
        for position, message in enumerate(call.messages)
        if message.role == "tool" and message.text.startswith('{"error":') and _holds_only_an_error(message.text)
    ]
    return found if found and any(frames_of("pydantic_ai")) else []


def _holds_only_an_error(text: str) -> bool:
    """A tool's own data may have such a field too, beside others or empty."""
    try:
        data = json.loads(text)
    except ValueError:
        return False
    return len(data) == 1 and bool(data["error"])
