"""What goes wrong with a child's call is an error of the trial, and the child gets a reply that ends its retries."""

import gzip
import json
import socket
import subprocess
import threading
from urllib.parse import urlsplit

import pytest
from support.child import chat, chat_body, chat_url, connected, send
from support.provider import Raw, chat_chunk, fault

from trialrun import (
    Budget,
    BudgetExceeded,
    CassetteMiss,
    ProviderError,
    TrialrunWarning,
    UsageError,
    gateway,
    mock_llm,
)
from trialrun._blocks.gateway import serving
from trialrun._intercept.gateway import door, exchange, incoming
from trialrun._runtime.context import reconfigured

FIRST_EVENT = f"data: {json.dumps(chat_chunk({'content': 'one'}))}\n\n".encode()
STREAM = {"content-type": "text/event-stream"}


def failing(trial, kind, match, child, mode="auto"):
    """The child swallows whatever it gets. This gives what it returned, and the journal."""
    results = []
    with trial(mode) as journal, pytest.raises(kind, match=match) as caught, gateway() as g:
        results.append(child(g))
    assert journal.errors[0] is caught.value
    return results[0], journal


@pytest.fixture
def stalled(provider):
    """A reply that stops after these chunks until the test ends, and an event that is set once it is asked for."""
    may_end = threading.Event()

    def reply(*chunks):
        is_asked = threading.Event()

        def body():
            yield from chunks
            is_asked.set()
            may_end.wait(60)

        provider.script(Raw(body(), headers=STREAM if chunks else {}))
        return is_asked

    yield reply
    may_end.set()


@pytest.fixture
def no_grace(monkeypatch):
    for module in (door, exchange):
        monkeypatch.setattr(module, "GRACE", 0.0)


def test_after_a_miss_the_rest_of_the_trial_is_refused(provider, trial):
    with trial(), gateway() as g:
        chat(g, "old")
    answers, journal = failing(trial, CassetteMiss, "new", lambda g: [chat(g, "new"), chat(g, "old")], "replay")
    assert [(each.status, each.headers["x-should-retry"]) for each in answers] == [(400, "false")] * 2
    assert answers[1].complaint == "trialrun: An earlier request of this test is not recorded, so the rest are refused."
    assert (len(journal.errors), len(provider.seen)) == (1, 1)


def test_the_cause_is_raised_in_place_of_the_childs_exit_status(trial):
    def child(g):
        raise RuntimeError(f"exit status {chat(g).status}")

    with trial("replay"), pytest.raises(CassetteMiss), gateway() as g:
        child(g)


def test_a_spent_budget_is_an_error(provider, trial):
    with Budget(calls=1):
        answers, _ = failing(trial, BudgetExceeded, r"Budget\(calls=1\)", lambda g: [chat(g), chat(g)])
    assert ([each.status for each in answers], len(provider.seen)) == ([200, 400], 1)


def test_with_no_trial_the_block_raises_what_the_child_swallowed(provider):
    provider.script(fault(503, "down"))
    with pytest.raises(ProviderError, match="503: down"), gateway() as g:
        chat(g)
    with pytest.raises(BudgetExceeded), Budget(calls=0), gateway() as g:
        chat(g)


def test_a_retry_that_is_answered_makes_up_for_an_outage(provider, trial):
    provider.script(fault(503))
    with trial() as journal, gateway() as g:
        assert [chat(g).status, chat(g).status] == [503, 200]
    assert journal.errors == []


def test_a_child_that_retries_for_ever_is_stopped(provider, trial):
    provider.default = fault(503, "down")

    def child(g):
        while (answer := chat(g)).status >= 500:
            pass
        return answer

    answer, _ = failing(trial, ProviderError, "503: down", child)
    assert (answer.status, len(provider.seen)) == (400, 10)


def test_a_scripted_fault_is_no_error():
    with mock_llm(ProviderError(status=429)), gateway() as g:
        assert chat(g).status == 429


def test_a_provider_that_cannot_be_reached_is_an_outage(provider, trial):
    provider.close()
    answer, _ = failing(trial, ProviderError, "got no reply: ConnectError", chat)
    assert answer.status == 502


def test_a_stream_that_the_provider_breaks_off_is_broken_for_the_child(provider, trial):
    def body():
        yield FIRST_EVENT
        raise ConnectionError

    def child(g):
        with pytest.raises(Exception, match="IncompleteRead"):
            chat(g, stream=True)

    provider.script(Raw(body(), headers=STREAM))
    failing(trial, ProviderError, "got no reply", child)


def test_an_unknown_endpoint_is_a_call_that_is_recorded_unread(provider, trial, stored):
    provider.script(Raw({"ok": 1}))
    for mode in ("auto", "replay"):
        with trial(mode) as journal, gateway() as g:
            assert send(g.env["OPENAI_BASE_URL"] + "/new/thing", {"model": "m"}).json == {"ok": 1}
        assert [(call._kind, call.cost) for call in journal.calls] == [("opaque", None)]
    assert '"/v1/new/thing"' in stored()
    with pytest.raises(UsageError, match="cannot answer"), mock_llm("hi"), gateway() as g:
        send(g.env["OPENAI_BASE_URL"] + "/new/thing", {"model": "m"})
    assert len(provider.seen) == 1


def test_a_request_that_runs_no_model_is_recorded_and_is_no_call(provider, trial):
    provider.script(Raw({"data": []}))
    for mode in ("auto", "replay"):
        with trial(mode) as journal, gateway() as g:
            assert send(g.env["OPENAI_BASE_URL"] + "/models", method="GET").json == {"data": []}
        assert (journal.calls, len(provider.seen)) == ([], 1)


def test_a_child_that_dies_mid_stream_loses_no_finished_recording(provider, trial, stalled):
    def child(g):
        chat(g, "finished")
        stalled(FIRST_EVENT)
        with connected(chat_url(g), chat_body(stream=True)) as connection, connection.getresponse() as response:
            response.readline()

    failing(trial, ProviderError, "closed its connection to the gateway in the middle of the stream from gpt-5", child)
    with trial("replay"), gateway() as g:
        assert chat(g, "finished").text == "echo: finished"


def test_a_child_may_hang_up_after_the_last_event(trial, stalled):
    last = f"data: {json.dumps(chat_chunk({}, 'stop'))}\n\n".encode()
    stalled(FIRST_EVENT, last)
    with trial() as journal, gateway() as g, connected(chat_url(g), chat_body(stream=True)) as connection:
        with connection.getresponse() as response:
            assert any(b"stop" in line for line in response)
        connection.close()
    assert ([call.reply.text for call in journal.calls], journal.warnings) == (["one"], [])


def test_a_child_that_stops_waiting_is_an_error_unless_its_retry_is_answered(trial, stalled):
    def child(g):
        is_asked = stalled()
        with connected(chat_url(g), chat_body()):
            assert is_asked.wait(30)

    failing(trial, ProviderError, "before the reply from gpt-5-mini: it died, was killed or stopped waiting", child)
    with trial() as journal, gateway() as g:
        child(g)
        g._door._wait(30)
        chat(g)
    assert journal.errors == []


def test_an_opener_that_ends_its_child_gets_no_error_for_that(trial, stalled):
    with trial() as journal, serving() as g:
        is_asked = stalled()
        with connected(chat_url(g), chat_body()):
            assert is_asked.wait(30)
            g._expect_hang_ups()
    assert journal.errors == []


def test_leaving_the_block_waits_for_no_child_and_leaves_nothing_behind(trial, stalled, no_grace):
    is_asked, before = stalled(FIRST_EVENT), set(threading.enumerate())
    with trial() as journal, socket.socket() as idle, socket.socket() as slow, socket.socket() as reader:
        with pytest.raises(ProviderError, match="block or its test ended"), gateway() as g:  # noqa: PT012
            address, head = ("127.0.0.1", urlsplit(g.url).port), f"POST {urlsplit(chat_url(g)).path} HTTP/1.1"
            body = json.dumps(chat_body(stream=True))
            for each in (idle, slow, reader):
                each.connect(address)
            slow.sendall(f"{head}\r\nHost: x\r\nContent-Length: 99\r\n\r\n{{".encode())
            reader.sendall(f"{head}\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
            assert is_asked.wait(30)
            assert reader.recv(12) == b"HTTP/1.1 200"
        assert idle.recv(1) == b""
    assert sorted(str(error).split(".")[0].partition("ended ")[2] for error in journal.errors) == [
        "in the middle of the stream from gpt-5-mini",
        "while a request was still being sent",
    ]
    assert [each.name for each in set(threading.enumerate()) - before if "process_request" not in each.name] == []
    assert g._door._listener._socket.fileno() == -1


def test_a_shared_gateways_call_must_end_with_its_test(trial, stalled, no_grace):
    with gateway() as g, connected(g.url, method="HEAD") as connection:
        connection.getresponse().read()
        with trial() as first:
            is_asked = stalled()
            connection.request("POST", urlsplit(chat_url(g)).path, json.dumps(chat_body()))
            assert is_asked.wait(30)
        with trial() as second:
            chat(g, "next")
    assert "its test ended before the reply from gpt-5-mini" in str(first.errors[0])
    assert (second.errors, len(second.calls)) == ([], 1)


def test_an_oversized_body_is_refused_unread(provider, trial):
    def child(g):
        chat(g, "finished")
        return send(chat_url(g), headers={"content-length": str(2**40)})

    answer, _ = failing(trial, UsageError, "larger than 64 MiB", child)
    assert answer.status == 413
    with trial("replay"), gateway() as g:
        assert chat(g, "finished").text == "echo: finished"


@pytest.mark.parametrize(
    ("body", "encoding", "status", "complaint"),
    [
        ([b" " * 600] * 2, "identity", 413, "larger than"),
        (gzip.compress(b" " * 2000), "gzip", 413, "larger than"),
        (b"\x28\xb5\x2f\xfd", "zstd", 415, "said to be in zstd"),
        (gzip.compress(b"{}")[:-4], "gzip", 415, "cannot read"),
    ],
    ids=["chunked", "compressed", "zstd", "cut off"],
)
def test_a_body_that_cannot_be_read_is_an_error(trial, monkeypatch, body, encoding, status, complaint):
    monkeypatch.setattr(incoming, "LARGEST_REQUEST", 1000)
    answer, _ = failing(trial, UsageError, complaint, lambda g: send(chat_url(g), body, {"content-encoding": encoding}))
    assert answer.status == status


def test_a_compressed_body_is_read(provider):
    with gateway() as g:
        answer = send(chat_url(g), gzip.compress(json.dumps(chat_body()).encode()), {"content-encoding": "gzip"})
    assert answer.text == "echo: hi"


def test_a_block_with_no_call_names_the_variables(trial):
    with pytest.warns(TrialrunWarning) as caught, gateway() as g:
        send(f"http://{urlsplit(g.url).netloc}/v1/chat/completions", chat_body())
    assert str(caught[0].message) == (
        "No model call came through the gateway. Start the child with env=g.env, and check that its client takes its "
        "base URL from ANTHROPIC_BASE_URL, GOOGLE_GEMINI_BASE_URL, OPENAI_BASE_URL, AZURE_OPENAI_ENDPOINT, OLLAMA_HOST "
        "or AWS_ENDPOINT_URL_BEDROCK_RUNTIME. 1 request came without the path of that URL, which holds a token."
    )
    with trial(), pytest.raises(UsageError, match="llm_strict is on"), reconfigured(strict=True), gateway():
        pass
    with pytest.raises(RuntimeError, match="No model call came"), gateway():
        raise RuntimeError("The child did not start.")
    with pytest.raises(subprocess.CalledProcessError, match="gateway. The child's stderr may say why"), gateway():  # noqa: RUF043
        raise subprocess.CalledProcessError(1, "node")


@pytest.mark.parametrize("has_a_key", [True, False])
def test_a_refusal_says_if_no_key_was_sent(provider, forget_keys, has_a_key):
    if not has_a_key:
        forget_keys()
    provider.script(fault(401, "Incorrect API key"))
    with pytest.raises(ProviderError) as caught, gateway() as g:
        chat(g)
    note = "No API key was sent. Set OPENAI_API_KEY in the process that opens the gateway."
    assert getattr(caught.value, "__notes__", []) == ([] if has_a_key else [note])


def test_a_client_that_speaks_http2_is_told_why_no_call_came():
    with pytest.warns(TrialrunWarning, match="spoke HTTP/2"), gateway() as g, socket.socket() as client:  # noqa: PT031
        client.connect(("127.0.0.1", urlsplit(g.url).port))
        client.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        client.recv(1)
