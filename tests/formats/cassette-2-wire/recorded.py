"""Frozen with the cassettes beside it, which were recorded from the tests' fake provider. Change neither."""

import base64
import datetime
import json
import os
import random
import sys
import uuid

import httpx
import pytest

from trialrun import MCPServer, Message, Model, ToolCall

pytestmark = pytest.mark.llm
MODEL = Model("openai:m")
CLAUDE = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
PICTURE = base64.urlsafe_b64encode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)) * 4).decode()
ORDER = "0b1e7c1e-9dc0-41d1-b245-5ffdce74fad2"


def post(path, headers=None, **body):
    return httpx.post(os.environ["OLLAMA_HOST"] + path, json=body, headers=headers)


def user(content):
    return [{"role": "user", "content": content}]


def test_converse(trace):
    tools = {"tools": [{"toolSpec": {"name": "refund", "inputSchema": {"json": {"type": "object"}}}}]}
    for path in ("converse", "converse-stream"):
        assert (
            b'"refund"'
            in post(f"/model/{CLAUDE}/{path}", messages=user([{"text": "Refund 7"}]), toolConfig=tools).content
        )
    assert [(call.name, call.args) for call in trace.tool_calls] == [("refund", {"order": 7})] * 2


def test_invoke_model_behind_a_guardrail(trace):
    guardrail = {"x-amzn-bedrock-guardrailidentifier": "g", "x-amzn-bedrock-guardrailversion": "1"}
    body = {"anthropic_version": "bedrock-2023-05-31", "messages": user("Hello"), "max_tokens": 50}
    assert b"chunk" in post(f"/model/{CLAUDE}/invoke-with-response-stream", guardrail, **body).content
    assert trace.final_text == "echo: Hello"


def test_a_stream_of_json_lines():
    lines = post("/api/chat", model="llama3", messages=user("Hello"), stream=True).text.splitlines()
    assert "".join(json.loads(line)["message"]["content"] for line in lines) == "echo: Hello"


def test_an_image_in_the_alphabet_for_urls(trace):
    parts = [{"text": "look"}, {"inlineData": {"mimeType": "image/png", "data": PICTURE}}]
    post("/v1beta/models/gemini-2.5-flash:generateContent", contents=[{"role": "user", "parts": parts}])
    assert trace.final_text == "echo: look"


def test_values_from_an_earlier_request(tmp_path):
    text = f"Cart {uuid.uuid4()} is in {tmp_path}/cart"
    MODEL.complete(text)
    assert MODEL.complete("Again") == text


def test_a_credential_a_time_and_a_number(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "made-up-0123456789")
    text = f"Use {key} at {datetime.datetime.now():%Y-%m-%d %H:%M:%S}"
    asked = Message("assistant", tool_calls=[ToolCall("find", {"account": random.randrange(7700, 7800)}, id="1")])
    history = [Message("user", "Find it"), asked, Message("tool", "Found.", tool_call_id="1")]
    assert Model("anthropic:m").complete(text, messages=history).startswith(f"echo: Use {key} at ")


def test_a_repeated_part():
    system = "A system prompt that is long enough to be pointed to. " * 4
    assert [MODEL.complete(text, system=system) for text in "ab"] == ["echo: a", "echo: b"]


def test_a_server_that_asks_and_gives_an_id():
    server = MCPServer(command=[sys.executable, "shop_server.py"], elicit=lambda question: {"amount": 5}, record=True)
    with server.connect() as client:
        order = client.call_tool("place").result
        assert client.call_tool("refund", {"order": order}).result == f"5 for {order}"
