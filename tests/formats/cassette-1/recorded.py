"""Frozen with the cassettes beside it, which were recorded from the tests' fake provider. Change neither."""

import os
import uuid

import httpx2
import pydantic
import pytest

from trialrun import Model, cassette, judge

SYSTEM = "You are a support agent.\nAnswer in one sentence, and never promise a refund that staff have not approved."


class Ticket(pydantic.BaseModel):
    team: str


@pytest.fixture(scope="module")
def topic():
    return Model("openai:gpt-5-mini").complete("topic")


@pytest.mark.llm
@pytest.mark.parametrize(
    "spec",
    [
        "openai:gpt-5-mini",
        "openai-responses:gpt-5-mini",
        "anthropic:claude-haiku-4-5",
        "gemini:gemini-2.5-flash",
        "ollama:llama3",
    ],
)
def test_protocol(spec, topic, trace):
    model, history = Model(spec, temperature=0, max_tokens=50), []
    for text in (topic, f"cart {uuid.uuid4()}", f"day-{os.getpid()} café", "ada@shop.test"):
        history.append({"role": "user", "content": text})
        reply = model.complete(system=SYSTEM, messages=history, extra={"stream": True} if "cart" in text else None)
        assert reply == f"echo: {text}"
        history.append({"role": "assistant", "content": reply})
    assert model.complete("ticket", returns=Ticket) == Ticket(team="billing")
    assert judge("text", "Is it fine?", context="context", expected="expected", model=model)
    assert trace.calls[0].usage.input_tokens == 100


@pytest.mark.llm
def test_other_traffic():
    base = os.environ["OPENAI_BASE_URL"]
    with cassette("index"):
        embedded = httpx2.post(f"{base}/embeddings", json={"model": "e", "input": "a", "dimensions": 2})
    assert len(embedded.json()["data"][0]["embedding"]) == 2
    assert httpx2.get(f"{base}/search?q=pans").content == b"\xff\x00"
