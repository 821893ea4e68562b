import gzip
import itertools
import json
import threading
import tracemalloc

import httpx
import pytest
from support.provider import Raw, chat_chunk

from trialrun import Model, ProviderError, Tracer
from trialrun._pipeline import tee

CALLS = """
    import asyncio, anthropic, httpx, openai
    USER = [{"role": "user", "content": "hi"}]
    BODY = {"model": "m", "messages": USER}
    URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    def stream(**options): list(openai.OpenAI(**options).chat.completions.create(**BODY, stream=True))
    async def astream(**options):
        async with openai.AsyncOpenAI(**options) as client:
            [each async for each in await client.chat.completions.create(**BODY, stream=True)]
    async def apost():
        async with httpx.AsyncClient() as client: await client.post(URL, json=BODY)
    @pytest.mark.llm
    @pytest.mark.parametrize("call", [LAMBDAS])
    def test_it(call):
        try: call()
        except Exception: pass
"""
EVERY_CLIENT = [
    "Model().complete('hi')",
    "stream()",
    "asyncio.run(astream())",
    "anthropic.Anthropic().messages.create(**BODY, max_tokens=9)",
    "httpx.post(URL, json=BODY)",
    "asyncio.run(apost())",
]
SSE = {"content-type": "text/event-stream"}
EVENT = f"data: {json.dumps(chat_chunk({'content': 'x' * 20_000}))}\n\n".encode()


def swallowing(project, calls):
    project.tests(CALLS.replace("LAMBDAS", ", ".join(f"lambda: {call}" for call in calls)))


@pytest.fixture
def _small_limit(monkeypatch):
    monkeypatch.setattr(tee, "LARGEST_REPLY", 2**20)


@pytest.mark.usefixtures("_small_limit")
@pytest.mark.parametrize(
    "reply",
    [
        lambda seen: Raw(itertools.repeat(EVENT), headers=SSE),
        lambda seen: Raw(gzip.compress(b" " * 2**21), headers={"content-encoding": "gzip"}),
        lambda seen: Raw(b"{}", headers={"content-length": str(2**21)}),
    ],
    ids=["endless", "compressed", "declared"],
)
def test_a_reply_past_the_limit_is_an_error_and_is_not_asked_for_again(project, provider, reply):
    provider.default = reply
    swallowing(project, EVERY_CLIENT)
    result = project.run()
    result.assert_outcomes(errors=6)
    assert (result.ret, project.requests, project.cassettes) == (1, 6, [])
    for test in project.record["tests"]:
        assert "was cut off: the reply is larger than 1 MiB" in test["trials"][0]["calls"][0]["error"]


def test_a_compressed_reply_within_the_limit_reaches_every_client(project, provider):
    provider.gzip, provider.default = True, " ".join(map(str, range(2000)))
    swallowing(project, EVERY_CLIENT)
    project.run().assert_outcomes(passed=6)
    assert {test["trials"][0]["calls"][0]["reply"]["text"][:99] for test in project.record["tests"]} == {
        provider.default[:99]
    }


@pytest.mark.usefixtures("_small_limit")
def test_a_compressed_reply_is_not_inflated_to_find_its_size(provider, tmp_path):
    provider.default = Raw(gzip.compress(bytes(2**25)), headers={"content-encoding": "gzip"})
    with Tracer(tmp_path / "trace.jsonl"), httpx.Client() as client:
        tracemalloc.start()
        try:
            with pytest.raises(ProviderError, match="larger than"):
                client.post(f"{provider.url}/v1/chat/completions", json={"model": "m", "messages": []})
            assert tracemalloc.get_traced_memory()[1] < 2**24
        finally:
            tracemalloc.stop()


def dropped(seen):
    def chunks():
        yield EVENT
        raise ConnectionResetError

    return Raw(chunks(), headers=SSE)


def test_a_connection_dropped_mid_stream_is_an_outage_and_leaves_the_recording_alone(project, provider):
    swallowing(project, ["Model(retries=0).complete('hi')", "stream()", "asyncio.run(astream())"])
    project.run().assert_outcomes(passed=3)
    before, provider.default = project.snapshot(), dropped
    result = project.run("--llm-mode=record")
    result.assert_outcomes(errors=3)
    assert (result.ret, project.snapshot()) == (75, before)


@pytest.mark.parametrize("begins", [False, True])
def test_a_provider_that_hangs_is_an_outage(project, provider, begins):
    over = threading.Event()

    def chunks():
        yield EVENT
        over.wait(60)

    provider.default = lambda seen: Raw(chunks(), headers=SSE) if begins else over.wait(60) and "late"
    options = "timeout=0.1, max_retries=0"
    calls = ["Model(timeout=0.1, retries=0).complete('hi')", f"stream({options})", f"asyncio.run(astream({options}))"]
    swallowing(project, calls)
    result = project.run()
    over.set()
    result.assert_outcomes(errors=3)
    assert (result.ret, project.cassettes) == (75, [])


def test_the_timeout_ends_a_reply_that_only_trickles(provider):
    provider.default = Raw(threading.Event().wait(0.01) or b"\n" for _ in range(1000))
    with pytest.raises(ProviderError, match="ReadTimeout"):
        Model("openai:m", timeout=0.3, retries=0).complete("hi")
