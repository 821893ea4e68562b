"""Frozen with the cassettes beside it, which were recorded from the tests' fake provider. Change neither."""

import base64
import os

import pytest

from trialrun import Model, cassette

MODEL = Model("openai:gpt-5-mini")
RULES = "\n".join(f"Rule {n}: answer kindly about shelf {n * 7}, in the café's own words." for n in range(30))
PICTURE = base64.b64encode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)) * 4).decode()
TOOLS = [
    {"type": "function", "function": {"name": f"tool_{n}", "description": "It does one thing. " * 9}} for n in range(5)
]


@pytest.fixture(scope="module")
def topic():
    return MODEL.complete("topic", system=RULES)


@pytest.mark.llm
@pytest.mark.parametrize("customer", ["Ada", "Bo"])
def test_a_filled_in_prompt(customer, topic):
    assert MODEL.complete(topic, system=f"You serve {customer}.\n{RULES}") == "echo: echo: topic"


@pytest.mark.llm(runs=2)
def test_a_conversation():
    history = []
    for text in ("A first turn that is long enough to be pointed to. " * 3, "two\nlines"):
        history.append({"role": "user", "content": text})
        reply = MODEL.complete(system=RULES, messages=history, extra={"tools": TOOLS, "stream": "two" in text})
        assert reply == f"echo: {text}"
        history.append({"role": "assistant", "content": reply})


@pytest.mark.llm
def test_a_picture_in_a_named_cassette():
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PICTURE}"}}
    messages = [{"role": "user", "content": [{"type": "text", "text": "look"}, image]}]
    with cassette("picture"):
        assert MODEL.complete(messages=messages, extra={"logit_bias": {"$lines": 1}}) == "echo: look"


@pytest.mark.llm
def test_killed_with_a_reply_in_its_log():
    assert [MODEL.complete(text) for text in "ab"] == ["echo: a", "echo: b"]
    if "KILL" in os.environ:
        os._exit(1)
