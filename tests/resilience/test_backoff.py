import asyncio
import heapq
import itertools
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import anyio
import httpx2
import openai
import pytest
from support.provider import fault

from trialrun import Budget, Model, ProviderError
from trialrun._intercept.install import install
from trialrun._pipeline import throttle
from trialrun._protocols.responses import Fault
from trialrun._runtime import awaiting
from trialrun._runtime.context import owned_by
from trialrun._runtime.journal import Journal

USER = [{"role": "user", "content": "hi"}]


@pytest.fixture
def journal():
    install()
    with owned_by(journal=(journal := Journal())):
        yield journal


@pytest.fixture
def waits(monkeypatch):
    """The clock stands still, and each way of sleeping is noted and skipped."""
    noted = []

    async def note(seconds):
        noted.append(("async", round(seconds)))

    monkeypatch.setattr(throttle, "monotonic", lambda: 0.0)
    monkeypatch.setattr(throttle._jitter, "uniform", lambda low, high: 1)
    monkeypatch.setattr(anyio, "sleep", note)
    monkeypatch.setattr(
        awaiting, "time", SimpleNamespace(sleep=lambda seconds: noted.append(("blocking", round(seconds))))
    )
    return noted


def unlucky(provider):
    """20% 429s and 5% 500s. Case 0 also has a run of faults that no client's own retries outlast."""
    attempts = Counter()

    def answer(seen):
        attempts[seen.last_text] += 1
        if seen.last_text == "0" and attempts["0"] <= 7:
            return fault(500 if attempts["0"] in (2, 5) else 429)
        luck = random.Random(f"{seen.last_text} {attempts[seen.last_text]}").random()
        return fault(429) if luck < 0.2 else fault(500) if luck < 0.25 else seen.last_text

    provider.default = answer


def sdk_call(client, text="hi"):
    return client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}])


@pytest.mark.parametrize("caller", ["model", "sdk", "async sdk"])
def test_200_calls_at_32_at_once_all_get_through(provider, journal, caller):
    unlucky(provider)
    texts = [str(number) for number in range(200)]

    async def gather():
        slots = asyncio.Semaphore(32)
        async with openai.AsyncOpenAI() as client:

            async def ask(text):
                async with slots:
                    return (await sdk_call(client, text)).choices[0].message.content

            return await asyncio.gather(*map(ask, texts))

    with ThreadPoolExecutor(32) as pool, openai.OpenAI() as client:
        ask = (
            Model("openai:m").complete
            if caller == "model"
            else lambda t: sdk_call(client, t).choices[0].message.content
        )
        assert (asyncio.run(gather()) if caller == "async sdk" else list(pool.map(ask, texts))) == texts
    assert journal.errors == []
    assert len(journal.calls) == len(provider.seen) < 300


@pytest.mark.parametrize(
    ("ask", "how"),
    [
        (lambda: Model("anthropic:other").complete("hi"), "blocking"),
        (lambda: asyncio.run(Model("anthropic:other").acomplete("hi")), "async"),
        (lambda: sdk_call(openai.OpenAI()), "blocking"),
        (lambda: asyncio.run(sdk_call(openai.AsyncOpenAI())), "async"),
    ],
)
def test_one_calls_429_holds_the_next_call_to_that_host(provider, journal, waits, ask, how):
    provider.script(fault(429, retry_after=30))
    with pytest.raises(ProviderError):
        Model("openai:m", retries=0).complete("hi")
    Model("openai:m", base_url=provider.url.replace("127.0.0.1", "localhost") + "/v1").complete("hi")
    assert waits == []
    ask()
    assert waits == [(how, 30)]


def test_outside_a_test_the_users_sdk_is_neither_held_nor_repeated(provider, waits):
    provider.default = fault(429, retry_after_ms=1)
    with Budget(calls=99), pytest.raises(openai.RateLimitError):
        sdk_call(openai.OpenAI())
    assert (len(provider.seen), waits) == (3, [])


@pytest.mark.parametrize("overlapping", [False, True])
def test_a_client_that_never_retries_is_helped_only_when_trials_overlap(provider, journal, overlapping):
    arrived, done = threading.Event(), threading.Event()
    provider.script(lambda seen: (arrived.set(), done.wait(30), "slow")[-1], fault(500))

    def post():
        return httpx2.post(f"{provider.url}/v1/chat/completions", json={"model": "m", "messages": USER}, timeout=60)

    def first():
        with owned_by(journal=Journal() if overlapping else journal):
            post()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(first)
        arrived.wait(30)
        status = post().status_code
        done.set()
    assert status == (200 if overlapping else 500)


def test_an_outage_gets_spare_attempts_once(provider, journal):
    provider.default = fault(500)
    for total in (7, 10):
        with pytest.raises(openai.InternalServerError):
            sdk_call(openai.OpenAI())
        assert len(provider.seen) == total


def test_a_provider_that_only_ever_refuses_is_left_alone(provider, waits):
    provider.default = fault(429, retry_after=50)
    for _ in range(3):
        with pytest.raises(ProviderError, match="429"):
            Model("openai:m").complete("hi")
    assert (len(provider.seen), waits) == (4, [("blocking", 50)] * 3)


def test_a_call_cancelled_while_it_is_held_is_noted_and_holds_no_budget(provider, journal, monkeypatch):
    async def cancelled(seconds):
        raise asyncio.CancelledError

    provider.script(fault(429, retry_after=50))
    with owned_by(journal=Journal()), pytest.raises(ProviderError):
        Model("openai:m", retries=0).complete("hi")
    provider.seen.clear()
    monkeypatch.setattr(throttle, "pause", cancelled)
    with Budget(calls=1):
        with pytest.raises(asyncio.CancelledError):
            asyncio.run(sdk_call(openai.AsyncOpenAI()))
        assert (provider.seen, len(journal.cancelled)) == ([], 1)
        monkeypatch.setattr(throttle, "pause", lambda seconds: asyncio.sleep(0))
        asyncio.run(sdk_call(openai.AsyncOpenAI()))


@pytest.mark.parametrize("retry_after", [None, 1])
@pytest.mark.parametrize("per_second", [0.5, 2])
def test_32_callers_settle_at_a_real_limit(monkeypatch, per_second, retry_after):
    """On a simulated clock, against a bucket that holds three requests."""
    now, tokens, filled, refusals = 0.0, 3.0, 0.0, Counter()
    monkeypatch.setattr(throttle, "monotonic", lambda: now)
    monkeypatch.setattr(throttle, "_jitter", random.Random(1))
    shared, cases = throttle.Backoff(), iter(range(200))

    def caller():
        nonlocal tokens, filled
        for case in cases:
            while True:
                yield from shared.waits()
                tokens, filled = min(3, tokens + (now - filled) * per_second), now
                if tokens >= 1:
                    break
                refusals[case] += 1
                yield 0.05
                assert shared.note_refusal(Fault(429, "", retry_after))
            tokens -= 1
            yield 0.5
            shared.note_answer()

    order = itertools.count()
    queue = [(0.0, next(order), caller()) for _ in range(32)]
    while queue:
        now, _, running = heapq.heappop(queue)
        if (seconds := next(running, None)) is not None:
            heapq.heappush(queue, (now + seconds, next(order), running))
    assert max(refusals.values()) <= 8
    assert refusals.total() < 200
    assert now < 1.2 * 200 / per_second
