"""Model calls that no cassette covers: those of an unmarked test, and of a thread or task that outlived its test."""

from __future__ import annotations

from typing import TYPE_CHECKING

from trialrun._core.errors import UsageError
from trialrun._core.redaction import redact
from trialrun._core.text import printable

if TYPE_CHECKING:
    from trialrun._core.calls import Call
    from trialrun._runtime.context import Context

_UNMARKED = "Mark the test `llm`, or put the call in `with cassette(name):` or `with mock_llm(...):`."
_LATE = "Have that test wait for its threads and tasks, or start a shared worker in a wider-scoped fixture."


def admit_stray(context: Context, model: str) -> None:
    """Call this before it is sent. An llm test's thread is held to replay mode, and under `llm_strict` all code is."""
    is_strict, origin = context.config.strict and context.config.mode == "replay", context.outlived
    if is_strict or (origin is not None and origin.mode == "replay"):
        why = "replay mode makes no live calls" if origin else "llm_strict refuses that under replay"
        error = UsageError(_describe(context, model, f"and {why}"))
        if context.note_stray is not None:
            context.note_stray(str(error), None)
        raise error


def report_stray(context: Context, call: Call) -> None:
    if context.note_stray is not None:
        context.note_stray(describe_unrecorded(context, call.model), call)


def describe_unrecorded(context: Context, model: str) -> str:
    return _describe(context, model, "so it went live and was not recorded")


def describe_late_call(context: Context, model: str) -> str:
    return _describe(context, model, "so it counts toward this test, whose it may not be")


def _describe(context: Context, model: str, result: str) -> str:
    origin = context.outlived
    where = f"came from a thread or task that outlived {origin.test}" if origin else "was made outside an llm test"
    return printable(redact(f"A call to {model} {where}, {result}. {_LATE if origin else _UNMARKED}"))
