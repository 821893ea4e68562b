"""The doors for urllib3 and aiohttp, with the libraries that sit on them."""

import asyncio
import io
import json
import threading
from contextlib import closing, suppress

import aiohttp
import botocore.exceptions
import httpx
import pytest
import requests
import urllib3
from aiohttp import test_utils, web
from botocore.awsrequest import AWSResponse
from botocore.stub import Stubber
from google import genai
from support import http_clients as clients
from support.http_clients import AWS, CHAT, CONVERSE, PLAIN_HTTP, chat_url, with_aiohttp
from support.provider import FakeProvider, Raw, aws_fault, chat_chunk, fault

from trialrun import Budget, BudgetExceeded, CassetteMiss, Model, ProviderError, UsageError, mock_llm
from trialrun._intercept.install import install
from trialrun._runtime.context import amended, reconfigured
from trialrun._runtime.credentials import PLACEHOLDER_KEY

STREAM = CHAT | {"stream": True}
SSE = {"content-type": "text/event-stream"}


def event(text, finish_reason=None):
    return f"data: {json.dumps(chat_chunk({'content': text}, finish_reason))}\n\n".encode()


def broken_off():
    yield event("a")
    raise ConnectionError


def hang_up(seen):
    raise ConnectionError


@pytest.fixture
def gate():
    """What a provider waits for, so that it is slow for just as long as the test needs."""
    yield (gate := threading.Event())
    gate.set()


def stalling(gate):
    yield event("a")
    gate.wait(30)
    yield event("b", "stop") + b"data: [DONE]\n\n"


@pytest.mark.parametrize(
    ("ask", "is_packed"),
    [(ask, False) for ask in PLAIN_HTTP + AWS] + [(ask, True) for ask in [*PLAIN_HTTP, clients.on_aiobotocore]],
)
def test_a_call_is_recorded_and_replayed(ask, is_packed, provider, trial, aws):
    provider.gzip = is_packed
    with trial() as live:
        assert ask(provider.url) == "echo: héllo"
    aws()
    with trial("replay") as replay:
        assert ask(provider.url) == "echo: héllo"
    calls = [*live.calls, *replay.calls]
    assert [(call._source, call.reply.text) for call in calls] == [
        (source, "echo: héllo") for source in ("live", "replayed")
    ]
    assert (len(provider.seen), live.warnings, live.errors, replay.errors) == (1, [], [], [])


def test_one_librarys_recording_answers_another(provider, trial):
    with trial():
        httpx.post(chat_url(provider.url), json=CHAT)
    for ask in (clients.on_requests, clients.on_aiohttp):
        with trial("replay"):
            assert ask(provider.url) == "echo: héllo"


@pytest.mark.parametrize("ask", [*PLAIN_HTTP, clients.on_boto3_streamed, clients.on_aiobotocore])
def test_a_mock_answers_and_trialruns_errors_arrive_as_they_are(ask, provider, trial, aws):
    aws()
    with mock_llm("mocked"):
        assert ask(provider.url) == "mocked"
    with trial("replay") as journal, pytest.raises(CassetteMiss) as raised:
        ask(provider.url)
    with trial("replay"), Budget(calls=0), pytest.raises(BudgetExceeded):
        ask(provider.url)
    assert (provider.seen, journal.errors) == ([], [raised.value])


@pytest.mark.parametrize("ask", [clients.on_boto3, clients.on_aiobotocore])
def test_botocore_retries_neither_a_refusal_nor_a_final_fault(ask, provider, trial):
    with Budget(calls=0) as budget, pytest.raises(BudgetExceeded):
        ask(provider.url, tries=5)
    with trial() as journal, mock_llm(ProviderError(status=429)), pytest.raises(botocore.exceptions.ClientError):
        ask(provider.url, tries=5)
    assert (budget._refusals, len(journal.calls)) == (1, 1)


def test_an_outage_is_an_error_unless_a_retry_makes_up_for_it(provider, trial, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    provider.script(aws_fault(503, "ServiceUnavailableException"))
    with trial("live") as swallowed, suppress(botocore.exceptions.ClientError):
        clients.on_boto3(provider.url)
    # A client that is retrying anyway gets extra retries.
    provider.script(*[aws_fault(503, "ServiceUnavailableException")] * 3)
    with trial("live") as retried:
        assert clients.on_boto3(provider.url, tries=2) == "echo: héllo"
    assert ([error.status for error in swallowed.errors], retried.errors, len(retried.calls)) == ([503], [], 4)


def test_aiohttp_sends_a_request_again_for_the_pipeline(provider, trial):
    provider.script(fault(503), fault(429))
    with trial() as journal:
        assert clients.on_aiohttp(provider.url, headers={"x-stainless-retry-count": "1"}) == "echo: héllo"
    assert (len(provider.seen), journal.errors) == (3, [])


def test_each_try_of_urllib3s_own_retries_is_seen(provider, trial):
    retry = urllib3.Retry(total=2, status_forcelist=[503], allowed_methods=None)
    with requests.Session() as session:
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
        provider.script(hang_up, fault(503))
        with trial() as journal:
            assert len(session.post(chat_url(provider.url), json=CHAT).raw.retries.history) == 2
        with mock_llm(*[ProviderError(status=503)] * 3), pytest.raises(requests.exceptions.RetryError):
            session.post(chat_url(provider.url), json=CHAT)
    assert ([call.error is None for call in journal.calls], journal.errors) == ([False, False, True], [])


def on_a_pool(url):
    with urllib3.connection_from_url(url) as pool:
        return clients.text_of(json.loads(pool.urlopen("POST", "/v1/chat/completions", json.dumps(CHAT)).data))


@pytest.mark.parametrize("ask", [clients.on_urllib3, on_a_pool, clients.on_requests, clients.on_aiohttp])
def test_a_redirected_call_counts_once(ask, provider, trial):
    provider.script(Raw(b"", 307, {"location": "/v1/eu/chat/completions"}))
    for mode in ("auto", "replay"):
        with trial(mode) as journal:
            assert ask(provider.url) == "echo: héllo"
        assert (len(journal.calls), journal.errors, len(provider.seen)) == (1, [], 2)


def test_a_redirect_to_another_host_drops_the_key_as_urllib3_does(provider, trial):
    with closing(FakeProvider()) as other, urllib3.connection_from_url(provider.url) as pool, trial("live"):
        # A pool sends everything to its own address, as it would to a proxy.
        provider.script(Raw(b"", 307, {"location": chat_url(other.url)}), Raw({}))
        headers = {"Authorization": "Bearer made-up", "X-Team": "a"}
        pool.urlopen("POST", "/v1/chat/completions", json.dumps(CHAT), headers, assert_same_host=False)
    sent = [{name.lower() for name in seen.headers} & {"authorization", "x-team"} for seen in provider.seen]
    assert sent == [{"authorization", "x-team"}, {"x-team"}]


def test_a_call_goes_through_its_proxy(provider, trial):
    """The provider takes the part of the proxy, for a port of its own that nothing listens on."""
    with closing(FakeProvider()) as gone, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_BASE_URL", f"{gone.url}/v1")
        gone.close()
        provider.default = Raw({"choices": [{"message": {"role": "assistant", "content": "hi"}}]})
        with trial() as journal:
            clients.on_requests(gone.url, proxies={"http": provider.url})
            clients.on_aiohttp(gone.url, proxy=provider.url)
    assert ([seen.path for seen in provider.seen], len(journal.calls)) == ([chat_url(gone.url)] * 2, 2)


def test_a_stream_passes_as_it_arrives(provider, trial, gate):
    async def on_aiohttp(session):
        async with session.post(chat_url(provider.url), json=STREAM) as reply:
            first = await reply.content.readany()
            gate.set()
            return first, await reply.content.read()

    provider.default = lambda _: Raw(stalling(gate), headers=SSE)
    with trial() as journal:
        pieces = requests.post(chat_url(provider.url), json=STREAM, stream=True, timeout=5).iter_content(4096)
        assert next(pieces) == event("a")
        gate.set()
        list(pieces)
        gate.clear()
        assert with_aiohttp(on_aiohttp, timeout=aiohttp.ClientTimeout(5))[0] == event("a")
    assert [call.reply.text for call in journal.calls] == ["ab", "ab"]


def leave_requests(url):
    with requests.post(chat_url(url), json=STREAM, stream=True, timeout=30) as reply:
        reply.raw.read(1)


def leave_aiohttp(url):
    async def ask(session):
        async with session.post(chat_url(url), json=STREAM) as reply:
            await reply.content.readline()

    with_aiohttp(ask)


@pytest.mark.parametrize("leave", [leave_requests, leave_aiohttp])
def test_a_stream_that_is_closed_early_is_not_recorded(leave, provider, trial, gate, tmp_path):
    provider.script(Raw(stalling(gate), headers=SSE))
    with trial() as journal:
        leave(provider.url)
        assert "was closed before its end" in journal.warnings[0]
    assert not (tmp_path / "cassette.json").exists()


def test_a_reply_that_nobody_reads_is_recorded_all_the_same(provider, trial):
    with trial() as journal:
        requests.post(chat_url(provider.url), json=CHAT, stream=True, timeout=30).close()
        with_aiohttp(lambda session: session.post(chat_url(provider.url), json=CHAT))
    assert ([call.reply.text for call in journal.calls], journal.warnings) == (["echo: héllo"] * 2, [])


SHORT = 0.1
FAULTS = [
    (clients.on_requests, {}, "hangs up", requests.ConnectionError),
    (clients.on_requests, {}, "refuses", requests.ConnectionError),
    (clients.on_requests, {"timeout": SHORT}, "is silent", requests.ReadTimeout),
    (clients.on_requests, {}, "breaks off", requests.exceptions.ChunkedEncodingError),
    (clients.on_requests_streamed, {}, "breaks off", requests.exceptions.ChunkedEncodingError),
    (clients.on_requests_streamed, {"timeout": SHORT}, "stalls", requests.ConnectionError),
    (clients.on_aiohttp, {}, "hangs up", aiohttp.ServerDisconnectedError),
    (clients.on_aiohttp, {}, "refuses", aiohttp.ClientConnectorError),
    (clients.on_aiohttp, {"timeout": aiohttp.ClientTimeout(SHORT)}, "is silent", TimeoutError),
    (clients.on_aiohttp, {"timeout": aiohttp.ClientTimeout(sock_read=SHORT)}, "is silent", aiohttp.SocketTimeoutError),
    (clients.on_aiohttp_streamed, {}, "breaks off", aiohttp.ClientPayloadError),
    (clients.on_aiohttp_streamed, {"timeout": aiohttp.ClientTimeout(SHORT)}, "stalls", TimeoutError),
    (clients.on_boto3, {}, "hangs up", botocore.exceptions.ConnectionClosedError),
    (clients.on_boto3, {}, "refuses", botocore.exceptions.EndpointConnectionError),
    (clients.on_boto3, {"read_timeout": SHORT}, "is silent", botocore.exceptions.ReadTimeoutError),
    (clients.on_aiobotocore, {}, "hangs up", botocore.exceptions.ConnectionClosedError),
]


@pytest.mark.parametrize(("ask", "options", "how", "kind"), FAULTS)
def test_a_fault_that_a_program_falls_back_on_replays_as_the_same_exception(
    ask, options, how, kind, provider, trial, gate, monkeypatch
):
    failing = FakeProvider()
    monkeypatch.setenv("OPENAI_API_BASE", failing.url)
    failing.default = {
        "is silent": lambda _: gate.wait(30) and "late",
        "stalls": Raw(stalling(gate), headers=SSE),
        "breaks off": Raw(broken_off(), headers=SSE),
    }.get(how, hang_up)
    if how == "refuses":
        failing.close()
    for mode in ("auto", "replay"):
        with trial(mode) as journal:
            with pytest.raises(kind) as raised:
                ask(failing.url, **options)
            Model("openai:other").complete("héllo")
        assert (type(raised.value), journal.errors) == (kind, [])
    failing.close()
    assert ([call._source for call in journal.calls], len(provider.seen)) == (["replayed"] * 2, 1)


def test_a_cancelled_call_is_cancelled_again_on_replay(provider, trial, gate):
    async def ask(session):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(session.post(chat_url(provider.url), json=CHAT), SHORT)

    provider.script(lambda _: gate.wait(30) and "late")
    for mode in ("auto", "replay"):
        with trial(mode) as journal:
            with_aiohttp(ask)
        assert ([call._cancelled for call in journal.calls], journal.errors) == ([True], [])


def test_a_call_whose_body_is_a_file_or_a_generator_is_read(provider, trial):
    content = json.dumps(CHAT).encode()

    async def pieces():
        yield content

    with trial() as journal:
        requests.post(chat_url(provider.url), data=io.BytesIO(content), timeout=30)
        with_aiohttp(lambda session: session.post(chat_url(provider.url), data=io.BytesIO(content)))
    with trial("replay"):
        assert requests.post(chat_url(provider.url), data=iter([content[:9], content[9:]]), timeout=30).ok
        assert with_aiohttp(lambda session: session.post(chat_url(provider.url), data=pieces())).ok
    assert ([seen.content for seen in provider.seen], len(journal.calls)) == ([content] * 2, 2)


def test_a_programs_own_middleware_and_cookies_still_work(provider, trial):
    async def tagging(request, handler):
        request.headers["x-tag"] = "mine"
        return await handler(request)

    provider.headers = {"set-cookie": "shard=7"}
    with trial(), requests.Session() as session:
        session.post(chat_url(provider.url), json=CHAT)
        clients.on_aiohttp(provider.url, middlewares=[tagging])
        assert (session.cookies["shard"], provider.seen[1].headers["x-tag"]) == ("7", "mine")


class OverAiohttp(httpx.AsyncBaseTransport):
    async def handle_async_request(self, request):
        async with aiohttp.request("POST", str(request.url), data=request.content) as reply:
            return httpx.Response(reply.status, content=await reply.read())


def test_a_library_that_sits_on_another_counts_once(provider, trial):
    def ask():
        asyncio.run(httpx.AsyncClient(transport=OverAiohttp()).post(chat_url(provider.url), json=CHAT))

    strays = []
    with trial() as journal:
        ask()
    with reconfigured(chosen_mode="replay"), amended(note_stray=lambda _, call: strays.append(call)):
        ask()
    assert (len(journal.calls), len(strays), len(provider.seen)) == (1, 1, 2)


@pytest.mark.parametrize("ask", [clients.on_requests, clients.on_aiohttp, clients.on_boto3, clients.on_aiobotocore])
def test_outside_a_test_a_replay_reports_a_call_or_under_strict_refuses_it(ask, provider, aws, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", provider.url)
    install()
    strays = []
    with reconfigured(chosen_mode="replay"), amended(note_stray=lambda _, call: strays.append(call)):
        ask(provider.url)
        with reconfigured(strict=True), pytest.raises(UsageError, match="was made outside an llm test"):
            ask(provider.url)
    assert ([call is not None for call in strays], len(provider.seen)) == ([True, False], 1)


def test_google_genai_is_recorded_on_aiohttp(provider, trial, monkeypatch):
    async def ask():
        async with aiohttp.ClientSession() as session:
            models = genai.Client(http_options={"aiohttp_client": session}).aio.models
            whole = await models.generate_content(model="m", contents="hi")
            pieces = [each async for each in await models.generate_content_stream(model="m", contents="hi")]
            return whole.text, "".join(each.text or "" for each in pieces)

    monkeypatch.setattr("google.genai._api_client.has_aiohttp", True)
    for mode in ("auto", "replay"):
        with trial(mode):
            assert asyncio.run(ask()) == ("echo: hi", "echo: hi")
    assert len(provider.seen) == 2


def test_a_placeholder_key_is_sent_to_no_provider(provider):
    install()
    headers, url = {"authorization": f"Bearer {PLACEHOLDER_KEY}"}, f"{provider.url}/v1/models"
    assert requests.get(url, headers=headers, timeout=30).status_code == 401
    assert with_aiohttp(lambda session: session.get(url, headers=headers)).status == 401
    assert provider.seen == []
    with closing(FakeProvider()) as app:
        app.default = Raw({})
        assert requests.get(app.url, headers=headers, timeout=30).ok


def test_other_traffic_passes_untouched(trial):
    upload = io.BytesIO(b"x" * 100)
    with closing(FakeProvider()) as other, pytest.MonkeyPatch.context() as patch, trial("replay") as journal:
        patch.setattr("trialrun._intercept.sockets._listening", {})
        other.default, other.gzip = Raw(b"<ListAllMyBucketsResult/>"), True
        other.script(Raw(b"", 302, {"location": "/stored"}))
        reply = requests.post(f"{other.url}/upload", data=upload, timeout=30)
        other.gzip = False
        clients.bedrock(other.url, "s3").list_buckets()
    assert (type(reply.raw), reply.headers["content-encoding"]) == (urllib3.HTTPResponse, "gzip")
    assert [(seen.path, len(seen.content)) for seen in other.seen] == [("/upload", 100), ("/stored", 0), ("/", 0)]
    assert (journal.calls, journal.errors, journal.warnings) == ([], [], [])


def test_a_tests_own_app_runs_even_if_it_copies_a_providers_api(provider, trial):
    async def relay(request):
        return web.json_response(await Model("openai:m").acomplete((await request.json())["messages"][0]["content"]))

    async def echo(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        await socket.send_str(await socket.receive_str())
        return socket

    async def ask():
        app = web.Application()
        app.add_routes([web.post("/v1/chat/completions", relay), web.get("/live", echo)])
        async with test_utils.TestClient(test_utils.TestServer(app)) as client, client.ws_connect("/live") as socket:
            await socket.send_str("ping")
            return await socket.receive_str(), await (await client.post("/v1/chat/completions", json=CHAT)).json()

    for mode in ("auto", "replay"):
        with trial(mode) as journal:
            assert asyncio.run(ask()) == ("ping", "echo: héllo")
        assert [call.model for call in journal.calls] == ["m"]


def test_a_websocket_to_a_provider_is_refused_under_replay(provider, trial):
    with trial("replay"), pytest.raises(UsageError, match="went through a WebSocket"):
        with_aiohttp(lambda session: session.ws_connect(f"{provider.url}/v1/realtime"))
    assert provider.seen == []


def test_a_stream_that_is_left_at_message_stop_is_in_the_trace_at_once_with_its_tokens(provider, trial):
    async def leave_aiobotocore(client):
        async for event in (await client.converse_stream(**CONVERSE))["stream"]:
            if "messageStop" in event:
                break
        return [call.usage.output_tokens for call in journal.calls]

    with trial() as journal:
        stream = clients.bedrock(provider.url).converse_stream(**CONVERSE)["stream"]
        next(event for event in stream if "messageStop" in event)
        assert [call.usage.output_tokens for call in journal.calls] == [20]
        assert [list(event) for event in stream] == [["metadata"]]
        assert clients.with_aiobotocore(provider.url, leave_aiobotocore) == [20, 20]


def test_a_bedrock_reply_has_its_request_id_and_a_socket_to_set_a_timeout_on(provider, trial):
    provider.headers = {"x-amzn-requestid": "real"}
    body = json.dumps({"anthropic_version": "bedrock-2023-05-31", "max_tokens": 9, "messages": CHAT["messages"]})
    ids = []
    for mode in ("auto", "replay"):
        with trial(mode):
            reply = clients.bedrock(provider.url).invoke_model(modelId="anthropic.claude", body=body)
            reply["body"].set_socket_timeout(30)
            assert json.load(reply["body"])["content"][0]["text"] == "echo: héllo"
            ids.append(reply["ResponseMetadata"]["RequestId"])
    assert ids == ["real", "00000000-0000-0000-0000-000000000000"]


def test_botocores_stubs_stay_stubs(provider, trial, aws):
    """moto answers as the second does."""
    aws()
    said = {"output": {"message": {"role": "assistant", "content": [{"text": "stubbed"}]}}, "stopReason": "end_turn"}
    said |= {"usage": {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2}, "metrics": {"latencyMs": 1}}
    raw = urllib3.HTTPResponse(io.BytesIO(json.dumps(said).encode()), preload_content=False)
    with trial("replay") as journal:
        client = clients.bedrock(provider.url)
        with Stubber(client) as stubber:
            stubber.add_response("converse", said)
            assert client.converse(**CONVERSE)["output"] == said["output"]
        client.meta.events.register("before-send", lambda **_: AWSResponse("", 200, {}, raw))
        assert client.converse(**CONVERSE)["output"] == said["output"]
    assert (provider.seen, journal.calls, journal.errors) == ([], [], [])
