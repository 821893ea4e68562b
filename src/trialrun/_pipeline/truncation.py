"""Noticing that a server dropped part of a prompt to fit its context. Only its count of input tokens shows that."""

from __future__ import annotations

from typing import TYPE_CHECKING

from trialrun._core.errors import UsageError
from trialrun._core.usage import estimate_tokens
from trialrun._runtime.reporting import warn

if TYPE_CHECKING:
    from trialrun._core.calls import Call
    from trialrun._runtime.context import Context

# No chat model's context is smaller, so a prompt with fewer words was not cut to fit one.
SMALLEST_CONTEXT = 1000
# A word takes a token or more. The margin is for what a chat template leaves out.
_LEAST_TOKENS_PER_WORD = 0.9
# For scripts that put no spaces between words.
_MOST_LETTERS_PER_TOKEN = 12
# Ollama cuts a single long message to just its context, which is one of these unless the user chose otherwise.
_USUAL_CONTEXTS = {2**power - spare for power in range(11, 19) for spare in (0, 1)}


def warn_if_cut_down(call: Call, context: Context, *, is_local: bool, is_own: bool) -> None:
    """It may run in another thread than the trial's, so it is given the context."""
    if not _was_cut_down(call, is_local):
        return
    message = (
        f"The server read only {call.usage.input_tokens:,} tokens of a longer prompt for {call.model}, so the model "
        "answered without seeing all of it. Shorten the prompt or raise the context length (for Ollama, "
        "OLLAMA_CONTEXT_LENGTH), then record again with --llm-mode=record."
    )
    if context.journal is None:
        if is_own:
            warn(message)
    elif context.config.strict:
        context.journal.record_error(UsageError(f"{message} This is an error because llm_strict is on."))
    else:
        context.journal.warn(message)


def _was_cut_down(call: Call, is_local: bool) -> bool:
    read = call.usage.input_tokens
    text = " ".join([message.text for message in call.messages])
    was_asked_for = call.params.get("truncation") == "auto" or "context_management" in call.params
    if len(text) <= max(read, SMALLEST_CONTEXT) or was_asked_for:
        return False
    if is_local and read in _USUAL_CONTEXTS and estimate_tokens(text) > read:
        return True
    fewest = max(len(text.split()) * _LEAST_TOKENS_PER_WORD, sum(map(str.isalpha, text)) / _MOST_LETTERS_PER_TOKEN)
    # Some gateways leave cached tokens out of the count.
    return fewest > max(read + call.usage.cached_tokens, SMALLEST_CONTEXT)
