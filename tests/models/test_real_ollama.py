"""`Model` against a real Ollama. Start one with tests/ollama/serve.py, and put its URL in TRIALRUN_TEST_OLLAMA."""

import os
from typing import Literal

import pydantic
import pytest

from trialrun import Message, Model, Tool
from trialrun._protocols.codec import Request
from trialrun._runtime.awaiting import run_blocking

URL = os.environ.get("TRIALRUN_TEST_OLLAMA", "")
pytestmark = pytest.mark.skipif(not URL, reason="TRIALRUN_TEST_OLLAMA is not set")


class Capital(pydantic.BaseModel):
    city: str
    continent: Literal["Europe", "Asia", "Africa"]


@pytest.fixture(params=["ollama", "openai", "openai-responses", "anthropic"])
def model(request):
    base_url = f"{URL}/v1" if request.param.startswith("openai") else URL
    return Model(f"{request.param}:smollm2", base_url=base_url, temperature=0, max_tokens=80)


@pytest.mark.parametrize("stream", [False, True])
def test_plain(model, stream):
    reply = model.complete("What is the capital of France?", extra={"stream": stream})
    assert "Paris" in reply
    assert stream or reply.usage.output_tokens > 0


def test_structured(model):
    reply = model.complete("Name the capital city of France, and its continent.", returns=Capital)
    assert reply == Capital(city="Paris", continent="Europe")


def test_a_tool_call_and_its_result(model):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tools = [Tool("get_weather", "Get the current weather in a city.", schema)]
    messages = [Message("user", "What is the weather in Paris?")]
    asked = run_blocking(model._ask(Request("", messages, tools))).reply
    (call,) = asked.tool_calls
    assert (call.name, call.args) == ("get_weather", {"city": "Paris"})
    messages += [asked, Message("tool", "18C and sunny", tool_call_id=call.id)]
    assert "18" in run_blocking(model._ask(Request("", messages, tools))).reply.text
