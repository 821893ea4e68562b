"""What becomes of a request to a provider that goes past the pipeline.

Left alone, it would go live under replay or a mock, and be missing from the trace and the cost.
"""

from __future__ import annotations

from typing import NamedTuple

from trialrun._core.calls import Call
from trialrun._core.errors import UsageError
from trialrun._core.messages import Tool
from trialrun._core.redaction import redact
from trialrun._core.text import printable
from trialrun._pipeline.observe import labels_now
from trialrun._protocols.routes import Route
from trialrun._runtime.context import Context
from trialrun._runtime.reporting import doubt, record_error
from trialrun._runtime.strays import admit_stray, report_stray

_REMEDY = "Use a client built on httpx, requests or aiohttp 3.12.1 or later, or point this one at gateway()"


class Escape(NamedTuple):
    """`target` is the model, or else the address. `route` is None if the request could not be read."""

    target: str
    client: str
    route: Route | None = None
    # False for a request that runs no model, and that only a cassette should have taken.
    is_call: bool = True

    def __str__(self) -> str:
        return printable(redact(f"A call to {self.target} went through {self.client}, which trialrun cannot intercept"))


def admit(context: Context, escape: Escape) -> None:
    """Refuse it under a mock, a budget or replay, and otherwise warn the test."""
    if escape.is_call and context.mock is not None:
        error = UsageError(f"{escape}, so mock_llm cannot answer it. {_REMEDY}.")
        context.mock.note_misuse(error)
        raise record_error(error)
    if escape.is_call and _would_pass_a_budget(context):
        is_the_tests = context.run_budget or (context.journal and context.journal.budget)
        other = "drop --llm-budget and the marker's budget" if is_the_tests else "call Budget.check() before it"
        raise record_error(UsageError(f"{escape}, so a budget cannot limit it. {_REMEDY}, or {other}."))
    if context.config.mode == "replay" and context.recorder is not None:
        raise record_error(
            UsageError(f"{escape}, and replay mode makes no live calls. {_REMEDY}, or pass --llm-mode=live.")
        )
    if context.journal is not None:
        message = f"{escape}. It is not recorded, its cost is unknown, and replay mode will refuse it. {_REMEDY}."
        # A program that charges its calls by hand knows of them.
        (context.journal.warn if context.budgets else doubt)(message)


def _would_pass_a_budget(context: Context) -> bool:
    caps_the_run = context.run_budget is not None and context.is_listening
    return caps_the_run or not all(budget._checked_by_hand for budget in context.budgets)


def departs(context: Context, escape: Escape) -> None:
    """It is about to reach the network, so no stub has answered it."""
    if escape.is_call and context.is_stray:
        admit_stray(context, escape.target)


def count(context: Context, escape: Escape) -> None:
    """It has been sent. It is a live call of unknown cost, whose reply cannot show that a tool was not called."""
    if not escape.is_call:
        return
    route, labels = escape.route, labels_now(context)
    offers_tools = route is None or bool(route.codec.read_request(route.body).tools)
    tools = [Tool("unread")] if offers_tools else []
    call = Call(model=escape.target, messages=[], tools=tools, cost=None, _agent=labels.agent, _kind="opaque")
    for budget in context.budgets:
        budget._expect_charge()
    for observer in context.observers:
        observer.call_ended(call, {}, labels)
    if context.journal is not None:
        context.journal.calls.append(call)
    if context.is_stray:
        report_stray(context, call)
