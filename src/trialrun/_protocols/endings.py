"""Why a reply ended, and whether it shows every tool call that the model made.

Only an ending that is listed as whole lets a check conclude that a tool was not called.
"""

from __future__ import annotations

from trialrun._core.jsonish import JsonObject
from trialrun._core.messages import Message
from trialrun._core.usage import Usage

# A joined stream's body holds a clause under this name if some of the stream could not be placed.
DOUBT = "trialrun_incomplete"
FURTHER_CHOICES = "it has further choices, and only the first is read"
GARBLED_CALL = "the model garbled a tool call, which the provider left out"
GARBLED_STREAM = "a part of its stream could not be read"

# Compatible servers and gateways pass on each maker's own word. These tables are in lower case.
SYNONYMS = {
    **dict.fromkeys(("max_tokens", "model_length", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(
        ("sensitive", "refusal", "safety", "content_filtered", "guardrail_intervened", "error_toxic"), "content_filter"
    ),
}
BROKEN_OFF = ("error", "insufficient_system_resource", "network_error", "server_timeout", "abort", "aborted")
GARBLED = ("malformed_function_call", "unexpected_tool_call", "malformed_tool_use")
_ASKS_FOR_TOOLS = ("tool_calls", "tool_call", "tool_use", "function_call")
_WHOLE = {
    *("", "stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete", "content_filter"),
    # The provider paused between two steps, and the caller's next request resumes the turn.
    *("pause_turn", "compaction"),
    *_ASKS_FOR_TOOLS,
}
_UNFINISHED = {
    "length": "it was cut off by the token limit",
    "queued": "it was still queued",
    "in_progress": "it was still being written",
    "cancelled": "it was cancelled",
    **dict.fromkeys(GARBLED, GARBLED_CALL),
}


def why_incomplete(reason: str, message: Message) -> str | None:
    """What the finish reason and the calls that were read say against the reply being whole."""
    if reason not in _WHOLE and reason.lower() not in _WHOLE:
        return _UNFINISHED.get(reason.lower()) or f"it ended for a reason that trialrun does not know ({reason})"
    for call in message.tool_calls:
        if not call.name:
            return "it holds a tool call with no name"
    if reason in _ASKS_FOR_TOOLS and not message.tool_calls:
        return "it ended in order to call a tool, but shows no call"
    return None


def unknown_part(kind: object) -> str:
    return f"it holds a part that trialrun does not know ({kind or 'no type'})"


def unlisted(given: object, parts: list[JsonObject]) -> str | None:
    """`parts` are the objects in `given`, which should be a list of nothing else."""
    return "its parts are in a form that trialrun does not know" if given and given != parts else None


def why_empty(reason: str, usage: Usage | None, *, silence: int = 5) -> str | None:
    """For a reply that holds nothing. Some servers drop a tool call that they cannot parse, and say no more.

    `silence` is the most tokens that a model takes to end its turn with nothing said.
    """
    written = usage.output_tokens - usage.reasoning_tokens if usage else 0
    if written > silence and reason != "content_filter":
        return f"it is empty, though the model wrote {written:,} tokens"
    return None
