import asyncio
import http.client
import json
import socket
import ssl
import urllib.request
from contextlib import ExitStack, closing, suppress
from urllib.parse import urlsplit

import pytest
from support.provider import FakeProvider
from support.upstream import cassette_at

from trialrun import Budget, Model, Trace, Tracer, TrialrunWarning, UsageError, mock_llm
from trialrun._intercept.install import install
from trialrun._intercept.sockets import is_own_server
from trialrun._pipeline.run_budget import Ledger
from trialrun._protocols.hosts import purpose_of
from trialrun._runtime.context import amended, owned_by, reconfigured
from trialrun._runtime.journal import Journal

BODY = json.dumps({"model": "m", "messages": [{"role": "user", "content": "hi"}]})


def request_for(host="x", line="POST /v1/chat/completions"):
    return f"{line} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\nContent-Length: {len(BODY)}\r\n\r\n{BODY}".encode()


def on_a_socket(url, sent=None):
    with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as link, link.makefile("rb") as reply:
        link.sendall(sent or request_for())
        return reply.read()


def on_asyncio(url):
    async def ask():
        reader, writer = await asyncio.open_connection("localhost", urlsplit(url).port)
        with closing(writer):
            writer.writelines([request_for()])
            return await reader.read()

    return asyncio.run(ask())


def post(link):
    link.request("POST", "/v1/chat/completions", BODY)
    return link.getresponse().read()


def on_http_client(url):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as link:
        return post(link)


def on_urllib(url):
    with urllib.request.urlopen(f"{url}/v1/chat/completions", BODY.encode(), timeout=30) as reply:
        return reply.read()


CLIENTS = [on_a_socket, on_asyncio, on_http_client, on_urllib]


@pytest.fixture
def journal(tmp_path):
    install()
    with owned_by(journal=(journal := Journal())), cassette_at(tmp_path / "cassette.json"):
        yield journal


@pytest.fixture
def offline(monkeypatch):
    """Every name is unknown, so nothing can leave the machine."""
    looked_up = []

    def look_up(host, *_, **__):
        looked_up.append(host)
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return looked_up


@pytest.mark.parametrize("ask", CLIENTS)
@pytest.mark.parametrize(
    ("block", "why"),
    [
        (lambda: reconfigured(chosen_mode="replay"), "replay mode makes no live calls"),
        (lambda: reconfigured(strict=True), "llm_strict is on"),
        (lambda: mock_llm("hi"), "mock_llm cannot answer it"),
        (lambda: Budget(calls=5), "a budget cannot limit it"),
        (lambda: amended(run_budget=Ledger(5)), "a budget cannot limit it"),
    ],
)
def test_a_call_past_the_pipeline_is_refused(provider, journal, ask, block, why):
    with pytest.raises(UsageError, match=why), block():
        ask(provider.url)
    assert (provider.seen, len(journal.errors), journal.calls) == ([], 1, [])


@pytest.mark.parametrize("ask", CLIENTS)
def test_otherwise_it_is_one_live_call_of_unknown_cost(provider, journal, ask, tmp_path):
    with Tracer(tmp_path / "trace.jsonl"):
        assert b"echo: hi" in ask(provider.url)
    assert [(call._source, call.cost) for call in journal.calls] == [("live", None)]
    assert (len(journal.warnings), journal.errors) == (1, [])
    assert json.loads((tmp_path / "trace.jsonl").read_text())["cost"] is None


def test_a_call_whose_request_was_not_read_cannot_show_that_a_tool_was_not_called(provider, journal):
    on_http_client(provider.url)
    with pytest.raises(UsageError, match="tool calls are unknown"):
        Trace(journal.calls).called("refund")


def test_each_request_on_a_pooled_connection_is_seen(provider):
    install()
    with closing(http.client.HTTPConnection(urlsplit(provider.url).netloc)) as link:
        post(link)
        with owned_by(journal=(journal := Journal())):
            post(link)
            post(link)
        with pytest.raises(UsageError), mock_llm():
            post(link)
    assert (len(provider.seen), len(journal.calls)) == (3, 2)


@pytest.mark.parametrize("ask", CLIENTS)
def test_a_call_that_is_charged_by_hand_is_allowed_and_counts_once(provider, journal, ask):
    with reconfigured(strict=True), Budget(tokens=100) as budget:
        budget.check(60)
        ask(provider.url)
        budget.charge(70)
    assert (budget.used_calls, budget.used_tokens, len(journal.calls), journal.errors) == (1, 70, 1, [])


def test_a_check_with_no_charge_is_warned_of(provider):
    with ExitStack() as stack:
        stack.enter_context(Budget(tokens=100)).check()
        on_a_socket(provider.url)
        with pytest.warns(TrialrunWarning, match="was not charged"):
            stack.close()


def test_the_pipelines_own_connection_is_not_counted_again(provider, journal):
    Model("openai:m").complete("hi")
    assert (len(journal.calls), journal.warnings) == (1, [])


def test_a_tests_own_server_and_a_wait_for_a_port_are_left_alone(provider, journal):
    with closing(FakeProvider()) as own, reconfigured(chosen_mode="replay", strict=True):
        socket.create_connection(("127.0.0.1", urlsplit(provider.url).port)).close()
        assert all(b"echo: hi" in ask(own.url) for ask in (on_a_socket, on_asyncio, on_http_client))
    assert (journal.calls, journal.warnings, journal.errors) == ([], [], [])


def test_a_port_that_has_been_closed_is_no_longer_the_tests_own(journal):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/v1/chat/completions"
        assert is_own_server(url)
    assert not is_own_server(url)


@pytest.mark.parametrize("ask", [on_a_socket, on_http_client])
def test_a_model_call_to_an_unknown_server_is_a_doubt(journal, ask, monkeypatch):
    with closing(FakeProvider()) as elsewhere, reconfigured(chosen_mode="replay"):
        monkeypatch.setattr("trialrun._intercept.sockets._listening", {})
        ask(elsewhere.url)
    assert [call.model for call in journal.calls] == ["m"]
    assert "goes live in every mode" in journal.warnings[0]


@pytest.mark.parametrize(
    "connect",
    [lambda host: socket.create_connection((host, 443)), lambda host: asyncio.run(asyncio.open_connection(host, 443))],
)
def test_a_providers_host_is_refused_before_it_is_looked_up(journal, offline, connect):
    with reconfigured(chosen_mode="replay"):
        with pytest.raises(UsageError, match=r"api\.openai\.com went through a plain socket"):
            connect("api.openai.com")
        with pytest.raises(socket.gaierror):
            connect("example.test")
    assert offline == ["example.test"]


@pytest.mark.parametrize(
    "sent",
    [
        request_for("api.anthropic.com", "POST /v1/messages"),
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        b"GET /v1/realtime HTTP/1.1\r\nUpgrade: websocket\r\n\r\n",
    ],
)
def test_a_request_is_seen_before_tls_hides_it(journal, sent):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    in_memory = tls.wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_hostname="api.anthropic.com")
    with tls.wrap_socket(socket.socket(), server_hostname="api.anthropic.com") as unconnected:
        for write in (in_memory.write, unconnected.send):
            with pytest.raises(UsageError, match="a budget cannot limit it"), Budget(calls=1):
                write(sent)


def test_a_request_that_never_left_is_no_call(provider, journal):
    provider.close()
    with suppress(OSError):
        on_urllib(provider.url)
    assert journal.calls == []


@pytest.mark.parametrize(
    ("method", "url", "purpose"),
    [
        ("POST", "https://api.openai.com/v1/decisions", "call"),
        ("POST", "https://shop.openai.azure.com/openai/v1/videos", "call"),
        ("POST", "https://api.openai.com/v1/threads/t/runs", "call"),
        ("POST", "https://api.openai.com/v1/files", "free"),
        ("GET", "https://api.openai.com/v1/responses/r", "free"),
        ("POST", "https://api.openai.com/v1/traces/ingest", None),
        ("POST", "https://api.anthropic.com/v1/oauth/token", None),
        ("POST", "http://localhost:4000/llm/v1/oauth2/v2.0/token", None),
        ("POST", "https://aiplatform.eu.rep.googleapis.com/v1/projects/p/locations/eu/cachedContents", "call"),
        ("POST", "https://us-east5-aiplatform.mtls.googleapis.com/v1/projects/p/locations/eu/cachedContents", "call"),
        ("POST", "https://mtls-eu.api.openai.com/v1/decisions", "call"),
        ("POST", "https://aws-external-anthropic.us-east-1.api.aws/v1/messages/batches", "call"),
        ("POST", "https://claude.googleapis.com/v1/messages/batches", "call"),
        ("POST", "https://api.openai.com.example.test/v1/decisions", None),
        ("POST", "http://localhost:4000/llm/v1/decisions", "call"),
        ("POST", "http://127.0.0.1:4000/orders", None),
        ("POST", "http://127.0.0.1:4001/llm/v1/decisions", None),
        ("POST", "https://gateway.test/v1/messages/batches", "call"),
        ("POST", "https://gateway.test/v1/mcp", None),
        ("POST", "https://gateway.test/search", None),
    ],
)
def test_a_provider_is_known_by_its_host_or_its_base_url(monkeypatch, method, url, purpose):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:4000/llm/v1/")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "https://gateway.test/v1")
    assert purpose_of(method, url) == purpose
