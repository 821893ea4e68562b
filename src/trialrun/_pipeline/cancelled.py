"""A call that the application cancels. A guardrail that trips does that, but so does a timeout that is swallowed."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trialrun._core.calls import Call
    from trialrun._core.errors import ProviderError
    from trialrun._runtime.context import Context
    from trialrun._runtime.journal import Remedy

_CANCELLED = (
    "A call to {model} was cancelled before its reply came. If a time limit did that, and not a guardrail, this "
    "result says nothing of that reply: run the test again with --llm-mode={mode}."
)
_NONE_ANSWERED = "A call to {model} was cancelled and no other was answered, which is how a swallowed timeout looks."


def note_cancelled(call: Call, error: ProviderError, remedy: Remedy, context: Context) -> None:
    """It is weighed when the trial ends, as a retry or a fallback may yet make up for it."""
    if (journal := context.journal) is None:
        return

    def weigh() -> None:
        if error in journal.cancelled:
            if context.config.strict and not journal.has_an_answer(call):
                journal.doubts.append(_NONE_ANSWERED.format(model=call.model or "a service"))
            warn_of_cancelled(call, context)

    journal.record_cancelled(error, call, remedy)
    journal.pending[error] = weigh


def warn_of_cancelled(call: Call, context: Context) -> None:
    if context.journal is not None:
        mode = "live" if context.config.mode == "live" else "record"
        context.journal.warn(_CANCELLED.format(model=call.model or "a service", mode=mode))
