"""Frozen with the files beside it, which were recorded from the tests' fake provider. Change neither.

The project was a folder just below the top of its checkout. The two logs were left by runs that were killed, and the
lost value by a merge.
"""

import asyncio
import base64
import os
import ssl
import sys
import uuid
from pathlib import Path

import httpx
import pytest

from trialrun import MCPServer, Model, judge, step

pytestmark = pytest.mark.llm
MODEL = Model("openai:m", retries=0)
# The default one is slow to make.
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
HERE = Path(__file__).parent
SYSTEM = "A system prompt that is long enough to be pointed to. " * 4
STARTS = {"jpg": b"\xff\xd8\xff\xe0", "gif": b"GIF89a", "webp": b"RIFF\0\0\0\0WEBP", "pdf": b"%PDF-1.7", "bin": b"?"}
FILES = [base64.b64encode(start + bytes(range(256)) * 3).decode() for start in STARTS.values()]
HEADERS = {
    "location": "/v1/ranks/7",
    "link": '</v1/ranks/8>; rel="next"',
    "etag": '"7"',
    "x-goog-upload-url": "/upload?upload_id=7",
    "x-goog-upload-status": "active",
    "x-amzn-bedrock-content-type": "application/json",
    "x-amzn-bedrock-service-tier": "flex",
    "x-amzn-bedrock-performanceconfig-latency": "standard",
    "x-amzn-bedrock-input-token-count": "1",
    "x-amzn-bedrock-output-token-count": "2",
    "x-amzn-bedrock-cache-read-input-token-count": "3",
    "x-amzn-bedrock-cache-write-input-token-count": "4",
}


def post(path, **body):
    return httpx.post(os.environ["OLLAMA_HOST"] + path, json=body, verify=TLS)


def converse(model, path, text):
    return post(f"/model/{model}/{path}", messages=[{"role": "user", "content": [{"text": text}]}])


def test_folders():
    text = f"{Path.home()}/notes and {HERE.parent}/shared"
    assert MODEL.complete(text) == f"echo: {text}"


def test_lost():
    assert [MODEL.complete(text) for text in ("one", "two")] == ["echo: one", "echo: two"]
    assert MODEL.complete("theirs", system=SYSTEM) == "echo: theirs"
    assert MODEL.complete("merged") == "echo: merged"


@pytest.mark.parametrize("line", ["drop", "folded"])
def test_log(line):
    assert MODEL.complete("first") == "echo: first"
    assert MODEL.complete("new").startswith("echo: ")


async def test_ask_again():
    try:
        reply = await asyncio.wait_for(Model("openai:slow").acomplete("hi"), float(os.environ["PATIENCE"]))
    except TimeoutError:
        reply = await MODEL.acomplete("hi")
    assert reply == "echo: hi"


async def test_head_start():
    order = []

    async def guard():
        await MODEL.acomplete("guard")
        order.append("guard")

    async def agent():
        tools = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]
        body = {"model": "m", "messages": [{"role": "user", "content": "act"}], "tools": tools}
        async with httpx.AsyncClient(verify=TLS) as client:
            await client.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
        with step(agent="desk", task="refund"):
            await asyncio.sleep(0.03)
        order.append("tool")

    await asyncio.gather(guard(), agent())
    assert order == ["tool", "guard"]


def test_failed():
    assert MODEL.complete("luck") == "good"


def test_swapped():
    assert MODEL.complete("before").startswith("echo: ")


@pytest.mark.llm(runs=2)
def test_compared(llm):
    judge(llm.complete("Greet me"), "It is polite.", model="openai:judge")


def test_cwd():
    for name in ("orders", "stock"):
        server = MCPServer(command=[sys.executable, "desk.py"], cwd=HERE / name, record=True)
        with server.connect() as client:
            assert client.call_tool("where").result == name


def test_answers_and_ids():
    command, env, own = [sys.executable, "desk.py"], {"DESK_TOKEN": f"made-up-{uuid.uuid4().hex}"}, str(uuid.uuid4())
    with MCPServer(command=command, env=env, elicit=lambda _: {"amount": 5}, record=True).connect() as client:
        order = client.call_tool("place").result
        assert client.call_tool("join", {"order": order, "own": own}).result == f"5 {order} {own}"


def test_a_named_protocol():
    server = MCPServer(command=[sys.executable, "bare_server.py", "modern"], protocol="2026-07-28", record=True)
    with server.connect() as client:
        assert client.call_tool("count").result == "1"


def test_an_unread_call():
    response = post("/v1/rerank", model="ranker", documents=FILES)
    assert {name: response.headers.get(name) for name in HEADERS} == HEADERS
    assert response.text.endswith("}junk")


def test_bedrock_errors():
    for text, path, parts in [
        ("refused", "converse", []),
        ("exception", "converse-stream", [b":exception-type", b"throttlingException", b"Slow down"]),
        ("error", "converse-stream", [b":error-code", b"InternalError", b"It broke"]),
    ]:
        response = converse("down", path, text)
        assert [part for part in parts if part in response.content] == parts
        assert parts or response.headers["x-amzn-errortype"].startswith("ServiceUnavailableException")
        assert converse("spare", "converse", text).status_code == 200


def test_an_event_that_is_no_json():
    content = converse("spare", "converse-stream", "odd").content
    assert [part in content for part in (b"a-header", b"no JSON", b'"no JSON"')] == [True, True, False]
