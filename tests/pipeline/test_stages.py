import asyncio
import json
import threading

import pytest
from support.upstream import Upstream, call, cassette_at, events, read_all, refusal, reply, request, response

from trialrun import Budget, BudgetExceeded, CassetteError, CassetteMiss, Model, ProviderError, Tracer, mock_llm
from trialrun._cassettes import store
from trialrun._pipeline import retry
from trialrun._pipeline.handle import handle, stages
from trialrun._pipeline.run_budget import Ledger
from trialrun._pipeline.wire import NetworkError
from trialrun._protocols.responses import Fault
from trialrun._runtime.awaiting import run_blocking
from trialrun._runtime.context import amended, configured, current_context
from trialrun._runtime.credentials import PLACEHOLDER_KEY

PRICED = "m 10000 0"
STREAMED = {"is_own": False, "body": {"stream": True}}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cassette.json"


def stage_names():
    return " ".join(stage.__name__ for stage in stages(current_context(), request()))


def test_a_stage_with_nothing_to_do_is_left_out(request, path):
    assert stage_names() == "retry address throttle breaker send"
    request.getfixturevalue("journal")
    with Budget(calls=1), mock_llm(), cassette_at(path), amended(run_budget=Ledger(1)):
        assert stage_names() == "retry observe budget mock cassette address throttle run_budget breaker send"


def test_a_live_reply_is_costed_counted_and_then_replayed(journal, path):
    upstream = Upstream(reply("hello"))
    with configured(prices=PRICED), Budget(usd=5) as budget:
        for _ in range(2):
            with cassette_at(path):
                call(upstream)
    assert [(each._source, each.reply.text, each.cost) for each in journal.calls] == [
        ("live", "hello", 1.0),
        ("replayed", "hello", 1.0),
    ]
    assert (upstream.sent, budget.used_calls, budget.used_usd) == (1, 2, 2.0)


def test_a_mock_answers_before_a_recording_and_a_budget_refuses_before_both(journal, path):
    with cassette_at(path):
        call(Upstream(reply("recorded")))
    with cassette_at(path), mock_llm("mocked", "unused"), Budget(calls=1):
        assert call(Upstream()).call.reply.text == "mocked"
        with pytest.raises(BudgetExceeded):
            call(Upstream())
    assert len(journal.calls) == 2


def test_a_miss_is_an_error_of_the_trial_and_holds_no_budget(journal, path):
    with configured(chosen_mode="replay"), cassette_at(path), Budget(calls=1) as budget:
        for _ in range(2):
            with pytest.raises(CassetteMiss):
                call(Upstream())
    assert ([type(error) for error in journal.errors], journal.calls, budget.used_calls) == ([CassetteMiss] * 2, [], 0)


def test_the_run_budget_counts_live_calls_only(journal, path):
    with configured(prices=PRICED), amended(run_budget=Ledger(1)):
        for upstream in (Upstream(reply()), Upstream()):
            with cassette_at(path):
                call(upstream)
        with pytest.raises(BudgetExceeded, match=r"\$1\.00 spent") as refused:
            call(Upstream(), text="another")
    assert journal.errors == [refused.value]


def test_a_retry_takes_the_failed_attempts_place_in_the_cassette(journal, path):
    with cassette_at(path):
        call(Upstream(refusal(500), reply()))
    assert [entry["occurrence"] for entry in json.loads(path.read_bytes())["entries"]] == [1]
    assert ([bool(each.error) for each in journal.calls], journal.errors) == ([True, False], [])


@pytest.mark.parametrize(
    ("options", "headers", "status", "sent"),
    [
        ({}, {}, 500, 5),
        ({}, {}, 429, 15),
        ({}, {}, 400, 1),
        ({"retries": 1}, {}, 429, 2),
        ({"is_own": False}, {}, 500, 1),
        ({"is_own": False}, {"x-stainless-retry-count": "1"}, 500, 5),
        ({"is_own": False}, {"x-stainless-retry-count": "1"}, 429, 11),
        ({"is_own": False}, {"x-stainless-retry-count": "2"}, 500, 1),
    ],
)
def test_how_often_a_request_is_sent(journal, options, headers, status, sent):
    upstream = Upstream(*(refusal(status) for _ in range(20)), headers=headers)
    assert call(upstream, **options).error.status == status
    assert upstream.sent == sent


def test_a_network_failure_is_retried_for_our_own_client_and_handed_back_to_an_sdk(journal, monkeypatch):
    monkeypatch.setattr(retry, "wait_after", lambda *_: 0)
    assert call(Upstream(NetworkError(Fault(None, "reset")), reply())).error is None
    with pytest.raises(ConnectionResetError):
        call(Upstream(ConnectionResetError("reset")), is_own=False)
    assert [error.transient for error in journal.errors] == [True]


def test_a_spent_quota_trips_the_breaker_for_that_account_only(journal):
    upstream = Upstream(refusal(429, "insufficient_quota"), reply())
    first, second = call(upstream), call(upstream)
    assert (upstream.sent, first.is_call, second.is_call) == (1, True, False)
    assert "the quota for m at provider.test ran out" in second.error._fatal
    assert call(upstream, model="other").error is None


def test_a_placeholder_key_is_never_sent(journal):
    upstream = Upstream(headers={"authorization": f"Bearer {PLACEHOLDER_KEY}"})
    assert call(upstream, is_own=False).response.status == 401
    assert (upstream.sent, journal.calls, len(journal.errors)) == (0, [], 1)


def test_a_redirect_is_neither_a_call_nor_an_error(journal, path):
    with cassette_at(path):
        attempt = call(Upstream(response([], 307, location="/v2")), is_own=False)
    assert (attempt.fault.status, journal.calls, journal.errors, path.exists()) == (307, [], [], False)


def test_stages_finish_when_a_stream_does_even_outside_their_blocks(journal, path, tmp_path):
    chunks = events("he", "llo")
    with cassette_at(path), Budget(calls=5) as budget, Tracer(tmp_path / "trace.jsonl"):
        attempt = call(Upstream(response(list(chunks))), **STREAMED)
    assert (journal.calls, budget.used_calls, path.exists()) == ([], 0, False)
    assert read_all(attempt) == b"".join(chunks)
    assert ([each.reply.text for each in journal.calls], budget.used_calls, path.exists()) == (["hello"], 1, True)
    assert json.loads((tmp_path / "trace.jsonl").read_bytes())["reply"]["content"] == "hello"


def test_a_stream_that_is_dropped_ends_with_the_trial_and_is_not_recorded(journal, path):
    with cassette_at(path):
        run_blocking(call(Upstream(response(events("he", "llo"))), **STREAMED).stream.read())
    journal.settle()
    assert ([each.cost for each in journal.calls], journal.errors, path.exists()) == ([None], [], False)
    assert "closed before its end" in journal.warnings[0]


def test_a_stream_that_breaks_is_an_error_and_is_not_recorded(journal, path):
    with cassette_at(path):
        attempt = call(Upstream(response([events("he")[0], OSError("reset")])), **STREAMED)
    with pytest.raises(OSError, match="reset"):
        read_all(attempt)
    assert (len(journal.errors), path.exists()) == (1, False)


def test_a_reply_that_cannot_be_written_still_counts(journal, path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left")

    monkeypatch.setattr(store, "write_atomically", full_disk)
    with cassette_at(path), Budget(calls=5) as budget, pytest.raises(CassetteError) as raised:
        call(Upstream(reply()))
    assert (len(journal.calls), budget.used_calls, journal.errors) == (1, 1, [raised.value])


def test_a_cancelled_call_is_noted_and_its_late_reply_is_still_recorded(journal, path):
    sent, release, ended = threading.Event(), threading.Event(), threading.Event()
    upstream = Upstream(lambda: (sent.set(), release.wait(30), reply())[-1])
    upstream.is_blocking = True

    class Observer:
        def call_began(self, *_):
            pass

        def call_ended(self, *_):
            ended.set()

    async def cancel():
        task = asyncio.ensure_future(handle(request(is_own=True), current_context(), upstream))
        await asyncio.to_thread(sent.wait, 30)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

    with cassette_at(path), amended(observers=(Observer(),)):
        asyncio.run(cancel())
    assert (len(journal.cancelled), journal.errors, path.exists()) == (1, [], False)
    release.set()
    assert ended.wait(30)
    assert path.exists()


@pytest.mark.parametrize(
    ("later", "is_cleared"),
    [
        ({}, True),
        ({"model": "fallback"}, True),
        ({"model": "fallback", "text": "another question"}, False),
        ({"model": "fallback", "role": "judge"}, False),
        ({"text": "another question"}, False),
    ],
)
def test_only_an_answer_to_the_same_conversation_makes_up_for_an_error(journal, later, is_cleared):
    call(Upstream(refusal(500)), retries=0)
    call(Upstream(reply()), **later)
    assert (journal.errors == []) == is_cleared


@pytest.mark.parametrize("is_blocking", [False, True])
@pytest.mark.parametrize("step", ["address", "send"])
@pytest.mark.parametrize("error", [ValueError("bad URL"), asyncio.CancelledError()])
def test_whatever_a_front_door_raises_is_noted_and_holds_no_budget(journal, is_blocking, step, error):
    async def failing():
        raise error

    upstream = Upstream()
    vars(upstream).update({"is_blocking": is_blocking, step: failing})
    # A call that is cancelled as it is sent is charged its estimate.
    charged = 102 if step == "send" and isinstance(error, asyncio.CancelledError) else 0
    with Budget(tokens=150 + charged):
        with pytest.raises(type(error)):
            call(upstream, body={"max_tokens": 100})
        assert (len(journal.errors), len(journal.cancelled)) == ((1, 0) if isinstance(error, Exception) else (0, 1))
        call(Upstream(reply()), body={"max_tokens": 100})


@pytest.mark.parametrize("url", ["http://[::1/v1", "http://127.0.0.1:None/v1"])
def test_a_malformed_base_url_is_an_error_even_if_swallowed(journal, url):
    with pytest.raises((ValueError, ProviderError)):
        Model("openai:m", base_url=url).complete("hi")
    assert [type(error) for error in journal.errors] == [ProviderError]
