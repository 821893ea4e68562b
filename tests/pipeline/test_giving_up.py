import asyncio
import sys
import threading
import time

import httpx2
import pytest
from support.upstream import Upstream, call, reply, request

from trialrun import Budget, BudgetExceeded
from trialrun._pipeline.handle import handle
from trialrun._pipeline.run_budget import Ledger
from trialrun._runtime.awaiting import pause
from trialrun._runtime.context import amended, current_context, reconfigured

LIMITED = request(body={"max_tokens": 1000})
# Its output limit, and two tokens of input.
ESTIMATE = 1002


@pytest.mark.parametrize(
    ("raised", "tokens"),
    [
        (httpx2.ReadTimeout("slow"), ESTIMATE),
        (asyncio.CancelledError(), ESTIMATE),
        (httpx2.ConnectTimeout("slow"), 0),
        (httpx2.ConnectError("refused"), 0),
    ],
)
def test_a_call_that_was_given_up_counts_at_its_estimate(raised, tokens):
    with Budget(tokens=5000) as budget, pytest.raises(type(raised)):
        call(Upstream(raised), LIMITED)
    assert (budget.used_calls, budget.used_tokens) == (1, tokens)


def test_timeouts_use_up_the_runs_budget():
    with reconfigured(prices="m 1000 1000"), amended(run_budget=Ledger(1.5)):
        with pytest.raises(httpx2.ReadTimeout):
            call(Upstream(httpx2.ReadTimeout("slow")), LIMITED)
        with pytest.raises(BudgetExceeded, match=r"\$1\.00\d* spent"):
            call(Upstream(reply()), LIMITED)


def test_a_cancelled_call_whose_thread_goes_on_counts_at_once_and_is_corrected(journal):
    sent, answer, threads = threading.Event(), threading.Event(), []

    def slowly():
        threads.append(threading.current_thread())
        sent.set()
        answer.wait(30)
        return reply()

    async def cancel():
        upstream = Upstream(slowly)
        upstream.is_blocking = True
        task = asyncio.create_task(handle(LIMITED._replace(is_own=True), current_context(), upstream))
        await asyncio.to_thread(sent.wait, 30)
        task.cancel()
        await asyncio.wait([task])

    with reconfigured(prices="m 1 1"), Budget(tokens=5000) as budget:
        asyncio.run(cancel())
        assert (budget.used_calls, budget.used_tokens, [each.cost for each in journal.calls]) == (1, ESTIMATE, [None])
        answer.set()
        threads[0].join(30)
    assert (budget.used_calls, budget.used_tokens, [each.cost for each in journal.calls]) == (1, 120, [0.00012])


def freeze(monkeypatch):
    """As freezegun does: also in each module that has imported the function."""
    real = time.monotonic
    for module in list(sys.modules.values()):
        if getattr(module, "__dict__", {}).get("monotonic") is real:
            monkeypatch.setattr(module, "monotonic", lambda: 1.7e9)


def test_a_call_under_a_frozen_clock_does_not_hold_up_the_next(monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: pytest.fail(f"It would wait {seconds} s."))
    with monkeypatch.context() as frozen:
        freeze(frozen)
        call(Upstream(reply()))
    assert call(Upstream(reply("next"))).call.reply.text == "next"


def test_an_async_wait_ends_under_a_frozen_clock(monkeypatch):
    freeze(monkeypatch)
    waiting = threading.Thread(target=asyncio.run, args=[pause(0.01)], daemon=True)
    waiting.start()
    waiting.join(20)
    assert not waiting.is_alive()
