"""Tool-call ids for a conversation that another provider, or a person, wrote."""

from __future__ import annotations

import re
from dataclasses import replace

from trialrun._core.messages import Message

# Anthropic limits the characters, and OpenAI the length.
_ACCEPTED = r"[A-Za-z0-9_-]{1,40}"


def with_accepted_ids(messages: list[Message], protocol: str) -> list[Message]:
    """An id that is missing, malformed or taken is replaced, in its result too. The protocol's own turns are kept."""
    taken: set[str] = set()
    unanswered: dict[str, list[str]] = {}
    fitted: list[Message] = []
    for position, message in enumerate(messages):
        if message.tool_calls:
            calls = []
            # Some histories hold each of a turn's parallel calls as a message of its own.
            unanswered = unanswered if fitted and fitted[-1].tool_calls else {}
            for number, call in enumerate(message.tool_calls):
                fits = protocol in message._verbatim or (re.fullmatch(_ACCEPTED, call.id) and call.id not in taken)
                calls.append(call if fits else replace(call, id=f"call_{position}_{number}"))
                taken.add(calls[-1].id)
                unanswered.setdefault(call.id, []).append(calls[-1].id)
            fitted.append(replace(message, tool_calls=calls))
        elif message.role == "tool" and (ids := unanswered.get(message.tool_call_id)):
            new_id = ids.pop(0)
            fitted.append(
                message if new_id == message.tool_call_id else replace(message, tool_call_id=new_id, _verbatim={})
            )
        else:
            fitted.append(message)
    return fitted
